// Aggregates, in one cooperative launch. The rules stand in the twin, `election.py`, which takes the
// nodes one by one, by falling key. Here they run for election together, with the same result.

#include "grid.cuh"
#include "rows.cuh"

using Connection = unsigned char;
using Claim = unsigned long long;  // a round, then a key
constexpr unsigned OUT = 0, MUTUAL = 128;

// Calls visit(row) for the nodes of this block's share that `select` accepts. They are listed
// first, so that no lanes idle on the others. The whole block must call.
template <class Select, class Visit>
__device__ __forceinline__ void for_selected(int* list, Index nodes, int lane_bits, Select select, Visit visit) {
    __shared__ int listed;
    const Index end = Grid::end_of(nodes);
    for (Index first = Grid::first_of(nodes); first < end; first += 8 * THREADS) {
        __syncthreads();
        if (threadIdx.x == 0) listed = 0;
        __syncthreads();
        bool chosen[8];
#pragma unroll
        for (int b = 0; b < 8; ++b) {
            const Index i = first + b * THREADS + threadIdx.x;
            chosen[b] = i < end && select(i);
        }
#pragma unroll
        for (int b = 0; b < 8; ++b)
            if (chosen[b]) list[atomicAdd(&listed, 1)] = first + b * THREADS + threadIdx.x;
        __syncthreads();
        const int items = listed << lane_bits;
        for (int item = threadIdx.x; item - lane_id() < items; item += THREADS) {
            Row row(item, items, lane_bits);
            row.i = list[row.i];
            visit(row);
        }
    }
}

template <class Neighbour, class Act>
__device__ __forceinline__ void for_neighbourhood(const Row& row, const int* indptr, Neighbour neighbour, Act act) {
    if (row.lane == 0) act(row.i);
    row.for_entries(indptr, [&](unsigned k) { return neighbour(row, k); },
                    [&](unsigned, int j) { if (j != row.i) act(j); });
}

// In each of the first `stages` rounds twice as many nodes are admitted, the highest keys first.
// Most of the late ones then find a root nearby, and drop out at their first look.
KERNEL(aggregate, Index nodes, Index lane_bits, Index stages, PATTERN,
       const Connection* __restrict__ connections, const double* __restrict__ strongest,
       unsigned* keys, Claim* claims, int* spare, int* aggregates, Index* report) {
    __shared__ int list[8 * THREADS];
    Grid grid{scratch};
    int* owners = aggregates;
    Claim* last_claim = claims + nodes;
    for (Index i = thread_id(); i < nodes; i += thread_count()) owners[i] = -1, claims[i] = 0;
    if (thread_id() == 0) *last_claim = 0;
    grid.sync();

    for (Claim round = 1;; ++round) {
        const unsigned least = round <= stages ? (1u << 31) - (1u << (30 - stages + round)) : 1;
        const auto is_running = [&](Index i) { return (keys[i] >= least) & (owners[i] < 0); };
        // The row's own node stands in for the neighbours that do not count.
        const auto neighbour = [&](const Row& row, unsigned k) {
            const int j = indices[k];
            return connections[k] >= MUTUAL ? j : row.i;
        };

        bool has_claimed = false;
        for_selected(list, nodes, lane_bits, is_running, [&](const Row& row) {
            const Claim mine = round << 32 | keys[row.i];
            int owner = -1;
            row.for_entries(indptr, [&](unsigned k) { return owners[neighbour(row, k)]; },
                            [&](unsigned, int theirs) { owner = max(owner, theirs); });
            const bool is_free = row.greatest(owner) < 0;
            if (row.live && is_free) {
                for_neighbourhood(row, indptr, neighbour, [&](int j) { atomicMax(claims + j, mine); });
                has_claimed = true;
            } else if (row.leads()) {
                keys[row.i] = OUT;
            }
        });
        if (__syncthreads_or(has_claimed) && threadIdx.x == 0) *last_claim = round;
        grid.sync();
        if (round > stages && *last_claim < round) break;

        for_selected(list, nodes, lane_bits, is_running, [&](const Row& row) {
            const Claim mine = round << 32 | keys[row.i];
            int has_lost = claims[row.i] != mine;
            row.for_entries(indptr, [&](unsigned k) { return claims[neighbour(row, k)]; },
                            [&](unsigned, Claim held) { has_lost |= held != mine; });
            if (!row.greatest(has_lost) && row.live) for_neighbourhood(row, indptr, neighbour, [&](int j) { owners[j] = row.i; });
        });
        grid.sync();
    }

    for (int turn = 0; turn < 3; ++turn) {
        const unsigned least_connection = turn ? 1 : MUTUAL;
        const auto needs_owner = [&](Index i) { return (spare[i] = owners[i]) < 0 && strongest[i] > 0; };
        for_selected(list, nodes, lane_bits, needs_owner, [&](const Row& row) {
            unsigned long long best = 0;  // the connection, then the earliest position
            row.for_entries(
                indptr, [&](unsigned k) { return unsigned(connections[k]) * (owners[indices[k]] >= 0); },
                [&](unsigned k, unsigned connection) {
                    if (connection >= least_connection) best = max(best, Claim(connection) << 32 | ~k);
                });
            best = row.greatest(best);
            if (row.leads() && best) spare[row.i] = owners[indices[~unsigned(best)]];
        });
        grid.sync();
        int* const joined = spare;
        spare = owners, owners = joined;
    }

    // After three turns, `owners` no longer lies in `aggregates`.
    const auto owner_of = [&](Index i) { return owners[i] < 0 && strongest[i] > 0 ? int(i) : owners[i]; };
    const int count = grid.prefix_sum(nodes, [&](Index i) { return int(owner_of(i) == i); },
                                      [&](Index i, int before) { keys[i] = before; });
    grid.sync();
    for (Index i = thread_id(); i < nodes; i += thread_count())
        aggregates[i] = owner_of(i) < 0 ? -1 : int(keys[owner_of(i)]);
    if (thread_id() == 0) *report = count;
}
