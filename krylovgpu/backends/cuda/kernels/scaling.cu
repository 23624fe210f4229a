// Diagonal scalings and smoother weights. The formulas stand in the twin, `scaling.py`.

#include "rows.cuh"

KERNEL(invert_diagonal, const T* __restrict__ values, const int* __restrict__ positions,
       double least, T* __restrict__ roots, T* __restrict__ inverses) {
    FOR_EACH(i) {
        const T entry = positions[i] < 0 ? T(0) : values[positions[i]];
        const double size = magnitude(entry);
        roots[i] = size > least ? 1 / sqrt(size) : 0;
        inverses[i] = size > least ? T(1) / entry : T(0);
    }
}

ROW_KERNEL(scale_entries, PATTERN, const T* __restrict__ values, const T* __restrict__ left,
           const T* __restrict__ right, T* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const T factor = left[row.i];
        FOR_ENTRIES(k, row, indptr) out[k] = factor * values[k] * right[indices[k]];
    }
}

__device__ bool only_fixes_a_value(int row, PATTERN, const T* __restrict__ values) {
    for (int k = indptr[row]; k < indptr[row + 1]; ++k)
        if (indices[k] != row && !(values[k] == T(0))) return false;
    return true;
}

ROW_KERNEL(l1_weights, PATTERN, const T* __restrict__ values, const T* __restrict__ roots,
           const T* __restrict__ inverses, T* __restrict__ out) {
    FOR_EACH_ROW(row) {
        double sum = 0;
        const double root = real_part(roots[row.i]);
        FOR_ENTRIES(k, row, indptr) {
            const double size = magnitude(values[k]) * real_part(roots[indices[k]]);
            if (!(size * root > 2 && only_fixes_a_value(indices[k], indptr, indices, values))) sum += size;
        }
        sum = row.sum(sum) * root;
        if (row.leads()) out[row.i] = Real(quotient(1.0, sum)) * inverses[row.i];
    }
}
