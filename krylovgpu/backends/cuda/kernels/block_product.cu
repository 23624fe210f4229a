// The values of a product of two matrices of blocks, on its pattern. Left blocks have ROWS × INNER
// entries, and right blocks INNER × COLUMNS.
//
// A warp sums a piece of a row. It takes the left blocks in turn, and its lanes share out the columns
// of the right blocks that fall into the piece. No two of them meet, so the sums need no atomics.

#include "search.cuh"

constexpr int ROWS = BSR_ROWS, INNER = BSR_COLUMNS, COLUMNS = BSR_WIDTH, AREA = ROWS * COLUMNS;
constexpr int FITTING = 4608 / (AREA * sizeof(T));  // blocks in a warp's shared memory
constexpr int PIECE = FITTING > 32 ? 32 : FITTING > 0 ? FITTING : 1;

// Where it can be, it is read in loads of 16 bytes.
struct alignas(ROWS * INNER * sizeof(T) % 16 ? sizeof(T) : 16) LeftBlock {
    T at[ROWS][INNER];
};

// A warp's turns follow one another, and each would otherwise wait for the device's memory.
__device__ void prefetch(const void* first, unsigned bytes) {
    const char* end = static_cast<const char*>(first) + bytes;
    for (const char* line = end - 1; line >= first; line -= 64)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
}

// n is 32 for each block of the product, and `rows` has the row of each.
KERNEL(multiply, const int* __restrict__ left_indptr, const int* __restrict__ left_indices,
       const LeftBlock* __restrict__ left_values, const int* __restrict__ right_indptr,
       const int* __restrict__ right_indices, const T* __restrict__ right_values,
       const int* __restrict__ rows, const int* __restrict__ indptr, const int* __restrict__ indices,
       T* values) {
    __shared__ T all_sums[WARPS][FITTING ? PIECE * AREA : 1];
    const int lane = lane_id();
    const Index nnz = n / 32;
    for (Index window = thread_id() / 32 * PIECE; window < nnz; window += thread_count() / 32 * PIECE) {
        const bool is_inside = lane < PIECE && window + lane < nnz;
        const int my_row = is_inside ? rows[window + lane] : 0;
        unsigned pieces = __ballot_sync(ALL_LANES, is_inside && (window + lane - indptr[my_row]) % PIECE == 0);
        for (; pieces; pieces &= pieces - 1) {
            const int row = __shfl_sync(ALL_LANES, my_row, __ffs(pieces) - 1), first = window + __ffs(pieces) - 1;
            const int length = min(PIECE, indptr[row + 1] - first);
            const int my_column = lane < length ? indices[first + lane] : 0x7fffffff;
            const int least = __shfl_sync(ALL_LANES, my_column, 0);
            const int greatest = __shfl_sync(ALL_LANES, my_column, length - 1);
            T* out = values + Index(first) * AREA;
            T* sums = FITTING ? all_sums[threadIdx.x / 32] : out;
            for (int k = lane; k < length * AREA; k += 32) sums[k] = T(0);
            __syncwarp();

            const int end = left_indptr[row + 1];
            for (int base = left_indptr[row]; base < end; base += 32) {
                unsigned my_from = 0, my_to = 0;
                if (base + lane < end) {
                    const int middle = left_indices[base + lane];
                    my_to = right_indptr[middle + 1];
                    my_from = lower_bound(right_indices, right_indptr[middle], my_to, least);
                    my_to = lower_bound(right_indices, my_from, my_to, Index(greatest) + 1);
                    if (my_from < my_to) {
                        prefetch(left_values + base + lane, sizeof(LeftBlock));
                        prefetch(right_values + Index(my_from) * INNER * COLUMNS,
                                 (my_to - my_from) * INNER * COLUMNS * sizeof(T));
                    }
                }
                for (unsigned turns = __ballot_sync(ALL_LANES, my_from < my_to); turns; turns &= turns - 1) {
                    const int turn = __ffs(turns) - 1;
                    const unsigned from = __shfl_sync(ALL_LANES, my_from, turn);
                    const int items = (__shfl_sync(ALL_LANES, my_to, turn) - from) * COLUMNS;
                    const LeftBlock& left = left_values[base + turn];
                    for (int item = lane; item - lane < items; item += 32) {
                        const Index at = from + min(item, items - 1) / COLUMNS;
                        const int c = item % COLUMNS, wanted = right_indices[at];
                        T terms[ROWS] = {};
#pragma unroll
                        for (int m = 0; m < INNER; ++m) {
                            const T factor = right_values[(at * INNER + m) * COLUMNS + c];
#pragma unroll
                            for (int r = 0; r < ROWS; ++r) terms[r] += left.at[r][m] * factor;
                        }
                        int slot = 0;
#pragma unroll
                        for (int step = 16; step; step /= 2)
                            if (step < PIECE && __shfl_sync(ALL_LANES, my_column, slot + step) <= wanted) slot += step;
                        if (__shfl_sync(ALL_LANES, my_column, slot) == wanted && item < items)
#pragma unroll
                            for (int r = 0; r < ROWS; ++r) sums[slot * AREA + r * COLUMNS + c] += terms[r];
                    }
                    __syncwarp();
                }
            }
            for (int k = lane; FITTING && k < length * AREA; k += 32) out[k] = sums[k];
            __syncwarp();
        }
    }
}
