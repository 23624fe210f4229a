// Triangular solves. Rows are stored level by level in slices, and no slice spans two levels.
//
// Each row has been multiplied by the inverse of its diagonal block, so the rows of a block are
// independent too, and nothing is left to divide once a row's inputs arrive:
//     xᵢ = Σ inverses · (its block of b) − Σ over its strips of weights · (a block of x)
// A strip is one row of an off-diagonal block: one column index and BLOCK weights.
//
// GROUPED rows come in level order already, as colours do. Their levels are few and wide, so time
// goes to each thread's chain of loads, and less to waiting for other rows.

#include "slices.cuh"
#include "tickets.cuh"

#if IS_COMPLEX
using Weight = Complex<WEIGHT_REAL>;
#else
using Weight = WEIGHT_REAL;
#endif

#if GROUPED
using Length = unsigned char;  // one for each lane of a slice, so finding it needs no other load
#else
using Length = int;  // one for each position
#endif

// A position is a row's index in level order. Arrays with BLOCK values an item hold BLOCK planes.
struct Rows {
    Index count, strips;
    const int *slice_positions, *slice_strips;
    Length* lengths;
    const int* order;  // the row at each position, unless GROUPED
    int* columns;      // as positions
    Weight* weights;
    T* inverses;       // null for ones

    __device__ int position(Index slice) const {
        const int mine = slice_positions[slice] + lane_id();
        return mine < slice_positions[slice + 1] ? mine : -1;
    }
    __device__ int row(int position) const { return position < 0 ? 0 : GROUPED ? position : order[position]; }
    __device__ RowWalk walk(Index slice, int position) const {
        const int length = GROUPED ? lengths[32 * slice + lane_id()] : position < 0 ? 0 : lengths[position];
        return {unsigned(slice_strips[slice]), length};
    }
};

// n is 32 for each slice. Without `indices`, only the values are new. With `sources`, each row's
// values lie side by side in a larger array, from the source of its first entry on.
KERNEL(fill, Rows rows, const int* __restrict__ positions, Index lower, Index unit,
       const int* __restrict__ indptr, const int* __restrict__ indices, const T* __restrict__ values,
       const int* __restrict__ sources) {
    // Loads come in rounds, which use up a sector before the other rows push it out of the cache.
    constexpr int ROUND = BLOCK == 1 ? 4 : BLOCK <= 4 ? 2 : 1;
    FOR_EACH(i) {
        const int position = rows.position(i / 32), row = rows.row(position);
        if (GROUPED) rows.lengths[i] = position < 0 ? 0 : (indptr[row + 1] - indptr[row] - !unit) / BLOCK;
        RowWalk walk = rows.walk(i / 32, position);
        const int* pointers = indptr + row - row % BLOCK;
        int ends[BLOCK];  // where the strips of each row of the block meet its diagonal block
        for (int s = 0; s < BLOCK; ++s) {
            const int first = pointers[s], length = pointers[s + 1] - first;
            ends[s] = (sources && length ? sources[first] : first) + (lower ? walk.length * BLOCK : length - walk.length * BLOCK);
        }
        T inverse[BLOCK];  // solves  inverse · (the diagonal block) = this row of the identity
        for (int step = 0; step < BLOCK && position >= 0; ++step) {
            const int c = lower ? BLOCK - 1 - step : step;
            const auto entry = [&](int s) { return values[ends[s] + (lower ? c : c - BLOCK)]; };
            T sum = T(c == row % BLOCK ? 1 : 0);
            for (int s = lower ? c + 1 : 0; s < (lower ? BLOCK : c); ++s) sum -= inverse[s] * entry(s);
            inverse[c] = unit ? sum : sum / entry(c);
            if (rows.inverses) rows.inverses[c * rows.count + position] = inverse[c];
        }
        const int own_end = lower ? pointers[0] + walk.length * BLOCK : pointers[1] - walk.length * BLOCK;
        for (int k = 0; walk.any_row_has(k); k += ROUND) {
            T weights[ROUND][BLOCK] = {};
            int columns[ROUND] = {};
#pragma unroll
            for (int e = 0; e < ROUND; ++e) {
                if (k + e >= walk.length) continue;
                // From the far end, so that the strip that is ready last comes last.
                const int strip = (lower ? k + e - walk.length : walk.length - 1 - k - e) * BLOCK;
                if (indices) columns[e] = indices[own_end + strip];
                for (int c = 0; c < BLOCK; ++c)
                    for (int s = 0; s < BLOCK; ++s) weights[e][c] += inverse[s] * values[ends[s] + strip + c];
            }
#pragma unroll
            for (int e = 0; e < ROUND; ++e) {
                const unsigned slot = walk.position(k + e);
                if (k + e >= walk.length) continue;
                if (indices) rows.columns[slot] = GROUPED ? columns[e] : positions[columns[e]];
                for (int c = 0; c < BLOCK; ++c) rows.weights[c * rows.strips + slot] = Weight(weights[e][c]);
            }
        }
    }
}

