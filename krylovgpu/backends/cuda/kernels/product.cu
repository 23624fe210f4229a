// The product of two sparse matrices in one pass. Rows take room in the output as they finish, so
// they lie in any order, and so do their entries; no sum depends on either. Unless WITH_VALUES, it is
// the pattern alone, and a right row may then hold a column more than once.

#include "grid.cuh"
#include "rows.cuh"
#include "ranking.cuh"
#include "search.cuh"

struct Rows {
    int *starts, *ends, *indices;
    T* values;
};

// `used` counts on beyond the output's capacity, and so tells what a second attempt needs.
struct Tally {
    Scratch blocks;
    unsigned long long used;
    int listed, longest;
};

struct Term {
    int column;
    T value;
};

constexpr int SLOTS = 8 * THREADS, EMPTY = -1;

// A group's hash table, in buckets of four keys that fill from the front. One load then settles
// nearly every search, where probing would keep a whole warp waiting for its unluckiest lane. Its
// lanes never add to one column at once, so only the keys need atomics.
struct Table {
    int* keys;
    T* sums;
    int bits;
    int claimed = 0;  // by this lane

    __device__ int home(int column) const { return column * 0x9e3779b1u >> (32 - bits) & ~3; }

    // One attempt, with no branch. Returns −1 if it is done, else the slot that another key holds.
    __device__ __forceinline__ int attempt(bool wanted, int bucket, int column, T term) {
        const int4 held = *reinterpret_cast<const int4*>(keys + bucket);
        int slot = bucket + 3, key = held.w;
        if (held.z == column || held.z == EMPTY) slot = bucket + 2, key = held.z;
        if (held.y == column || held.y == EMPTY) slot = bucket + 1, key = held.y;
        if (held.x == column || held.x == EMPTY) slot = bucket, key = held.x;
        if (wanted & (key == EMPTY)) key = atomicCAS(keys + slot, EMPTY, column);
        claimed += wanted & (key == EMPTY);
        const bool is_mine = wanted & ((key == EMPTY) | (key == column));
        if (WITH_VALUES && is_mine) sums[slot] += term;
        return is_mine | !wanted ? -1 : slot;
    }

    // Goes on from a slot that was taken. False if the table is full.
    __device__ bool insist(int taken, int column, T term) {
        for (int left = 1 << bits; taken >= 0 && left > 0; --left)
            taken = attempt(true, (taken + 1) & ((1 << bits) - 4), column, term);
        return taken < 0;
    }
};

