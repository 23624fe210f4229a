// Vector kernels that every method uses, for any WIDTH.

// sums = (wᴴy, yᴴy)
KERNEL(dots, const T* w, const T* y, Scalars sums) {
    Wide mine[2] = {};
    FOR_EACH(i) {
        mine[0] += wide_product(w[i], y[i]);
        mine[1] += abs2(y[i]);
    }
    grid_sum(scratch, mine, sums);
}

// sums₀ = ‖factor · wide‖²
KERNEL(scaled_square, const Wide* wide, double factor, Scalars sums) {
    Wide mine[1] = {};
    FOR_EACH(i) mine[0] += abs2(factor * wide[i]);
    grid_sum(scratch, mine, sums);
}

// out = x + factor · d, rounded to the type of d
KERNEL(accumulate, const Wide* x, double factor, const T* d, Wide* out) {
    FOR_EACH(i) out[i] = Wide(T(x[i] + factor * Wide(d[i])));
}

// y = D x for a block diagonal D; blocks[c · rows + i] is row i's entry in its block's column c
KERNEL(multiply_blocks, Index size, const T* __restrict__ blocks, const T* __restrict__ x,
       T* __restrict__ y) {
    FOR_EACH(i) {
        const Index rows = n / WIDTH, row = i / WIDTH, corner = row - int(row) % int(size);
        const int width = min(size, rows - corner);
        T sum = T(0);
#pragma unroll 4
        for (int c = 0; c < width; ++c)
            sum += load_once(blocks + c * rows + row) * x[(corner + c) * WIDTH + column()];
        y[i] = sum;
    }
}

// out = x[positions]
KERNEL(gather, const int* __restrict__ positions, const T* __restrict__ x, T* __restrict__ out) {
    FOR_EACH(i) out[i] = x[Index(positions[i / WIDTH]) * WIDTH + column()];
}

// y[positions] += x, for distinct positions
KERNEL(add_at, const int* __restrict__ positions, const T* __restrict__ x, T* __restrict__ y) {
    FOR_EACH(i) y[Index(positions[i / WIDTH]) * WIDTH + column()] += x[i];
}

// share₀ = qᴴx
KERNEL(share_along, const T* __restrict__ q, const T* __restrict__ x, Scalars share) {
    Wide mine[1] = {};
    FOR_EACH(i) mine[0] += wide_product(q[i / WIDTH], x[i]);
    grid_sum(scratch, mine, share);
}

// out = x − share₀ q
KERNEL(remove_share, const T* q, Scalars share, const T* x, T* out) {
    const T factor = T(share[0]);
    FOR_EACH(i) out[i] = x[i] - factor * q[i / WIDTH];
}

KERNEL(flag_non_finite, const T* __restrict__ values, Index* flag) {
    T zero = T(0);  // unless it meets NaN or infinity
#pragma unroll 4
    FOR_EACH(i) zero += Real(0) * values[i];
    if (!(zero == T(0))) *flag = 1;
}
