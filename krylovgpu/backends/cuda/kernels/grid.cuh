// For cooperative launches, whose blocks all run at once and can wait for one another. A launch
// then does the work of many. What one block reads of another's must not be `__restrict__`.

#include "blocks.cuh"

// `scratch` has room for an int from each block. Only the top bit of its counter changes.
struct Grid {
    Scratch* scratch;

    // All threads must call. Afterwards each sees what all have written.
    __device__ void sync() {
        __syncthreads();
        if (threadIdx.x == 0) {
            constexpr unsigned TOP = 1u << 31;
            __threadfence();
            const unsigned before = atomicAdd(&scratch->finished, blockIdx.x ? 1 : TOP - (gridDim.x - 1));
            while (!((before ^ *static_cast<volatile unsigned*>(&scratch->finished)) & TOP)) {}
            __threadfence();
        }
        __syncthreads();
    }

    // The first and the end of this block's even share of some items.
    __device__ static Index first_of(Index items) { return items * blockIdx.x / gridDim.x; }
    __device__ static Index end_of(Index items) { return items * (blockIdx.x + 1) / gridDim.x; }

    // Calls put(i, count(0) + ... + count(i − 1)) for each item, and returns the whole sum, which
    // must fit an int. All threads must call, and sync before they read what was put.
    template <class Count, class Put> __device__ int prefix_sum(Index items, Count count, Put put) {
        int* shares = reinterpret_cast<int*>(scratch->partials);
        const Index first = first_of(items), end = end_of(items);
        int sum = 0;
#pragma unroll 4
        for (Index i = first + threadIdx.x; i < end; i += THREADS) sum += count(i);
        sum_before(sum, sum);
        if (threadIdx.x == 0) shares[blockIdx.x] = sum;
        sync();
        int so_far = 0, whole = 0;
        for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS) {
            const int share = shares[block];
            whole += share, so_far += block < blockIdx.x ? share : 0;
        }
        sum_before(so_far, so_far);
        sum_before(whole, whole);
        for (Index base = first; base < end; base += THREADS) {
            const Index i = base + threadIdx.x;
            const int before = sum_before(i < end ? count(i) : 0, sum);
            if (i < end) put(i, so_far + before);
            so_far += sum;
        }
        return whole;
    }
};
