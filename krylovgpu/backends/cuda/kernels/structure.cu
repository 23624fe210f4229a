// Set-up kernels that search a sparsity pattern. A thread takes an entry, not a row, so that a
// very long row is no slower than many short ones.

#include "blocks.cuh"
#include "diagonals.cuh"
#include "rows.cuh"
#include "scaled.cuh"
#include "search.cuh"

// Where (row, column) is stored, or −1.
__device__ int find(const int* indptr, const int* indices, int row, int column) {
    const int end = indptr[row + 1], position = lower_bound(indices, indptr[row], end, column);
    return position < end && indices[position] == column ? position : -1;
}

// Calls visit(k, row) for each of n entries. A warp takes a run of them, and first narrows the
// search to the rows of that run.
template <class Visit>
__device__ void for_each_entry(Index n, const int* indptr, Index rows, Visit visit) {
    constexpr int RUN = 256;
    for (Index first = thread_id() / 32 * RUN; first < n; first += thread_count() / 32 * RUN) {
        const Index end = min(first + RUN, n);
        const unsigned bound = lower_bound(indptr, 0, rows, lane_id() ? end : first + 1);
        const unsigned low = __shfl_sync(ALL_LANES, bound, 0), high = __shfl_sync(ALL_LANES, bound, 1);
        for (Index k = first + lane_id(); k < end; k += 32)
            visit(k, int(lower_bound(indptr, low, high, k + 1)) - 1);
    }
}

KERNEL(entry_rows, const int* indptr, Index rows, int* out) {
    for_each_entry(n, indptr, rows, [=](Index k, int row) { out[k] = row; });
}

KERNEL(locate, const int* indptr, const int* indices, const int* rows, const int* columns,
       int* positions) {
    FOR_EACH(k) positions[k] = find(indptr, indices, rows[k], columns[k]);
}

KERNEL(take, const T* __restrict__ values, const int* __restrict__ positions, T* __restrict__ out) {
#pragma unroll 4
    FOR_EACH(k) out[k] = positions[k] < 0 ? T(0) : values[positions[k]];
}

// n counts the 4-byte words of `out`, of which each item has `words`.
KERNEL(fetch, Index words, const int* __restrict__ items, const Index* __restrict__ positions,
       int* __restrict__ out) {
    FOR_EACH(k) out[k] = items[positions[k / words] * words + k % words];
}

// A block reports how far before the end its first true item lies, or 0.
KERNEL(first_true, const bool* __restrict__ mask, Index* report) {
    int from_the_end = 0;
#pragma unroll 4
    FOR_EACH(k) from_the_end = max(from_the_end, mask[k] ? int(n - k) : 0);
    report_block(report, block_max(from_the_end));
}

KERNEL(flag_difference, const int* __restrict__ ours, const int* __restrict__ theirs, Index* flag) {
    int differs = 0;
#pragma unroll 4
    FOR_EACH(k) differs |= ours[k] ^ theirs[k];
    if (__syncthreads_or(differs) && threadIdx.x == 0) *flag = 1;
}

// Where (column, row) is stored, or −1, for the entry k at (row, column). On a grid it lies as far
// from the end of its row as k from the start of its own, give or take a few columns of a block.
__device__ int find_mirror(const int* indptr, const int* indices, int k, int row, int column) {
    const int first = indptr[column], last = indptr[column + 1] - 1;
    if (last < first) return -1;
    const int near = max(first, last - (k - indptr[row]));
    const int guess = max(Index(first), min(Index(last), Index(near) + row - indices[near]));
    return indices[guess] == row ? guess : find(indptr, indices, column, row);
}

#define SYMMETRY_TEST const int *indptr, Index rows, const int *indices, const T *values, double tolerance

__device__ double root_of_diagonal(const int* indptr, const int* indices, const T* values, int row) {
    const int at = find(indptr, indices, row, row);
    return at < 0 ? 0 : sqrt(magnitude(values[at]));
}

// The diagonal is only looked up for the few entries that fail by their own size.
__device__ bool differ(T value, T mirror, int row, int column, SYMMETRY_TEST) {
    const double gap = magnitude(value - conjugate(mirror));
    return gap > tolerance * magnitude(value) &&
           gap > tolerance * root_of_diagonal(indptr, indices, values, row) *
                     root_of_diagonal(indptr, indices, values, column);
}

// The usual case in half the searches. A block reports whether an entry on or above the diagonal
// differs from its mirror or has none, and how many more entries it met above than below.
KERNEL(compare_halves, SYMMETRY_TEST, Index* report) {
    int doubts = 0, surplus = 0;
    for_each_entry(n, indptr, rows, [&](Index k, int row) {
        if (doubts) return;
        const int column = indices[k];
        surplus += (column > row) - (column < row);
        if (column < row) return;
        const int mirror = column == row ? k : find_mirror(indptr, indices, k, row, column);
        const T mine = values[k], theirs = values[mirror < 0 ? k : mirror];
        const bool is_smaller = magnitude(mine) < magnitude(theirs);
        doubts = mirror < 0 || differ(is_smaller ? mine : theirs, is_smaller ? theirs : mine, row, column,
                                      indptr, rows, indices, values, tolerance);
    });
    sum_before(surplus, surplus);
    report_block(report, block_max(doubts), surplus);
}

