// What every kernel file starts with. The build defines the value type, through REAL and
// IS_COMPLEX, the block size THREADS, MONITOR_WORDS, SHARES_AT_ONCE and the enum Outcome.
//
// A block of vectors is WIDTH columns, interleaved. WIDTH is a power of two and n counts all their
// entries, so a thread stays in one column, and a kernel for one vector also serves for several.

template <class R>
struct alignas(2 * sizeof(R)) Complex {
    R re, im;

    Complex() = default;
    __device__ Complex(R re, R im = 0) : re(re), im(im) {}
    template <class S>
    __device__ explicit Complex(Complex<S> z) : re(z.re), im(z.im) {}

    __device__ friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
    __device__ friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
    __device__ friend Complex operator*(R a, Complex b) { return {a * b.re, a * b.im}; }
    __device__ friend Complex operator*(Complex a, Complex b) {
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
    __device__ friend Complex operator/(Complex a, Complex b) {
        const R scale = 1 / hypot(b.re, b.im);  // |b|² itself may leave the range
        return (scale * a) * Complex(scale * b.re, -scale * b.im);
    }
    __device__ friend bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
    __device__ void operator+=(Complex b) { *this = *this + b; }
    __device__ void operator-=(Complex b) { *this = *this - b; }
};

using Real = REAL;
#if IS_COMPLEX
using T = Complex<Real>;
using Wide = Complex<double>;
using Single = Complex<float>;
#else
using T = Real;
using Wide = double;
using Single = float;
#endif
using Index = long long;

[[maybe_unused]] constexpr unsigned ALL_LANES = 0xffffffffu;
[[maybe_unused]] constexpr int WARPS = THREADS / 32;

template <class R> __device__ R real_part(R a) { return a; }
template <class R> __device__ R real_part(Complex<R> a) { return a.re; }
template <class R> __device__ R conjugate(R a) { return a; }
template <class R> __device__ Complex<R> conjugate(Complex<R> a) { return {a.re, -a.im}; }
template <class R> __device__ double magnitude(R a) { return fabs(double(a)); }
template <class R> __device__ double magnitude(Complex<R> a) { return hypot(double(a.re), double(a.im)); }
template <class R> __device__ double abs1(R a) { return fabs(double(a)); }
template <class R> __device__ double abs1(Complex<R> a) { return abs1(a.re) + abs1(a.im); }
template <class R> __device__ double abs2(R a) { return double(a) * double(a); }
template <class R> __device__ double abs2(Complex<R> a) { return abs2(a.re) + abs2(a.im); }

// conj(a) · b in double precision.
template <class V> __device__ Wide wide_product(V a, V b) { return conjugate(Wide(a)) * Wide(b); }

// Zero for a zero denominator, so that a step that breaks down spreads no NaN.
template <class V> __device__ V quotient(V a, V b) { return b == V(0) ? V(0) : a / b; }

// Entry i under a diagonal preconditioner; null is the identity.
__device__ inline T weighted(const T* diagonal, Index i, T value) {
    return diagonal ? diagonal[i / WIDTH] * value : value;
}

// A load of data that is read once a step: it leaves the cache to the vectors.
template <class R> __device__ R load_once(const R* p) { return __ldcs(p); }
__device__ inline Complex<float> load_once(const Complex<float>* p) {
    const float2 z = __ldcs(reinterpret_cast<const float2*>(p));
    return {z.x, z.y};
}
__device__ inline Complex<double> load_once(const Complex<double>* p) {
    const double2 z = __ldcs(reinterpret_cast<const double2*>(p));
    return {z.x, z.y};
}

// The same for a store.
template <class R> __device__ void store_once(R* p, R a) { __stcs(p, a); }
__device__ inline void store_once(Complex<float>* p, Complex<float> z) {
    __stcs(reinterpret_cast<float2*>(p), make_float2(z.re, z.im));
}
__device__ inline void store_once(Complex<double>* p, Complex<double> z) {
    __stcs(reinterpret_cast<double2*>(p), make_double2(z.re, z.im));
}

// A load of what another block of this launch wrote.
__device__ inline double load_fresh(const double* p) { return __ldcg(p); }
__device__ inline Complex<double> load_fresh(const Complex<double>* p) {
    return {__ldcg(&p->re), __ldcg(&p->im)};
}

template <class R> __device__ R from_lane_xor(R a, int mask) { return __shfl_xor_sync(ALL_LANES, a, mask); }
template <class R> __device__ Complex<R> from_lane_xor(Complex<R> a, int mask) {
    return {from_lane_xor(a.re, mask), from_lane_xor(a.im, mask)};
}

template <class R> __device__ R from_lane(R a, int lane, int lanes) { return __shfl_sync(ALL_LANES, a, lane, lanes); }
template <class R> __device__ Complex<R> from_lane(Complex<R> a, int lane, int lanes) {
    return {from_lane(a.re, lane, lanes), from_lane(a.im, lane, lanes)};
}

// The sum over each group of `lanes` neighbours, in all of them. The whole warp must call.
template <class V> __device__ V warp_sum(V a, int lanes = 32) {
    for (int mask = lanes / 2; mask > 0; mask /= 2) a += from_lane_xor(a, mask);
    return a;
}

// The same, over the lanes that are in one column of a block of vectors.
template <class V> __device__ V column_sum(V a, int lanes = 32) {
    for (int mask = lanes / 2; mask >= WIDTH; mask /= 2) a += from_lane_xor(a, mask);
    return a;
}

template <class V> __device__ V warp_max(V a, int lanes = 32) {
    for (int mask = lanes / 2; mask > 0; mask /= 2) a = max(a, from_lane_xor(a, mask));
    return a;
}

// For numbers that are not negative, whose bits rise with them. The whole warp must call.
__device__ inline void raise_to(double* greatest, double mine) {
    mine = warp_max(mine);
    if (threadIdx.x % 32 == 0 && mine > __ldcg(greatest))
        atomicMax(reinterpret_cast<Index*>(greatest), __double_as_longlong(mine));
}

// Sums are formed in a fixed order: each block leaves a partial, and the last to finish adds them.
struct Scratch {
    unsigned finished;
    alignas(16) Wide partials[1];  // as many as sums times blocks
};

// The leading fields of the stop rule's state, which are all that a method's kernels touch.
struct Monitor {
    Index step, fault;
};

__device__ inline int column() { return threadIdx.x % WIDTH; }

__device__ inline Monitor* of_column(Monitor* first) {
    return reinterpret_cast<Monitor*>(reinterpret_cast<Index*>(first) + column() * MONITOR_WORDS);
}

// A few scalars for each column, of which a thread sees its own.
struct Scalars {
    Wide* all;
    __device__ Wide& operator[](int k) const { return all[k * WIDTH + column()]; }
};

// Every kernel runs over n items, in a grid that is at most as large as the device can hold.
#if WIDTH > 1 && !IS_COMPLEX
#define BOUNDS __launch_bounds__(THREADS, 2)  // left alone, the columns' sums take every register
#else
#define BOUNDS __launch_bounds__(THREADS)
#endif
#define KERNEL(name, ...) \
    extern "C" __global__ BOUNDS void name(Index n, Scratch* scratch, __VA_ARGS__)

__device__ inline int lane_id() { return threadIdx.x % 32; }
__device__ inline Index thread_id() { return Index(blockIdx.x) * THREADS + threadIdx.x; }
__device__ inline Index thread_count() { return Index(gridDim.x) * THREADS; }

#define FOR_EACH(i) for (Index i = thread_id(); i < n; i += thread_count())
// Whole warps stay together, so i may pass n in the last one.
#define FOR_EACH_IN_STEP(i) for (Index i = thread_id(); i - lane_id() < n; i += thread_count())
// From the far end, where the kernel before has just left its data in the L2 cache.
#define FOR_EACH_BACKWARD(i) \
    for (Index i = ((n + 31) / 32 * 32 - 1 - thread_id()) ^ 31; i >= 0; i -= thread_count()) \
        if (i < n)

// Calls use(k, load(k)) for k = first, first + stride, ... below `end`. The loads of a batch are in
// flight together, which a loop of two or three rounds would leave to the compiler's serial tail.
template <int BATCH = 4, class Load, class Use>
__device__ __forceinline__ void in_batches(unsigned first, unsigned end, int stride, Load load, Use use) {
    for (unsigned k = first; k < end; k += BATCH * stride) {
        decltype(load(k)) items[BATCH];
#pragma unroll
        for (int b = 0; b < BATCH; ++b) items[b] = load(k + b * stride < end ? k + b * stride : k);
#pragma unroll
        for (int b = 0; b < BATCH; ++b)
            if (k + b * stride < end) use(k + b * stride, items[b]);
    }
}

// True in the block that arrives last. It sees all that the others wrote, and they have all
// read their scalars, so it alone may overwrite those.
__device__ inline bool is_last_block(Scratch* scratch) {
    __shared__ bool last;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(&scratch->finished, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    return last;
}

template <int N> __device__ void block_sum(Wide (&sums)[N]) {
    __shared__ Wide of_warp[N][WARPS][WIDTH];
    for (int k = 0; k < N; ++k) {
        sums[k] = column_sum(sums[k]);
        if (lane_id() < WIDTH) of_warp[k][threadIdx.x / 32][column()] = sums[k];
    }
    __syncthreads();
    for (int k = 0; k < N; ++k) {
        sums[k] = of_warp[k][0][column()];
        for (int warp = 1; warp < WARPS; ++warp) sums[k] += of_warp[k][warp][column()];
    }
}

// Adds `mine` over the grid into `out`. True in the one thread of each column that wrote it.
template <int N> __device__ bool grid_sum(Scratch* scratch, Wide (&mine)[N], Scalars out) {
    const Scalars partials = {scratch->partials};
    const bool writes = threadIdx.x < WIDTH;
    block_sum(mine);
    if (writes) {
        for (int k = 0; k < N; ++k) partials[blockIdx.x * N + k] = mine[k];
        if (WIDTH > 1) __threadfence();
    }
    if (!is_last_block(scratch)) return false;
    for (int k = 0; k < N; ++k) mine[k] = Wide(0);
#pragma unroll 4
    for (unsigned block = threadIdx.x / WIDTH; block < gridDim.x; block += THREADS / WIDTH)
        for (int k = 0; k < N; ++k) mine[k] += load_fresh(&partials[block * N + k]);
    block_sum(mine);
    if (writes)
        for (int k = 0; k < N; ++k) out[k] = mine[k];
    return writes;
}
