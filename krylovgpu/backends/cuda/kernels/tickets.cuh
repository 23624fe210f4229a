// For kernels whose threads wait for one another. Work is handed out in order, to blocks that are
// running, and waits only for earlier work. So whatever is waited for is being done, however few
// blocks a busy GPU runs at once.

// The counter starts with every bit set, and after `last` comes 0. The whole block must call.
__device__ inline Index next_ticket(int* counter, unsigned last = ~0u) {
    __shared__ unsigned ticket;
    __syncthreads();
    if (threadIdx.x == 0) {
        const unsigned before = atomicInc(reinterpret_cast<unsigned*>(counter), last);
        ticket = before >= last ? 0 : before + 1;
    }
    __syncthreads();
    return ticket;
}