// An unknown that is still awaited has every bit set. That is a NaN, which no result may be.
__device__ inline bool is_awaited(float a) { return __float_as_int(a) == -1; }
__device__ inline bool is_awaited(double a) { return __double2hiint(a) == -1; }
template <class R> __device__ bool is_awaited(Complex<R> a) { return is_awaited(a.re) || is_awaited(a.im); }

template <class R> __device__ R look_at(const R* p) { return *(const volatile R*)p; }
template <class R> __device__ Complex<R> look_at(const Complex<R>* p) {
    return {look_at(&p->re), look_at(&p->im)};
}

template <class R> __device__ void publish(R* p, R a) {
    *(volatile R*)p = is_awaited(a) ? R(__int_as_float(0x7fc00000)) : a;
}
template <class R> __device__ void publish(Complex<R>* p, Complex<R> a) {
    publish(&p->re, a.re);
    publish(&p->im, a.im);
}

// The strips of a row from k on that are loaded together. The whole warp must call.
struct Round {
    unsigned slot[STRIPS_AT_ONCE];
    int column[STRIPS_AT_ONCE];  // −1 past the row's end

    __device__ void load(const Rows& rows, RowWalk& walk, int k) {
#pragma unroll
        for (int e = 0; e < STRIPS_AT_ONCE; ++e) {
            slot[e] = walk.position(k + e);
            column[e] = k + e < walk.length ? load_once(rows.columns + slot[e]) : -1;
        }
    }
};

// b has `stride` columns; `known` holds unknowns by position. The whole warp must call.
template <bool WAITS>
__device__ T solve_row(const Rows& rows, Index slice, int position, int row, const T* b,
                       Index stride, const T* known) {
    RowWalk walk = rows.walk(slice, position);
    T sum = T(0);
    if (position >= 0) {
#pragma unroll
        for (int c = 0; c < BLOCK; ++c) {
            const T given = b[(row - row % BLOCK + c) * stride];
            sum += rows.inverses ? load_once(rows.inverses + c * rows.count + position) * given : given;
        }
    }
    Round next;
    if (GROUPED) next.load(rows, walk, 0);
    for (int k = 0; walk.any_row_has(k); k += STRIPS_AT_ONCE) {
        if (!GROUPED) next.load(rows, walk, k);
        const Round round = next;
        const int* column = round.column;
        Weight weight[STRIPS_AT_ONCE][BLOCK];
        T input[STRIPS_AT_ONCE][BLOCK];
#define FOR_INPUTS _Pragma("unroll") for (int e = 0; e < STRIPS_AT_ONCE; ++e) _Pragma("unroll") for (int c = 0; c < BLOCK; ++c)
        FOR_INPUTS weight[e][c] = k + e < walk.length ? load_once(rows.weights + c * rows.strips + round.slot[e]) : Weight(0);
        // An unknown is written once, so the L1 cache holds either that or the mark.
        FOR_INPUTS input[e][c] = column[e] < 0 ? T(0) : known[column[e] + c];
        if (GROUPED) next.load(rows, walk, k + STRIPS_AT_ONCE);  // while the inputs are on their way
        while (WAITS) {
            bool awaited = false;
            FOR_INPUTS awaited |= is_awaited(input[e][c]);
            if (!awaited) break;
            FOR_INPUTS if (is_awaited(input[e][c])) input[e][c] = look_at(known + column[e] + c);
        }
        FOR_INPUTS sum -= T(weight[e][c]) * input[e][c];
    }
    return sum;
}

