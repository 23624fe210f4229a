// The analysis for `substitution.cu`: how many strips each row has, and where each slice starts.

#include "search.cuh"

// By position, if there is an `order`.
KERNEL(count_strips, const int* __restrict__ indptr, const int* __restrict__ order, Index unit,
       Index block, int* __restrict__ lengths) {
    FOR_EACH(i) {
        const int row = order ? order[i] : i;
        lengths[i] = (indptr[row + 1] - indptr[row] - !unit) / int(block);
    }
}

// n is one more than the slices. `bounds` holds each level's first slice, then its first position;
// both lists end with the totals, and have `count` entries.
KERNEL(cut_slices, const int* __restrict__ bounds, Index count, const int* __restrict__ strips_before,
       int* __restrict__ slice_positions, int* __restrict__ slice_strips) {
    FOR_EACH(slice) {
        const int level = lower_bound(bounds, 0, count, slice + 1) - 1;
        const int position = bounds[count + level] + 32 * (slice - bounds[level]);
        slice_positions[slice] = position, slice_strips[slice] = strips_before[position];
    }
}