KERNEL(first_asymmetry, SYMMETRY_TEST, int* first) {
    bool found = false;
    for_each_entry(n, indptr, rows, [&](Index k, int row) {
        if (found) return;
        const int column = indices[k], mirror = find_mirror(indptr, indices, k, row, column);
        found = differ(values[k], mirror < 0 ? T(0) : values[mirror], row, column, indptr, rows, indices, values, tolerance);
        if (found) atomicMin(first, int(k));
    });
}

// out[k] is the sum, in order, of values[starts[k]] up to the next start.
KERNEL(sum_runs, const Index* starts, const T* values, T* out) {
    FOR_EACH(k) {
        T sum = values[starts[k]];
        for (Index at = starts[k] + 1; at < starts[k + 1]; ++at) sum += values[at];
        out[k] = sum;
    }
}

// Where each entry of a pattern of full blocks lies among the values of its BSR form, and back.
KERNEL(locate_in_blocks, const int* indptr, Index rows, const int* indices, Index size,
       const int* block_indptr, int* block_indices, int* positions, int* sources) {
    const int width = size;
    for_each_entry(n, indptr, rows, [=](Index k, int row) {
        const int column = indices[k];
        const int block = block_indptr[row / width] + (int(k) - indptr[row]) / width;
        if (row % width == 0 && column % width == 0) block_indices[block] = column / width;
        positions[k] = (block * width + row % width) * width + column % width;
        sources[positions[k]] = k;
    });
}

// A block reports its longest row, its bandwidth, the sum of its slices' longest rows, and that sum
// and the diagonals of a sample of slices. Those are counted up to `most` for each entry of a row.
KERNEL(measure_rows, const int* __restrict__ indptr, const int* __restrict__ indices,
       Index most, Index* report) {
    int longest = 0, widths = 0, bandwidth = 0, sampled = 0, diagonals = 0;
    FOR_EACH_IN_STEP(row) {
        const int first = row < n ? indptr[row] : 0, end = row < n ? indptr[row + 1] : 0;
        if (end > first)
            bandwidth = max(bandwidth, max(int(row) - indices[first], indices[end - 1] - int(row)));
        const int width = warp_max(end - first);
        longest = max(longest, width);
        if (lane_id() == 0) widths += width;
        if (row / 32 % 31) continue;
        const int count = count_diagonals(n, row, indptr, indices, most * min(width, 256));
        if (lane_id() == 0) sampled += width, diagonals += count;
    }
    sum_before(widths, widths);
    sum_before(sampled, sampled);
    sum_before(diagonals, diagonals);
    report_block(report, block_max(longest), block_max(bandwidth), widths, sampled, diagonals);
}

KERNEL(diagonals_of_slices, const int* __restrict__ indptr, const int* __restrict__ indices,
       int* counts) {
    FOR_EACH_IN_STEP(row) {
        const int count = count_diagonals(n, row, indptr, indices, 32 * 256);
        if (lane_id() == 0) counts[row / 32] = count;
    }
}

// The arrays are not trusted. A block reports whether it met a fault, and how often the columns
// fail to rise, less the times that a new row explains it.
KERNEL(inspect, Index rows, Index nnz, const int* __restrict__ indptr,
       const int* __restrict__ indices, const T* __restrict__ values, Index* report) {
    int faults = thread_id() == 0 && (indptr[0] != 0 || indptr[rows] != nnz), descents = 0;
    T zero = T(0);  // unless it meets NaN or infinity
#pragma unroll 4
    for (Index k = thread_id(); k < nnz; k += thread_count()) {
        faults |= unsigned(indices[k]) >= rows;
        descents += k > 0 && indices[k] <= indices[k - 1];
        zero += Real(0) * values[k];
    }
    for (Index row = thread_id(); row < rows; row += thread_count()) {
        const int first = indptr[row], end = indptr[row + 1];
        faults |= first > end;
        if (0 < first && first < end && first < nnz) descents -= indices[first] <= indices[first - 1];
    }
    sum_before(descents, descents);
    report_block(report, block_max(faults || !(zero == T(0))), descents);
}

ROW_KERNEL(scale_values, PATTERN, SCALED_VALUES, T* __restrict__ out) {
    const ScaledValues source = {wide, values, row_scales, column_scales};
    FOR_EACH_ROW(row)
        row.for_entries(indptr, [&](unsigned k) { return source(k, row.i, indices[k]); },
                        [&](unsigned k, T value) { out[k] = value; });
}
