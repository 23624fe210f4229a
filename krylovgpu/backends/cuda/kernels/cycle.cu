// The way into a multigrid cycle and out of it. T is the cycle's type; r and z have it too, unless
// they are `wide`. The formulas stand in the twin, `cycle.py`.

KERNEL(enter, Index wide, const void* __restrict__ r, const Real* __restrict__ scales,
       const T* __restrict__ weights, double step, T* __restrict__ b, T* __restrict__ x) {
#pragma unroll 4
    FOR_EACH(i) {
        const T given = wide ? T(static_cast<const Wide*>(r)[i]) : static_cast<const T*>(r)[i];
        const T scaled = scales[i / WIDTH] * given, weight = weights[i / WIDTH];
        b[i] = scaled;
        x[i] = Real(step) * weight * scaled;
    }
}

KERNEL(leave, Index wide, const T* __restrict__ x, const Real* __restrict__ scales,
       const double* __restrict__ largest_scale, void* __restrict__ z, const void* __restrict__ r,
       Scalars sums) {
    const double largest = *largest_scale;
    Wide mine[2] = {};
#pragma unroll 4
    FOR_EACH(i) {
        const Wide given = !sums.all ? Wide(0) : wide ? static_cast<const Wide*>(r)[i] : Wide(static_cast<const T*>(r)[i]);
        Wide value = largest * (largest * scales[i / WIDTH] * Wide(x[i]));
        if (wide) static_cast<Wide*>(z)[i] = value;
        else value = Wide(static_cast<T*>(z)[i] = T(value));
        mine[0] += conjugate(value) * given;
        mine[1] += abs2(given);
    }
    if (sums.all) grid_sum(scratch, mine, sums);
}

KERNEL(enter_blocks, Index wide, const void* __restrict__ r, const Real* __restrict__ scales,
       Index size, const T* __restrict__ weights, double step, T* __restrict__ b, T* __restrict__ x) {
    const auto scaled = [&](Index row) {
        const Index at = row * WIDTH + column();
        return scales[row] * (wide ? T(static_cast<const Wide*>(r)[at]) : static_cast<const T*>(r)[at]);
    };
    FOR_EACH(i) {
        const Index rows = n / WIDTH, row = i / WIDTH, corner = row - int(row) % int(size);
        T sum = T(0);
        in_batches(0, size, 1, [&](unsigned c) { return weights[c * rows + row] * scaled(corner + c); },
                   [&](unsigned, T term) { sum += term; });
        b[i] = scaled(row);
        x[i] = Real(step) * sum;
    }
}
