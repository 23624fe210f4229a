// ILU(0) and IC(0), on a CSR pattern of full blocks; for IC(0), on its lower triangle.
//
// A team of lanes takes a row of blocks, and eliminates those left of the diagonal one after
// another, so every sum has one order. Where two rows meet, the team walks the shorter and searches
// the other, so that a few very long rows do not cost quadratic time.
//
// GROUPED rows are independent, as those of one colour are. Otherwise a launch takes all rows, and
// they wait for one another.

#include "rows.cuh"
#include "tickets.cuh"

constexpr int ROWS_A_TEAM = BLOCK > 16 ? 32 : BLOCK > 8 ? 16 : BLOCK > 4 ? 8 : BLOCK > 2 ? 4 : BLOCK;
// A row is worked on in shared memory if it has at most this many entries for each of its lanes.
// Odd, so that rows use different banks.
constexpr int SLOTS = BLOCK == 1 ? 7 : 11;

struct Factors {
    const int *indptr, *indices;
    const T* given;  // it may be `values` itself
    T* values;
    int* lefts;        // for each row of blocks: −1 until it is done, then its number of blocks in L
    unsigned* failed;  // the first row with a bad pivot, or with an entry that is not finite
};

// The first of the blocks [low, high) of a row whose column is at least `wanted`.
__device__ int block_from(const int* columns, int low, int high, int wanted) {
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (columns[middle * BLOCK] < wanted) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Each scalar row of the blocks has `parts` neighbouring lanes. Lanes past the last have no row.
struct Team {
    bool has_row, is_staged;
    int index, lane, r, part, parts;
    int first, length;   // of this lane's row
    int left;            // the blocks left of the diagonal
    const int* columns;  // of the team's first row
    T* mine;

    // Fetches the row. The whole warp must call.
    __device__ Team(const Factors& f, const Row& row, int block_row)
        : index(block_row), lane(row.lane), parts(row.lanes / ROWS_A_TEAM) {
        __shared__ T all_values[SLOTS * THREADS];
        r = lane / parts, part = lane % parts, has_row = row.live && r < BLOCK;
        const int* starts = f.indptr + index * BLOCK;
        const int own = has_row ? r : 0, room = SLOTS * (threadIdx.x - part);
        first = starts[own], length = starts[own + 1] - first;
        is_staged = starts[BLOCK] - starts[BLOCK - 1] <= SLOTS * parts;  // no row is longer than the last
        columns = f.indices + starts[0], mine = is_staged ? all_values + room : f.values + first;
        __syncwarp();
        if (has_row && is_staged) {
            T entries[SLOTS];  // all loads are under way before the first is needed
#pragma unroll
            for (int s = 0; s < SLOTS; ++s) entries[s] = part + s * parts < length ? f.given[first + part + s * parts] : T(0);
#pragma unroll
            for (int s = 0; s < SLOTS; ++s) all_values[room + part + s * parts] = entries[s];
        } else if (has_row && f.given != f.values) {
            for (int k = part; k < length; k += parts) mine[k] = f.given[first + k];
        }
#if BLOCK == 1 && !GROUPED
        // The fences of waiting rows keep emptying the L1 cache.
        __shared__ int all_columns[SLOTS * THREADS];
        for (int k = part; has_row && is_staged && k < length; k += parts) all_columns[room + k] = columns[k];
        if (is_staged) columns = all_columns + room;
#endif
        __syncwarp();
        left = row.live ? block_from(columns, 0, (starts[1] - starts[0]) / BLOCK, index * BLOCK) : 0;
    }

    // The values of the team's row c.
    __device__ const T* row(const Factors& f, int c) const {
        return is_staged ? mine + (c - r) * SLOTS * parts : f.values + f.indptr[index * BLOCK + c];
    }

    __device__ void store(const Factors& f) const {
        for (int k = part; has_row && is_staged && k < length; k += parts) f.values[first + k] = mine[k];
    }

    __device__ void fail(const Factors& f) const { atomicMin(f.failed, unsigned(index * BLOCK + r)); }
};

// Some blocks of a row.
struct Span {
    const int* columns;
    int low, high;
};

// Calls visit(a's block, b's block) for this lane's share of the columns that both have.
template <class Visit> __device__ void for_each_match(const Team& team, Span a, Span b, Visit visit) {
    const bool walks_a = a.high - a.low <= b.high - b.low;
    const Span walked = walks_a ? a : b, searched = walks_a ? b : a;
    for (int k = walked.low + team.part; k < walked.high; k += team.parts) {
        const int column = walked.columns[k * BLOCK];
        const int at = block_from(searched.columns, searched.low, searched.high, column);
        if (at < searched.high && searched.columns[at * BLOCK] == column)
            visit(walks_a ? k : at, walks_a ? at : k);
    }
}

// Exact where the quotient is, so that a pivot that should cancel does. Smith's method.
template <class R> __device__ R divided(R a, R b) { return a / b; }
template <class R> __device__ Complex<R> divided(Complex<R> a, R b) { return {a.re / b, a.im / b}; }
template <class R> __device__ Complex<R> divided(Complex<R> a, Complex<R> b) {
    const bool is_flat = fabs(b.re) >= fabs(b.im);
    const R ratio = is_flat ? b.im / b.re : b.re / b.im;
    const Complex<R> turn = is_flat ? Complex<R>(1, -ratio) : Complex<R>(ratio, -1);
    return divided(a * turn, (b * turn).re);
}

__device__ inline bool is_finite(T a) { return Real(0) * a == T(0); }

// In both methods, `eliminate` takes block t of a row, and `finish` its diagonal block. The whole
// warp must call, and lanes that are not `active` only keep in step.
struct Lu {
    double tiny;
    T replacement;

    // l = aᵢₖ uₖₖ⁻¹;  aᵢⱼ −= l uₖⱼ
    __device__ void eliminate(const Factors& f, const Team& team, int t, bool active) const {
        T l[BLOCK];
        int first = 0, length = 0, diagonal = 0;
        if (active) {
            const int above = team.columns[t * BLOCK];
            first = f.indptr[above], length = f.indptr[above + 1] - first;
            diagonal = f.lefts[above / BLOCK];
            const T* u = f.values + first + diagonal * BLOCK;
            for (int c = 0; c < BLOCK; ++c) {
                T sum = team.mine[t * BLOCK + c];
                for (int s = 0; s < c; ++s) sum -= l[s] * u[s * length + c];
                l[c] = divided(sum, u[c * length + c]);
            }
        }
        __syncwarp();
        if (active) {
            for (int c = 0; c < BLOCK && team.part == 0; ++c) team.mine[t * BLOCK + c] = l[c];
            const Span ours = {team.columns, t + 1, team.length / BLOCK};
            const Span theirs = {f.indices + first, diagonal + 1, length / BLOCK};
            for_each_match(team, ours, theirs, [&](int target, int source) {
                const T* u = f.values + first + source * BLOCK;
                T sums[BLOCK];  // stores come last, or each would hold up the next loads
                for (int c = 0; c < BLOCK; ++c) {
                    sums[c] = team.mine[target * BLOCK + c];
                    for (int s = 0; s < BLOCK; ++s) sums[c] -= l[s] * u[s * length + c];
                }
                for (int c = 0; c < BLOCK; ++c) team.mine[target * BLOCK + c] = sums[c];
            });
        }
        __syncwarp();
    }

    __device__ void finish(const Factors& f, const Team& team, bool active) const {
#pragma unroll 1
        for (int p = 0; p < BLOCK; ++p) {
            const int at = team.left * BLOCK + p;
            if (active && team.r == p && team.part == 0) {
                if (tiny >= 0 && magnitude(team.mine[at]) <= tiny) team.mine[at] = replacement;
                if (!is_finite(divided(T(1), team.mine[at]))) team.fail(f);
            }
            __syncwarp();
            if (p == BLOCK - 1) break;
            const bool below = active && team.r > p;
            const T* u = team.row(f, p);
            const T l = below ? divided(team.mine[at], u[at]) : T(0);
            __syncwarp();
            for (int k = at + team.part; below && k < team.length; k += team.parts)
                team.mine[k] = k == at ? l : team.mine[k] - l * u[k];
            __syncwarp();
        }
        T zero = T(0);  // unless it meets NaN or infinity
        for (int k = team.part; active && k < team.length; k += team.parts) zero += Real(0) * team.mine[k];
        if (!(zero == T(0))) team.fail(f);
    }
};

struct Cholesky {
    // sums[c] += a block of this lane's row · conj(block `source` of row_of(c))
    template <class RowOf>
    __device__ static void add_products(T* sums, const T* mine, RowOf row_of, int source) {
        for (int c = 0; c < BLOCK; ++c)
            for (int s = 0; s < BLOCK; ++s) sums[c] += mine[s] * conjugate(row_of(c)[source * BLOCK + s]);
    }

    // lᵢₖ = (aᵢₖ − Σⱼ lᵢⱼ lₖⱼᴴ) lₖₖ⁻ᴴ
    __device__ void eliminate(const Factors& f, const Team& team, int t, bool active) const {
        T l[BLOCK] = {};
        int first = 0, left = 0;
        const auto row_of = [&](int c) { return f.values + first + c * left * BLOCK + c * (c + 1) / 2; };
        if (active) {
            const int above = team.columns[t * BLOCK];
            first = f.indptr[above], left = (f.indptr[above + 1] - first - 1) / BLOCK;
            const Span ours = {team.columns, 0, t}, theirs = {f.indices + first, 0, left};
            for_each_match(team, ours, theirs, [&](int own, int source) {
                add_products(l, team.mine + own * BLOCK, row_of, source);
            });
        }
        for (int c = 0; c < BLOCK; ++c) l[c] = warp_sum(l[c], team.parts);
        if (active && team.part == 0) {
            for (int c = 0; c < BLOCK; ++c) {
                const T* diagonal = row_of(c) + left * BLOCK;
                T sum = team.mine[t * BLOCK + c] - l[c];
                for (int s = 0; s < c; ++s) sum -= l[s] * conjugate(diagonal[s]);
                l[c] = divided(sum, real_part(diagonal[c]));
            }
            for (int c = 0; c < BLOCK; ++c) team.mine[t * BLOCK + c] = l[c];
        }
        __syncwarp();
    }

    // An entry that is not finite spoils its row's pivot, so that is all there is to check.
    __device__ void finish(const Factors& f, const Team& team, bool active) const {
        const auto row_of = [&](int c) { return team.row(f, c); };
        T l[BLOCK] = {};
        for (int k = team.part; active && k < team.left; k += team.parts)
            add_products(l, team.mine + k * BLOCK, row_of, k);
        for (int c = 0; c < BLOCK; ++c) l[c] = warp_sum(l[c], team.parts);
        T* own = team.mine + team.left * BLOCK;
        for (int c = 0; c < BLOCK; ++c) {
            const bool has = active && team.part == 0 && team.r >= c;
            const T* diagonal = row_of(c) + team.left * BLOCK;
            T sum = has ? own[c] - l[c] : T(0);
            for (int s = 0; has && s < c; ++s) sum -= l[s] * conjugate(diagonal[s]);
            if (has && team.r == c) {
                const Real pivot = real_part(sum);
                if (!(pivot > 0 && isfinite(pivot))) team.fail(f);
                own[c] = T(sqrt(pivot));
            }
            __syncwarp();
            if (has && team.r > c) own[c] = l[c] = divided(sum, real_part(diagonal[c]));
            __syncwarp();
        }
    }
};

#if GROUPED
template <class Method>
__device__ void factorize(Index n, int lane_bits, Index first, const int*, int*, Factors f, Method method) {
    FOR_EACH_ROW(row) {
        const Team team(f, row, first + row.i);
        for (int t = 0; __any_sync(ALL_LANES, t < team.left); ++t)
            method.eliminate(f, team, t, team.has_row && t < team.left);
        method.finish(f, team, team.has_row);
        team.store(f);
        if (row.leads()) f.lefts[team.index] = team.left;
    }
}
#else
// Rows are handed out in `order`, if there is one, which puts each after those that it needs. The
// teams of a warp may need one another, so none ever blocks: it sits out a round.
template <class Method>
__device__ void factorize(Index n, int lane_bits, Index, const int* order, int* tickets, Factors f, Method method) {
    volatile int* lefts = f.lefts;
    for (Index first; (first = next_ticket(tickets) * THREADS) < n;) {
        const Row row(first + threadIdx.x, n, lane_bits);
        const Team team(f, row, order ? order[row.i] : row.i);
        int t = 0, ready = 0;  // the blocks that are eliminated, and those whose rows are done
        bool is_open = row.live;
        while (__any_sync(ALL_LANES, is_open)) {
            const int next = ready + team.lane;
            const bool is_done = t == ready && next < team.left && lefts[team.columns[next * BLOCK] / BLOCK] >= 0;
            if (const unsigned done = __ballot_sync(ALL_LANES, is_done)) {
                __threadfence();
                __syncwarp();
                ready += min(row.lanes, __clz(__brev(~(done >> (lane_id() - team.lane)))));
            }
            const bool steps = t < ready;
            if (__any_sync(ALL_LANES, steps)) method.eliminate(f, team, t, team.has_row && steps);
            t += steps;
            const bool ends = is_open && t == team.left;
            if (!__any_sync(ALL_LANES, ends)) continue;
            method.finish(f, team, team.has_row && ends);
            if (ends) team.store(f);
            __threadfence();
            __syncwarp();
            if (ends && team.lane == 0) lefts[team.index] = team.left;
            is_open &= !ends;
        }
    }
}
#endif

// `state` starts with every bit set: the first failed row, the tickets, and then `lefts`.
#define SCHEDULE \
    Index first, const int *order, const int *indptr, const int *indices, const T *given, T *values, int *state
#define FACTORS Factors{indptr, indices, given, values, state + 2, reinterpret_cast<unsigned*>(state)}

// A pivot no larger than `tiny` becomes re + i·im.
ROW_KERNEL(incomplete_lu, SCHEDULE, double tiny, double re, double im) {
#if IS_COMPLEX
    const Lu method = {tiny, T(Real(re), Real(im))};
#else
    const Lu method = {tiny, Real(re)};
#endif
    factorize(n, lane_bits, first, order, state + 1, FACTORS, method);
}

ROW_KERNEL(incomplete_cholesky, SCHEDULE) {
    factorize(n, lane_bits, first, order, state + 1, FACTORS, Cholesky());
}
