// A transpose by counting, in one cooperative launch. Entries with a negative column are left out.

#include "grid.cuh"
#include "rows.cuh"
#include "ranking.cuh"

// Entries arrive in their new rows in any order, and are then sorted by their old positions. The
// values go to `out` or, if there are none, the positions do. A block reports its longest new row;
// rows of more than `longest` entries are left to the caller.
KERNEL(transpose, Index rows, Index lane_bits, PATTERN, const T* __restrict__ values, Index width,
       Index new_lane_bits, Index longest, int2* unsorted, int* new_indptr, int* new_indices,
       void* out, Index* report) {
    Grid grid{scratch};
    int* arrivals = new_indices;
    for (Index i = thread_id(); i < width; i += thread_count()) new_indptr[i] = 0;
    grid.sync();

    const unsigned nnz = indptr[rows];
    for (unsigned first = thread_id(); first < nnz; first += 4 * thread_count()) {
        int arrived[4];
#pragma unroll
        for (int b = 0; b < 4; ++b) {
            const unsigned k = first + b * thread_count();
            arrived[b] = k < nnz ? indices[k] : -1;
        }
#pragma unroll
        for (int b = 0; b < 4; ++b)
            if (arrived[b] >= 0) arrived[b] = atomicAdd(new_indptr + arrived[b], 1);
#pragma unroll
        for (int b = 0; b < 4; ++b)
            if (arrived[b] >= 0) arrivals[first + b * thread_count()] = arrived[b];
    }
    grid.sync();

    int most = 0;
    const int kept = grid.prefix_sum(
        width, [&](Index i) { return most = max(most, new_indptr[i]), new_indptr[i]; },
        [&](Index i, int before) { new_indptr[i] = before; });
    if (thread_id() == 0) new_indptr[width] = kept;
    report_block(report, block_max(most));
    grid.sync();

    FOR_ROWS(row, rows, lane_bits)
        row.for_entries(
            indptr,
            [&](unsigned k) {
                const int column = indices[k], start = new_indptr[max(column, 0)];
                return column < 0 ? -1 : start + arrivals[k];
            },
            [&](unsigned k, int at) { if (at >= 0) unsorted[at] = make_int2(row.i, k); });
    grid.sync();

    FOR_ROWS(row, width, new_lane_bits) {
        const int first = new_indptr[row.i], length = row.live ? new_indptr[row.i + 1] - first : 0;
        const int2* entries = unsorted + first;
        rank_keys(row, length <= longest ? length : 0, [&](int k) { return entries[k].y; },
                  [&](int k, int rank) {
                      const int2 entry = entries[k];
                      new_indices[first + rank] = entry.x;
                      if (values) static_cast<T*>(out)[first + rank] = values[entry.y];
                      else static_cast<int*>(out)[first + rank] = entry.y;
                  });
    }
}

// n counts values. Each block of `out` is the transpose of the one at its position.
KERNEL(transpose_blocks, Index height, Index width, const int* __restrict__ positions,
       const T* __restrict__ values, T* __restrict__ out) {
    const int rows = height, size = height * width;
#pragma unroll 4
    FOR_EACH(i) {
        const Index block = i / size;
        const int within = i - block * size;
        out[i] = values[Index(positions[block]) * size + within % rows * width + within / rows];
    }
}