// A group takes the entries of a left row in turn, and its lanes share out the right row that each
// selects. Rows that overflow their table, or would keep the group for long, are listed.
ROW_KERNEL(narrow_rows, Index table_bits, Index rows, Rows left, Rows right, Rows out, Index capacity,
           int* __restrict__ listed, Tally* tally) {
    constexpr int AT_ONCE = 4, MOST_ROUNDS = 512;
    __shared__ int4 all_keys[SLOTS / 4];
    __shared__ T all_sums[SLOTS];
    const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1), room = 1 << table_bits;
    const int groups = THREADS >> lane_bits, group = threadIdx.x >> lane_bits;
    Table table = {reinterpret_cast<int*>(all_keys) + group * room, all_sums + group * room, int(table_bits)};
    const unsigned my_group = (ALL_LANES >> (32 - lanes)) << (lane_id() - lane);
    const auto term_at = [&](unsigned at) {
        return Term{__ldg(right.indices + at), WITH_VALUES ? right.values[at] : T(0)};
    };
    int longest = 0;
    for (int slot = lane; slot < room; slot += lanes) table.keys[slot] = EMPTY, table.sums[slot] = T(0);
    __syncwarp();

    for (Index row = Index(blockIdx.x) * groups + group; __any_sync(ALL_LANES, row < rows);
         row += Index(gridDim.x) * groups) {
        const unsigned first = row < rows ? left.starts[row] : 0;
        unsigned end = row < rows ? left.ends[row] : 0;
        bool fits = end - first <= MOST_ROUNDS;
        int rounds = end - first;  // one for each left entry, and more for long right rows
        table.claimed = 0;
        for (unsigned base = first;; base += lanes) {
            if (__ballot_sync(ALL_LANES, !fits) & my_group) fits = false, end = 0;
            if (!__any_sync(ALL_LANES, base < end)) break;
            const bool has = base + lane < end;
            const int middle = has ? __ldg(left.indices + base + lane) : 0;
            const T my_factor = has && WITH_VALUES ? left.values[base + lane] : T(0);
            const int my_from = has ? __ldg(right.starts + middle) : 0, my_to = has ? __ldg(right.ends + middle) : 0;
            if (__any_sync(ALL_LANES, my_to - my_from > 2 * lanes)) {
                rounds += warp_sum(min(max(my_to - my_from - lanes - 1, 0) >> lane_bits, MOST_ROUNDS), lanes);
                fits &= rounds <= MOST_ROUNDS;
            }
            for (int turn = 0; turn < lanes && __any_sync(ALL_LANES, base + turn < end); turn += AT_ONCE) {
                unsigned at[AT_ONCE], to[AT_ONCE];
                Term terms[AT_ONCE];
#pragma unroll
                for (int b = 0; b < AT_ONCE; ++b) {
                    at[b] = __shfl_sync(ALL_LANES, my_from, turn + b, lanes) + lane;
                    to[b] = __shfl_sync(ALL_LANES, my_to, turn + b, lanes);
                    terms[b] = term_at(at[b] < to[b] ? at[b] : 0);
                }
#pragma unroll
                for (int b = 0; b < AT_ONCE; ++b) {
                    const T factor = from_lane(my_factor, turn + b, lanes);
                    Term term = terms[b];
                    int taken = table.attempt(fits & (at[b] < to[b]), table.home(term.column), term.column, factor * term.value);
                    if ((taken >= 0) | (at[b] + lanes < to[b]))
                        while ((fits &= table.insist(taken, term.column, factor * term.value)) && (at[b] += lanes) < to[b]) {
                            term = term_at(at[b]);
                            taken = table.home(term.column) + room - 1;  // the slot before its home
                        }
                    __syncwarp();
                }
            }
        }

        const int count = warp_sum(fits ? table.claimed : 0, lanes);
        int so_far = count;
        for (int shift = lanes; shift < 32; shift *= 2) {
            const int earlier = __shfl_up_sync(ALL_LANES, so_far, shift);
            if (lane_id() >= shift) so_far += earlier;
        }
        Index start = lane_id() == 31 ? atomicAdd(&tally->used, (unsigned long long)so_far) : 0;
        start = __shfl_sync(ALL_LANES, start, 31) + so_far - count;
        const bool is_written = fits && start + count <= capacity;
        longest = max(longest, count);
        if (lane == 0 && row < rows) {
            if (is_written) out.starts[row] = start, out.ends[row] = start + count;
            if (!fits) listed[atomicAdd(&tally->listed, 1)] = row;
        }
        for (int slot = lane; slot < room; slot += lanes) {
            const int column = table.keys[slot];
            const unsigned held = __ballot_sync(ALL_LANES, column != EMPTY) & my_group;
            const Index at = start + __popc(held & ((1u << lane_id()) - 1));
            if (is_written && column != EMPTY) {
                out.indices[at] = column;
                if (WITH_VALUES) out.values[at] = table.sums[slot];
            }
            if (column != EMPTY) table.keys[slot] = EMPTY, table.sums[slot] = T(0);
            start += __popc(held);
        }
        __syncwarp();
    }
    longest = warp_max(longest);
    if (lane_id() == 0) atomicMax(&tally->longest, longest);
}

// A whole block works on one row, with a few lanes for each of its left entries.
struct WideRow {
    static constexpr int LANES = 8, MOST_WORDS = 15;
    const Rows &left, &right;
    unsigned first, end, width;
    unsigned* bits;         // a bitmap of MOST_WORDS for each thread
    unsigned short* ranks;  // for each of its words, the marks in those before