// One level of GROUPED rows; n is 32 for each of its slices.
KERNEL(solve_level, Rows rows, Index first_slice, const T* b, T* x) {
    FOR_EACH(i) {
        const Index slice = first_slice + i / 32;
        const int row = rows.position(slice);
#if WIDTH == 1
        const T value = solve_row<false>(rows, slice, row, row, b, 1, x);
        if (row >= 0) x[row] = value;
#else
        SliceOfColumns<T> sums;
        for (int c = 0; c < BLOCK; ++c) {
            const T inverse = rows.inverses && row >= 0 ? rows.inverses[c * rows.count + row] : T(1);
            sums.add(inverse, row < 0 ? -1 : row - row % BLOCK + c, b);
        }
        RowWalk walk = rows.walk(slice, row);
        for (int k = 0; walk.any_row_has(k); ++k) {
            const unsigned slot = walk.position(k);
            const bool has = k < walk.length;
            const int source = has ? load_once(rows.columns + slot) : -1;
            for (int c = 0; c < BLOCK; ++c) {
                const T weight = has ? T(load_once(rows.weights + c * rows.strips + slot)) : T(0);
                sums.add(T(0) - weight, has ? source + c : -1, x);
            }
        }
        sums.hand_out(rows.slice_positions[slice], rows.slice_positions[slice + 1],
                      [&](Index entry, T sum) { x[entry] = sum; });
#endif
    }
}

__device__ inline T awaited_mark() {
    T mark;
    memset(&mark, 0xff, sizeof(T));
    return mark;
}

// All levels in one launch, for each of `width` columns. `known` starts with every bit set, and
// `next_known`, if given, ends so; with blocks of one row, it may be b. For GROUPED rows,
// `known` may be x itself, and levels may run `backward`.
//
// Each block draws one ticket too many, so a launch always draws the same number, and the counter
// comes round by itself. With `alternate` that takes two launches, and the second swaps the buffers.
// GROUPED rows never alternate: the choice alone would cost them 3%.
KERNEL(solve_waiting, Rows rows, Index slices, Index backward, Index width, int* counter,
       Index alternate, const T* b, T* x, T* known, T* next_known) {
    const Index items = slices * width;
    const unsigned draws = (items + WARPS - 1) / WARPS + gridDim.x;
    while (true) {
        const unsigned ticket = next_ticket(counter, (1 + alternate) * draws - 1);
        const bool swaps = !GROUPED && ticket >= draws;
        const Index first = Index(swaps ? ticket - draws : ticket) * WARPS, item = first + threadIdx.x / 32;
        if (first >= items) return;
        if (item >= items) continue;
        const Index turn = width == 1 ? item : item / width, j = item - turn * width;
        const Index slice = backward ? slices - 1 - turn : turn;
        const int position = rows.position(slice), row = rows.row(position);
        T* mine = (swaps ? next_known : known) + j * rows.count;
        const T value = solve_row<true>(rows, slice, position, row, b + j, width, mine);
        if (position < 0) continue;
        publish(mine + position, value);
        if (x != known) x[row * width + j] = value;
        if (next_known) (swaps ? known : next_known)[position] = awaited_mark();
    }
}

KERNEL(mark_awaited, T* known) {
    FOR_EACH(i) known[i] = awaited_mark();
}
