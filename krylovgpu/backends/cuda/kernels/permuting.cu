// New patterns from old. Their values are positions in the old.

#include "rows.cuh"
#include "search.cuh"

KERNEL(permuted_lengths, const int* __restrict__ indptr, const int* __restrict__ order,
       int* __restrict__ lengths) {
    FOR_EACH(i) lengths[i] = indptr[order[i] + 1] - indptr[order[i]];
}

// An entry goes after those of its row whose new columns are less. Counting them takes the square
// of the row's length, so the host sorts matrices with very long rows in another way.
ROW_KERNEL(permute_rows, PATTERN, const int* __restrict__ position, const int* __restrict__ starts,
           int* __restrict__ columns, int* __restrict__ sources) {
    constexpr int SLOTS = 7;  // for each lane; odd, so that the rows of a warp use different banks
    __shared__ int all_columns[SLOTS * THREADS];
    FOR_EACH_ROW(row) {
        const int first = indptr[row.i], length = row.live ? indptr[row.i + 1] - first : 0;
        const int start = starts[position[row.i]];
        const bool fits = length <= SLOTS * row.lanes;
        int* held = all_columns + SLOTS * (threadIdx.x - row.lane);
        for (int k = row.lane; fits && k < length; k += row.lanes) held[k] = position[indices[first + k]];
        __syncwarp();
        for (int k = row.lane; k < length; k += row.lanes) {
            const int column = fits ? held[k] : position[indices[first + k]];
            int rank = start;
            if (fits) {
#pragma unroll 4
                for (int other = 0; other < length; ++other) rank += held[other] < column;
            } else {
#pragma unroll 4
                for (int other = 0; other < length; ++other) rank += position[indices[first + other]] < column;
            }
            columns[rank] = column, sources[rank] = first + k;
        }
        __syncwarp();
    }
}

// A triangle of the rows and columns from `first` on.
KERNEL(measure_triangle, PATTERN, Index first, Index lower, Index strict, int* __restrict__ begins,
       int* __restrict__ lengths) {
    FOR_EACH(i) {
        const Index row = first + i;
        const int low = indptr[row], high = indptr[row + 1];
        const int border = lower_bound(indices, low, high, row + (lower != strict));
        const int begin = !lower ? border : first ? lower_bound(indices, low, border, first) : low;
        begins[i] = begin, lengths[i] = (lower ? border : high) - begin;
    }
}

ROW_KERNEL(copy_triangle, const int* __restrict__ indices, Index first, const int* __restrict__ begins,
           const int* __restrict__ starts, int* __restrict__ columns, int* __restrict__ sources) {
    FOR_EACH_ROW(row) {
        const unsigned shift = begins[row.i] - starts[row.i];
        FOR_ENTRIES(k, row, starts) columns[k] = indices[k + shift] - first, sources[k] = k + shift;
    }
}

// The pattern of the blocks, if all are full: a block's first row then stands for the others.
// Otherwise the report is set, and the pattern means nothing.
ROW_KERNEL(graph_of_full_blocks, PATTERN, Index size, int* __restrict__ block_indptr,
           int* __restrict__ block_indices, Index* report) {
    const int width = size;
    bool is_full = true;
    if (thread_id() == 0) block_indptr[0] = 0;
    FOR_EACH_ROW(row) {
        const int r = row.i % width, first = indptr[row.i], length = indptr[row.i + 1] - first;
        const int top = indptr[row.i - r], start = top / (width * width), blocks = length / width;
        is_full &= length % width == 0 && length == indptr[row.i - r + 1] - top &&
                   indptr[row.i - r + width] - top == Index(length) * width;
        if (!is_full || !row.live) continue;
        if (r == 0 && row.lane == 0) block_indptr[row.i / width + 1] = start + blocks;
        for (int k = row.lane; k < blocks; k += row.lanes) {
            // Columns rise, so the two ends of a block's row leave no choice for the others.
            const int block = indices[top + k * width] / width;
            is_full &= indices[first + k * width] == block * width &&
                       indices[first + k * width + width - 1] == block * width + width - 1;
            if (r == 0) block_indices[start + k] = block;
        }
    }
    if (__syncthreads_or(!is_full) && threadIdx.x == 0) *report = 1;
}
