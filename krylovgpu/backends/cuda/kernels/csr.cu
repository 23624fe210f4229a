// The product in CSR storage: a group of lanes shares a row. Very long rows are cut into
// segments, a warp each, and are summed by earlier launches.

#include "relaxation.cuh"

// One term of A x, or of |A| |x|.
template <bool MAGNITUDES, class V> __device__ V term(V a, V x) {
    if constexpr (MAGNITUDES) return V(abs1(a) * abs1(x));
    else return a * x;
}

template <bool MAGNITUDES>
__device__ VECTOR dot_entries(unsigned first, unsigned end, int lanes, const int* indices,
                              const T* values, const VECTOR* x) {
    VECTOR sum = VECTOR(0);
    struct Factors {
        T entry;
        VECTOR input;
    };
    in_batches(first + (lane_id() & (lanes - 1)) / WIDTH, end, lanes / WIDTH,
               [&](unsigned k) { return Factors{values[k], x[Index(indices[k]) * WIDTH + column()]}; },
               [&](unsigned, Factors mine) { sum += term<MAGNITUDES>(VECTOR(mine.entry), mine.input); });
    return column_sum(sum, lanes);
}

// n is 32 for each segment; `bounds` holds the first and the end of each.
KERNEL(sum_segments, const int* bounds, const int* indices, const T* values, const VECTOR* x,
       Index magnitudes, Wide* segment_sums) {
    FOR_EACH(i) {
        const int* segment = bounds + i / 32 * 2;
        const VECTOR sum = magnitudes ? dot_entries<true>(segment[0], segment[1], 32, indices, values, x)
                                      : dot_entries<false>(segment[0], segment[1], 32, indices, values, x);
        if (lane_id() < WIDTH) segment_sums[i / 32 * WIDTH + column()] = Wide(sum);
    }
}

// n is 32 for each long row.
KERNEL(sum_long_rows, const int* rows, const int* first_segments, const Wide* segment_sums,
       Wide* row_sums) {
    FOR_EACH(i) {
        Wide sum = Wide(0);
#pragma unroll 4
        for (int k = first_segments[i / 32] * WIDTH + lane_id(); k < first_segments[i / 32 + 1] * WIDTH; k += 32)
            sum += segment_sums[k];
        sum = column_sum(sum);
        if (lane_id() < WIDTH) row_sums[Index(rows[i / 32]) * WIDTH + column()] = sum;
    }
}

#define MATRIX \
    Index lane_bits, Index longest, const int* __restrict__ indptr, \
    const int* __restrict__ indices, const T* __restrict__ values, const Wide* long_sums

// Hands each entry of A x, or of |A| |x|, to `finish`; n is 2^lane_bits, at least WIDTH, for each row.
template <bool MAGNITUDES = false, class Finish>
__device__ void for_each_product(Index n, MATRIX, const VECTOR* __restrict__ x, Finish finish) {
    const int lanes = 1 << lane_bits;
    FOR_EACH_IN_STEP(i) {
        const Index row = i >> lane_bits, entry = row * WIDTH + column();
        const int first = i < n ? indptr[row] : 0, end = i < n ? indptr[row + 1] : 0;
        const bool is_long = end - first > longest;
        const VECTOR sum = dot_entries<MAGNITUDES>(first, is_long ? first : end, lanes, indices, values, x);
        if (i < n && (i & (lanes - 1)) < WIDTH) finish(entry, is_long ? VECTOR(long_sums[entry]) : sum);
    }
}

// y = A x and, if w is given, sums = (wᴴy, yᴴy)
KERNEL(multiply, MATRIX, const VECTOR* __restrict__ x, VECTOR* __restrict__ y,
       const VECTOR* __restrict__ w, Scalars sums) {
    Wide mine[2] = {};
    for_each_product(n, lane_bits, longest, indptr, indices, values, long_sums, x,
                     [&](Index row, VECTOR sum) {
                         y[row] = sum;
                         if (w) mine[0] += wide_product(w[row], sum);
                         mine[1] += abs2(sum);
                     });
    if (w || (n == 0 && sums.all)) grid_sum(scratch, mine, sums);  // an empty w is null too
}

KERNEL(multiply_magnitudes, MATRIX, const VECTOR* __restrict__ x, VECTOR* __restrict__ y) {
    for_each_product<true>(n, lane_bits, longest, indptr, indices, values, long_sums, x,
                           [&](Index row, VECTOR sum) { y[row] = sum; });
}

KERNEL(relax, MATRIX, RELAXATION) {
    for_each_product(n, lane_bits, longest, indptr, indices, values, long_sums, x,
                     [&](Index row, VECTOR sum) { RELAXATION_OF(row).finish(sum, out, raw); });
}