    // Calls visit(k, from, to), where this lane has every LANES-th entry of a right row.
    template <class Visit> __device__ void for_right_rows(Visit visit) const {
        for (unsigned k = first + threadIdx.x / LANES; k - lane_id() / LANES < end; k += THREADS / LANES) {
            const int middle = k < end ? left.indices[k] : 0;
            visit(min(k, end - 1), k < end ? right.starts[middle] + threadIdx.x % LANES : 0u,
                  k < end ? unsigned(right.ends[middle]) : 0u);
        }
    }

    // Marks the columns in a bitmap, one window of them after another, and counts them. Given a
    // place, it writes them there in order; `is_marked` says that the only window is there already.
    __device__ int columns(int* out = nullptr, bool is_marked = false) const {
        __shared__ unsigned next_window;
        const int words = min(unsigned(MOST_WORDS), width / (32 * THREADS) + 1);
        unsigned* mine = bits + words * threadIdx.x;
        int count = 0;
        for (unsigned window = 0; window < width;) {
            if (!is_marked) {
                for (int w = 0; w < words; ++w) mine[w] = 0;
                if (threadIdx.x == 0) next_window = width;
                __syncthreads();
                unsigned beyond = width;
                for_right_rows([&](unsigned, unsigned from, unsigned to) {
                    in_batches(from, to, LANES, [&](unsigned at) { return unsigned(right.indices[at]); },
                               [&](unsigned, unsigned column) {
                                   const unsigned bit = column - window;
                                   if (column < window) return;
                                   if (bit / 32 < words * THREADS) atomicOr(bits + bit / 32, 1u << bit % 32);
                                   else beyond = min(beyond, column);
                               });
                });
                if (beyond < width) atomicMin(&next_window, beyond);
                __syncthreads();
            }
            int marked = 0, total;
            for (int w = 0; w < words; ++w) marked += __popc(mine[w]);
            int position = count + sum_before(marked, total);
            for (int w = 0; out && w < words; ++w) {
                ranks[words * threadIdx.x + w] = position;
                for (unsigned rest = mine[w]; rest; rest &= rest - 1)
                    out[position++] = window + 32 * (words * threadIdx.x + w) + __ffs(rest) - 1;
            }
            count += total;
            window = next_window;
            __syncthreads();
        }
        return count;
    }

    __device__ bool has_one_window() const { return width < MOST_WORDS * 32 * THREADS; }

    // Sums are formed in 64-bit fixed point, in which their order does not matter. Its unit is
    // 2⁻⁶¹ of a bound on the row's entries, so it is finer than double precision's.
    __device__ void add_up(const int* columns, int count, T* out) const {
        constexpr int PARTS = sizeof(T) / sizeof(double);
        auto* sums = reinterpret_cast<unsigned long long*>(out);
        for (int k = threadIdx.x; k < count * PARTS; k += THREADS) sums[k] = 0;
        const bool is_ranked = has_one_window() && count <= 0xffff;
        Wide bound[1] = {};
        for_right_rows([&](unsigned k, unsigned from, unsigned to) {
            double most = 0;
            in_batches(from, to, LANES, [&](unsigned at) { return abs1(right.values[at]); },
                       [&](unsigned, double size) { most = fmax(most, size); });
            most = warp_max(most, LANES);
            if (threadIdx.x % LANES == 0) bound[0] += Wide(most * abs1(left.values[k]));
        });
        block_sum(bound);
        const double size = real_part(bound[0]);
        const double scale = ldexp(1.0, 60 - max(ilogb(size), -900)), unit = 1 / scale + 0 * size;
        for_right_rows([&](unsigned k, unsigned from, unsigned to) {
            const T factor = left.values[k];
            in_batches(from, to, LANES, [&](unsigned at) { return Term{right.indices[at], factor * right.values[at]}; },
                       [&](unsigned, Term term) {
                           const unsigned word = term.column >> 5, below = (1u << (term.column & 31)) - 1;
                           const Index at = is_ranked ? ranks[word] + __popc(bits[word] & below)
                                                      : lower_bound(columns, 0, count, term.column);
                           for (int part = 0; part < PARTS; ++part) {
                               const double scaled = scale * reinterpret_cast<const double*>(&term.value)[part];
                               atomicAdd(sums + at * PARTS + part, (unsigned long long)llrint(scaled));
                           }
                       });
        });
        __threadfence();
        __syncthreads();
        for (int k = threadIdx.x; k < count * PARTS; k += THREADS)
            reinterpret_cast<double*>(out)[k] = unit * double(Index(__ldcg(sums + k)));
    }
};

