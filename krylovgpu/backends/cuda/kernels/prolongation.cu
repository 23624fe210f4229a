// The tentative prolongator and its smoothing. The formulas stand in the twin, `prolongation.py`.

#include "rows.cuh"

using Connection = unsigned char;

// A lane has the same members in every loop, so lanes exchange nothing but their sums.
ROW_KERNEL(orthonormalize, const int* __restrict__ indptr, const int* __restrict__ members,
           Index width, double least_square, const T* __restrict__ modes,
           T* basis, T* __restrict__ coarse_modes) {
    struct Pair {
        T mine, theirs;
    };
    FOR_EACH_ROW(row) {
        T* triangle = coarse_modes + row.i * width * width;
        for (int c = 0; c < width; ++c) {
            const T* source = modes;  // until a first pass has copied the column
            const auto projection = [&](const T* onto) {
                T sum = T(0);
                row.for_entries(
                    indptr,
                    [&](unsigned k) { return conjugate(onto[members[k] * width]) * source[members[k] * width + c]; },
                    [&](unsigned, T term) { sum += term; });
                return row.sum(sum);
            };
            const auto combine = [&](T factor, T share, const T* other) {
                row.for_entries(
                    indptr,
                    [&](unsigned k) { return Pair{source[members[k] * width + c], other[members[k] * width]}; },
                    [&](unsigned k, Pair pair) { basis[members[k] * width + c] = factor * pair.mine - share * pair.theirs; });
                source = basis;
            };
            const Real before = real_part(projection(source + c));
            for (int earlier = 0; earlier < c; ++earlier) {
                const T share = projection(basis + earlier);
                combine(T(1), share, basis + earlier);
                if (row.leads()) triangle[earlier * width + c] = share, triangle[c * width + earlier] = T(0);
            }
            const Real after = c ? real_part(projection(source + c)) : before;
            const Real norm = after > least_square * before ? sqrt(after) : 0;
            combine(T(quotient(Real(1), norm)), T(0), source + c);
            if (row.leads()) triangle[c * width + c] = norm;
        }
    }
}

constexpr unsigned NONE = ~0u;

// What an entry of A brings into its row of P.
struct Term {
    unsigned aggregate;
    T value;
};

// Calls found(aggregate, sum of its terms) for the row's own aggregate and all that its terms
// reach, in rising order. Each round finds the least aggregate that is left, among terms that
// mostly stay in registers. The whole warp must call.
template <bool WITH_SUMS, class Load, class Found>
__device__ __forceinline__ void merge_terms(const Row& row, const int* indptr, Index longest,
                                            unsigned home, Load load, Found found) {
    constexpr int HELD = 6;
    const unsigned start = indptr[row.i], first = start + row.lane, stop = indptr[row.i + 1];
    const unsigned end = row.live && stop - start <= longest ? stop : start;
    Term held[HELD];
#pragma unroll
    for (int b = 0; b < HELD; ++b) {
        const unsigned k = first + b * row.lanes;
        held[b] = load(k < end ? k : 0);
        if (k >= end) held[b].aggregate = NONE;
    }
    unsigned next = row.live ? home : NONE;
#pragma unroll
    for (int b = 0; b < HELD; ++b) next = min(next, held[b].aggregate);
    const unsigned rest = first + HELD * row.lanes;
    in_batches<2>(rest, end, row.lanes, load, [&](unsigned, Term term) { next = min(next, term.aggregate); });
    for (unsigned current = row.least(next); __any_sync(ALL_LANES, current != NONE); current = row.least(next)) {
        T sum = T(0);
        next = home > current ? home : NONE;
        const auto use = [&](unsigned, Term term) {
            if (term.aggregate == current) sum += term.value;
            if (term.aggregate > current) next = min(next, term.aggregate);
        };
#pragma unroll
        for (int b = 0; b < HELD; ++b) use(0, held[b]);
        in_batches<2>(rest, end, row.lanes, load, use);
        if (WITH_SUMS) sum = row.sum(sum);
        if (current != NONE) found(current, sum);
    }
}

#define REACH const Connection* __restrict__ connections, Index longest, const int* __restrict__ aggregates

// Weak entries stay in the row's own aggregate.
__device__ unsigned reached(unsigned k, unsigned home, const int* indices, REACH) {
    const unsigned theirs = aggregates[indices[k]];
    return !connections || connections[k] ? theirs : home;
}

ROW_KERNEL(list_reached, PATTERN, REACH, const int* __restrict__ p_indptr, int* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const unsigned home = aggregates[row.i];
        const int first = p_indptr ? p_indptr[row.i] : 0;
        int count = 0;
        merge_terms<false>(
            row, indptr, longest, home,
            [&](unsigned k) { return Term{reached(k, home, indices, connections, longest, aggregates), T(0)}; },
            [&](unsigned aggregate, T) {
                if (p_indptr && row.leads()) out[first + count] = aggregate;
                ++count;
            });
        if (!p_indptr && row.leads()) out[row.i] = count;
    }
}

ROW_KERNEL(smooth, PATTERN, const T* __restrict__ values, REACH, const T* __restrict__ mode,
           const T* __restrict__ basis, const T* __restrict__ weights, double damping,
           const int* __restrict__ p_indptr, int* __restrict__ p_indices, T* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const unsigned home = aggregates[row.i];
        const T own = basis[row.i], share = quotient(own, mode[row.i]);
        const T factor = Real(-damping) * weights[row.i];
        int at = p_indptr[row.i];
        merge_terms<true>(
            row, indptr, longest, home,
            [&](unsigned k) {
                const bool is_strong = connections[k];
                const T theirs = (is_strong ? basis : mode)[indices[k]];
                return Term{reached(k, home, indices, connections, longest, aggregates),
                            factor * values[k] * (is_strong ? theirs : share * theirs)};
            },
            [&](unsigned aggregate, T sum) {
                if (row.leads()) p_indices[at] = aggregate, out[at] = aggregate == home ? own + sum : sum;
                ++at;
            });
    }
}

// The rows are those of P, and a lane takes one number of a block at a time.
ROW_KERNEL(smooth_blocks, const int* __restrict__ p_indptr, const int* __restrict__ p_indices,
           const T* __restrict__ products, const int* __restrict__ indptr, Index longest,
           const int* __restrict__ aggregates, Index size, Index width, const T* __restrict__ basis,
           const T* __restrict__ weights, double damping, T* __restrict__ out) {
    const int height = size, columns = width, area = size * width;
    const Index rows = (n >> lane_bits) * size;
    FOR_EACH_ROW(row) {
        const Index first = p_indptr[row.i];
        const int length = row.live ? (p_indptr[row.i + 1] - first) * area : 0, home = aggregates[row.i];
        const int terms = indptr[row.i + 1] - indptr[row.i] <= longest ? height : 0;
        for (int at = row.lane; at < length; at += row.lanes) {
            const int within = at % area, r = within / columns, c = within % columns;
            const T* product = products + first * area + at - within + c;
            T sum = T(0);
            in_batches(0, terms, 1, [&](unsigned m) { return weights[m * rows + row.i * size + r] * product[m * columns]; },
                       [&](unsigned, T term) { sum += term; });
            const T own = p_indices[first + at / area] == home ? basis[Index(row.i) * area + within] : T(0);
            out[first * area + at] = own - Real(damping) * sum;
        }
    }
}
