// Numbers that each row takes from the rows it waits for: levels and greedy colours. They equal
// those of a sequential pass. `result` has n + 1 entries, all −1; the last counts tickets.

#include "tickets.cuh"

// Row I stands for the block of rows from I · block on. Fold gathers the results that it waits for.
template <class Fold>
__device__ void in_dependency_order(Index n, int block, bool lower, const int* indptr,
                                    const int* indices, int* result) {
    volatile int* shared_result = result;
    for (Index first; (first = next_ticket(result + n) * THREADS) < n;) {
        const Index step = first + threadIdx.x;
        bool done = step >= n;
        const int row = done ? 0 : lower ? step : n - 1 - step;
        const int begin = indptr[row * block], end = indptr[row * block + 1];
        Fold fold = {};
        // Rows of one warp may wait for one another, so no lane may block the others.
        for (Index taken = 0; __any_sync(ALL_LANES, !done);) {
            bool blocked = false;
            while (!done && !blocked) {
                const bool more = taken < end - begin;
                const int other = more ? indices[lower ? begin + taken : end - 1 - taken] / block : row;
                if (lower ? other >= row : other <= row) {
                    shared_result[row] = fold.finish(indices + begin, taken, shared_result);
                    done = true;
                } else if (const int value = shared_result[other]; value >= 0) {
                    fold.add(value);
                    taken += block;
                } else {
                    blocked = true;
                }
            }
        }
    }
}