// The lengths of some rows, one from each of `samples` even shares.
KERNEL(sample_rows, Index samples, Index rows, Rows left, Rows right, Index width, Index* report) {
    __shared__ unsigned bits[WideRow::MOST_WORDS * THREADS];
    for (Index sample = blockIdx.x; sample < samples; sample += gridDim.x) {
        const Index row = rows * sample / samples + (sample * 0x9e3779b1u >> 12) % (rows / samples);
        const int count = WideRow{left, right, unsigned(left.starts[row]), unsigned(left.ends[row]), unsigned(width), bits}.columns();
        if (threadIdx.x == 0) report[sample] = count;
    }
}

// The listed rows or, with no list, all. Their entries come out in order. It reports on the tally.
KERNEL(wide_rows, Index rows, Rows left, Rows right, Index width, Rows out, Index capacity,
       const int* __restrict__ listed, Tally* tally, Index* report) {
    __shared__ unsigned bits[WideRow::MOST_WORDS * THREADS];
    __shared__ unsigned short ranks[WideRow::MOST_WORDS * THREADS];
    __shared__ Index start;
    for (Index item = blockIdx.x; item < (listed ? tally->listed : rows); item += gridDim.x) {
        const int i = listed ? listed[item] : item;
        const WideRow row{left, right, unsigned(left.starts[i]), unsigned(left.ends[i]), unsigned(width), bits, ranks};
        const int count = row.columns();
        if (threadIdx.x == 0) {
            start = atomicAdd(&tally->used, (unsigned long long)count);
            atomicMax(&tally->longest, count);
            out.starts[i] = start, out.ends[i] = start + count;
        }
        __syncthreads();
        const Index mine = start;
        if (mine + count <= capacity) {
            row.columns(out.indices + mine, row.has_one_window());
            if (WITH_VALUES) row.add_up(out.indices + mine, count, out.values + mine);
        }
        __syncthreads();
    }
    if (is_last_block(&tally->blocks) && threadIdx.x == 0)
        report[0] = __ldcg(&tally->used), report[1] = __ldcg(&tally->longest);
}

// Into CSR. Rows of more than `longest` entries are in order already. A cooperative launch.
KERNEL(sort_rows, Index rows, Index lane_bits, Index longest, Rows loose, int* indptr,
       int* __restrict__ indices, T* __restrict__ values) {
    Grid grid{scratch};
    const int nnz = grid.prefix_sum(rows, [&](Index i) { return loose.ends[i] - loose.starts[i]; },
                                    [&](Index i, int before) { indptr[i] = before; });
    if (thread_id() == 0) indptr[rows] = nnz;
    grid.sync();
    FOR_ROWS(row, rows, lane_bits) {
        const int from = loose.starts[row.i], length = row.live ? loose.ends[row.i] - from : 0, to = indptr[row.i];
        const auto put = [&](int k, int rank) {
            indices[to + rank] = loose.indices[from + k];
            if (WITH_VALUES) values[to + rank] = loose.values[from + k];
        };
        if (length <= longest) rank_keys(row, length, [&](int k) { return __ldg(loose.indices + from + k); }, put);
        else for (int k = row.lane; k < length; k += row.lanes) put(k, k);
    }
}
