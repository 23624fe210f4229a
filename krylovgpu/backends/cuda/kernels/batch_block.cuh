// A thread block that works on one member of a batch. Row i belongs to thread i % THREADS, so only
// a product, which reads other threads' rows, needs a barrier of its own.

#define FOR_ROWS(i) for (unsigned i = threadIdx.x; i < n; i += THREADS)

template <class V> __device__ bool is_finite(V a) { return Real(0) * a == V(0); }

__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000); }

__device__ inline double power_of_two_near(double size) {
    int exponent;
    frexp(size, &exponent);
    return ldexp(1.0, min(max(exponent, -1022), 1023));
}

// All threads must call each method. They get the same bits, and so take the same branches.
struct Block {
    const volatile Index* stop;  // in host memory; set after Ctrl-C
    Index last_look = clock64();
    unsigned turn = 0, ticks = 0;
    bool is_stopped = false;

    // It holds one barrier. Two buffers take turns, so that none is needed after the reading.
    template <class V, int N, class Join>
    __device__ __forceinline__ void reduce(V (&mine)[N], Join join) {
        const auto over_lanes = [&](int lanes) {
#pragma unroll
            for (int mask = lanes / 2; mask > 0; mask /= 2)
                for (V& a : mine) a = join(a, from_lane_xor(a, mask));
        };
        over_lanes(32);
#if THREADS == 32
        __syncthreads();
#else
        __shared__ V of_warp[2][N][WARPS];
        turn ^= 1;
        if (lane_id() == 0)
            for (int k = 0; k < N; ++k) of_warp[turn][k][threadIdx.x / 32] = mine[k];
        __syncthreads();
        for (int k = 0; k < N; ++k) mine[k] = of_warp[turn][k][threadIdx.x % WARPS];
        over_lanes(WARPS);
#endif
    }

    template <class V, int N> __device__ __forceinline__ void add_up(V (&mine)[N]) {
        reduce(mine, [](V a, V b) { return a + b; });
    }

    template <class V> __device__ __forceinline__ V sum(V a) {
        V mine[] = {a};
        add_up(mine);
        return mine[0];
    }

    // Of the vector entry(0), ..., entry(n − 1), over the whole range of doubles.
    template <class Entry> __device__ __forceinline__ double norm(unsigned n, Entry entry) {
#pragma unroll 1
        for (double factor = 1;;) {
            double square = 0;
            FOR_ROWS(i) square += abs2(factor * entry(i));
            square = sum(square);
            if (factor != 1) return sqrt(square) / factor;
            if (1e-250 <= square && square <= 1e250) return sqrt(square);
            factor = square < 1 ? 0x1p600 : 0x1p-600;
        }
    }

    // Call it once a step. Reading the host's memory is slow, so a short solve never does.
    __device__ __forceinline__ bool must_stop() {
        if (++ticks % 16 == 0) {
            const bool looks = threadIdx.x == 0 && clock64() - last_look > 50'000'000;
            if (looks) last_look = clock64();
            is_stopped |= __syncthreads_or(looks && *stop);
        }
        return is_stopped;
    }
};
