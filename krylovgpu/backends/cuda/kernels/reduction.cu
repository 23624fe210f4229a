// Eliminating the first colour. The formulas stand in the twin, `reduction.py`.

#include "rows.cuh"
#include "search.cuh"

ROW_KERNEL(cut_extension, PATTERN, const T* __restrict__ values, Index count, T* __restrict__ inverses,
           int* __restrict__ starts, int* __restrict__ columns, T* __restrict__ out) {
    if (thread_id() == 0) starts[0] = 0;
    FOR_EACH_ROW(row) {
        const unsigned first = indptr[row.i], end = row.live ? indptr[row.i + 1] : 0;
        const T inverse = T(1) / values[first];
        if (row.leads()) inverses[row.i] = inverse, starts[row.i + 1] = end - row.i - 1;
#pragma unroll 4
        for (unsigned k = first + 1 + row.lane; k < end; k += row.lanes) {
            columns[k - row.i - 1] = indices[k] - count;
            out[k - row.i - 1] = T(0) - inverse * values[k];
        }
    }
}

ROW_KERNEL(invert_pivots, PATTERN, const T* __restrict__ values, Index is_cholesky,
           T* __restrict__ inverses) {
    FOR_EACH_ROW(row) {
        T pivot = T(0);
        int has_diagonal = 0;
        FOR_ENTRIES(k, row, indptr) {
            const int column = indices[k];
            if (column == row.i) pivot += values[k], has_diagonal = 1;
            if (column >= row.i) continue;
            const int first = indptr[column];
            if (is_cholesky) {
                pivot -= (1 / real_part(values[first])) * values[k] * conjugate(values[k]);
            } else {
                const int end = indptr[column + 1], at = lower_bound(indices, first, end, row.i);
                pivot -= values[k] / values[first] * (at < end && indices[at] == row.i ? values[at] : T(0));
            }
        }
        pivot = row.sum(pivot), has_diagonal = row.sum(has_diagonal);
        if (is_cholesky) pivot = T(real_part(pivot));
        const bool is_usable = has_diagonal && isfinite(abs1(pivot)) && (!is_cholesky || real_part(pivot) > 0);
        if (row.leads()) inverses[row.i] = is_usable ? T(1) / pivot : T(Real(__int_as_float(0x7fc00000)));
    }
}
