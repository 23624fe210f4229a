// For kernels whose threads wait for one another. Work is handed out in order, to blocks that are
// running, and waits only for earlier work. So whatever is waited for is being done, however few
// blocks a busy GPU runs at once.

// The counter starts at −1. The whole block must call.
__device__ inline Index next_ticket(int* counter) {
    __shared__ int ticket;
    __syncthreads();
    if (threadIdx.x == 0) ticket = atomicAdd(counter, 1) + 1;
    __syncthreads();
    return ticket;
}
