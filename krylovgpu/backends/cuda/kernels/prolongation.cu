// The tentative prolongator and its smoothing. The formulas stand in the twin, `prolongation.py`.

#include "rows.cuh"

using Connection = unsigned char;

// A lane has the same members in every loop, so lanes exchange nothing but their sums.
ROW_KERNEL(orthonormalize, const int* __restrict__ indptr, const int* __restrict__ members,
           Index width, double least_square, T* modes, T* coarse_modes) {
    FOR_EACH_ROW(row) {
        T* triangle = coarse_modes + row.i * width * width;
        for (int c = 0; c < width; ++c) {
            const auto projection = [&](int onto) {
                T sum = T(0);
                FOR_ENTRIES(k, row, indptr)
                    sum += conjugate(modes[members[k] * width + onto]) * modes[members[k] * width + c];
                return row.sum(sum);
            };
            const Real before = real_part(projection(c));
            for (int earlier = 0; earlier < c; ++earlier) {
                const T share = projection(earlier);
                FOR_ENTRIES(k, row, indptr)
                    modes[members[k] * width + c] -= share * modes[members[k] * width + earlier];
                if (row.leads()) triangle[earlier * width + c] = share;
            }
            const Real after = c ? real_part(projection(c)) : before;
            const Real norm = after > least_square * before ? sqrt(after) : 0;
            const Real factor = quotient(Real(1), norm);
            FOR_ENTRIES(k, row, indptr)
                modes[members[k] * width + c] = factor * modes[members[k] * width + c];
            if (row.leads()) triangle[c * width + c] = norm;
        }
    }
}

ROW_KERNEL(reach, PATTERN, const Connection* __restrict__ connections, Index longest,
           const int* __restrict__ aggregates, int* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const bool is_smoothed = indptr[row.i + 1] - indptr[row.i] <= longest;
        FOR_ENTRIES(k, row, indptr)
            out[k] = aggregates[is_smoothed && (!connections || connections[k]) ? indices[k] : row.i];
    }
}

// The rows are those of P. A lane takes one of its entries, and walks the whole row of A.
ROW_KERNEL(smooth, PATTERN, const T* __restrict__ values, const Connection* __restrict__ connections,
           Index longest, const int* __restrict__ aggregates, Index width,
           const T* __restrict__ modes, const T* __restrict__ basis, const T* __restrict__ weights,
           double damping, const int* __restrict__ p_indptr, const int* __restrict__ p_indices,
           T* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const int first = indptr[row.i], length = indptr[row.i + 1] - first;
        const int last = length <= longest ? first + length : first, home = aggregates[row.i];
        for (int p = p_indptr[row.i] + row.lane; row.live && p < p_indptr[row.i + 1]; p += row.lanes) {
            const int aggregate = p_indices[p] / int(width), mode = p_indices[p] % int(width);
            const T own = aggregate == home ? basis[row.i * width + mode] : T(0);
            T strong = T(0), lumped = T(0);
#pragma unroll 4
            for (int k = first; k < last; ++k) {
                const int j = indices[k];
                if (connections && !connections[k]) {
                    if (aggregate == home) lumped += values[k] * modes[j];
                } else if (aggregates[j] == aggregate) {
                    strong += values[k] * basis[j * width + mode];
                }
            }
            if (connections && aggregate == home) strong += lumped * quotient(own, modes[row.i]);
            out[p] = own - Real(damping) * weights[row.i] * strong;
        }
    }
}
