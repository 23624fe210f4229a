// The true residual and its scaled norm. The formulas stand in the twin, `residual.py`.

#include "rows.cuh"

ROW_KERNEL(row_scales, const int* __restrict__ indptr, const T* __restrict__ values,
           Real* __restrict__ scales) {
    FOR_EACH_ROW(row) {
        double largest = row.leads() ? scales[row.i] : 0;
        FOR_ENTRIES(k, row, indptr) largest = max(largest, magnitude(values[k]));
        largest = row.greatest(largest);
        if (row.leads()) scales[row.i] = largest > 0 ? largest : 1;
    }
}

ROW_KERNEL(find_imbalance, const int* __restrict__ indptr, const T* __restrict__ values,
           double level, int* found) {
    FOR_EACH_ROW(row) {
        Wide sum = Wide(0);
        double size = 0;
        row.for_entries(
            indptr, [&](unsigned k) { return values[k]; },
            [&](unsigned, T value) { sum += Wide(value), size += abs1(value); });
        sum = row.sum(sum), size = row.sum(size);
        if (row.leads() && !(abs1(sum) <= level * size)) *found = 1;
    }
}

// Part by part, as the reciprocal of a tiny scale would overflow.
__device__ inline double over(double a, double scale) { return a / scale; }
__device__ inline Complex<double> over(Complex<double> a, double scale) {
    return {a.re / scale, a.im / scale};
}

KERNEL(subtract, const Wide* __restrict__ b, const Wide* __restrict__ x, Wide* __restrict__ r,
       double level, const Real* __restrict__ scales, double factor, Wide* __restrict__ kept,
       Scalars sums) {
    Wide mine[4] = {};
    FOR_EACH(i) {
        const Wide entry = b[i] - r[i] + 0.0 * x[i];
        r[i] = entry;
        mine[0] += abs2(entry);
        if (!scales) continue;
        const double noise = level * (real_part(kept[i]) + abs1(b[i]));
        const bool is_rounding = abs1(entry) <= noise && isfinite(noise);
        const double square = abs2(factor * over(entry, scales[i]));
        kept[i] = is_rounding ? Wide(0) : entry;
        mine[1] += is_rounding ? 0 : square;
        mine[2] += is_rounding ? square : 0;
        mine[3] += abs2(factor * over(b[i], scales[i]));
    }
    grid_sum(scratch, mine, sums);
}
