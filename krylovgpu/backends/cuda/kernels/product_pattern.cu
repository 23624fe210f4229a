// The pattern of a product of two sparse matrices. Each kernel runs twice: without `indices` it
// puts the length of each row in the place of `indptr`, and with them it writes the columns in order.

#include "blocks.cuh"
#include "rows.cuh"

#define FACTORS \
    const int* __restrict__ left_indptr, const int* __restrict__ left_indices, \
    const int* __restrict__ right_indptr, const int* __restrict__ right_indices

// For each lane of a group. Lanes may overshoot the columns by one each, and a slot stays free.
constexpr int SLOTS = 8, COLUMNS = 6, LEFT_ENTRIES = 64;

// What the slot held. Most columns have been met before, and a load is cheaper than an atomic.
__device__ int claim(int* slot, int column) {
    const int held = *static_cast<volatile int*>(slot);
    return held == -1 ? atomicCAS(slot, -1, column) : held;
}

// A group gathers a row's columns in a hash table. A row that does not fit gets the count −1.
ROW_KERNEL(narrow_rows, FACTORS, int* __restrict__ indptr, int* __restrict__ indices) {
    __shared__ int all_slots[SLOTS * THREADS], all_found[COLUMNS * THREADS], all_counts[THREADS];
    FOR_EACH_ROW(row) {
        const int leader = threadIdx.x - row.lane, capacity = COLUMNS * row.lanes;
        int *slots = all_slots + SLOTS * leader, *found = all_found + COLUMNS * leader;
        volatile int* count = all_counts + leader;
        const int first = left_indptr[row.i], length = left_indptr[row.i + 1] - first;
        for (int k = 0; k < SLOTS; ++k) all_slots[SLOTS * (threadIdx.x - lane_id()) + 32 * k + lane_id()] = -1;
        if (row.lane == 0) *count = length > LEFT_ENTRIES * row.lanes ? capacity + 1 : 0;
        __syncwarp();

        for (int k = row.lane; row.live && k < length && *count <= capacity; k += row.lanes) {
            const int middle = left_indices[first + k], end = right_indptr[middle + 1];
            for (int at = right_indptr[middle]; at < end; ++at) {
                const int column = right_indices[at];
                unsigned slot = column * 0x9e3779b1u >> (29 - lane_bits);
                int held;
                while ((held = claim(slots + slot, column)) != column && held != -1)
                    slot = (slot + 1) & (SLOTS * row.lanes - 1);
                if (held != -1) continue;
                const int position = atomicAdd(all_counts + leader, 1);
                if (position >= capacity) break;
                found[position] = column;
            }
        }
        __syncwarp();

        const int total = *count;
        if (!indices && row.leads()) indptr[row.i] = total <= capacity ? total : -1;
        for (int k = row.lane; indices && total <= capacity && row.live && k < total; k += row.lanes) {
            int rank = 0;
            for (int other = 0; other < total; ++other) rank += found[other] < found[k];
            indices[indptr[row.i] + rank] = found[k];
        }
        __syncwarp();
    }
}

// A block marks a listed row's columns in a bitmap, one window of them after another.
KERNEL(wide_rows, FACTORS, Index width, int* __restrict__ indptr, int* __restrict__ indices,
       const Index* __restrict__ rows) {
    constexpr int MOST_WORDS = 15, LANES = 8;
    __shared__ unsigned bits[MOST_WORDS * THREADS], next_window;
    const int words = min(Index(MOST_WORDS), width / (32 * THREADS) + 1);
    unsigned* mine = bits + words * threadIdx.x;
    for (int listed = blockIdx.x; listed < n / THREADS; listed += gridDim.x) {
        const int row = rows[listed];
        int count = 0;
        for (unsigned window = 0; window < width;) {
            for (int w = 0; w < words; ++w) mine[w] = 0;
            if (threadIdx.x == 0) next_window = width;
            __syncthreads();

            unsigned beyond = width;
            const unsigned left_end = left_indptr[row + 1];
            for (unsigned k = left_indptr[row] + threadIdx.x / LANES; k < left_end; k += THREADS / LANES) {
                const unsigned middle = left_indices[k], end = right_indptr[middle + 1];
                for (unsigned at = right_indptr[middle] + threadIdx.x % LANES; at < end; at += LANES) {
                    const unsigned column = right_indices[at], bit = column - window;
                    if (column < window) continue;
                    if (bit / 32 < words * THREADS) atomicOr(bits + bit / 32, 1u << bit % 32);
                    else beyond = min(beyond, column);
                }
            }
            if (beyond < width) atomicMin(&next_window, beyond);
            __syncthreads();

            int marked = 0, total;
            for (int w = 0; w < words; ++w) marked += __popc(mine[w]);
            int position = count + sum_before(marked, total);
            for (int w = 0; indices && w < words; ++w)
                for (unsigned rest = mine[w]; rest; rest &= rest - 1)
                    indices[indptr[row] + position++] =
                        window + 32 * (words * threadIdx.x + w) + __ffs(rest) - 1;
            count += total;
            window = next_window;
            __syncthreads();
        }
        if (!indices && threadIdx.x == 0) indptr[row] = count;
    }
}
