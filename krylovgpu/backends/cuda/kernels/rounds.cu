// The rounds of an election across ranks. The rules stand in the twin, `rounds.py`.

#include "connections.cuh"
#include "rows.cuh"

constexpr unsigned ROOT = ~0u;

#define GRAPH \
    const int* __restrict__ indptr, const int* __restrict__ indices, const Connection* __restrict__ connections

ROW_KERNEL(nominate, Index first, unsigned* __restrict__ keys) {
    FOR_EACH_ROW(row) {
        if (row.leads() && keys[row.i] != OUT) keys[row.i] = priority(first + row.i);
    }
}

// Among a node's own key and those of its mutual connections. The whole warp must call.
__device__ unsigned greatest(const Row& row, bool is_wanted, GRAPH, const unsigned* __restrict__ keys) {
    unsigned most = keys[row.i];
    if (is_wanted)
        row.for_entries(
            indptr, [&](unsigned k) { return connections[k] >= MUTUAL ? keys[indices[k]] : OUT; },
            [&](unsigned, unsigned key) { most = max(most, key); });
    return row.greatest(most);
}

__device__ bool is_open(unsigned key) { return key != OUT && key != ROOT; }

ROW_KERNEL(look_around, GRAPH, const unsigned* __restrict__ keys, unsigned* nearby) {
    FOR_EACH_ROW(row) {
        const bool is_wanted = row.live && is_open(nearby[row.i]);
        const unsigned most = greatest(row, is_wanted, indptr, indices, connections, keys);
        if (is_wanted && row.leads()) nearby[row.i] = most;
    }
}

ROW_KERNEL(decide, GRAPH, const unsigned* __restrict__ nearby, unsigned* keys, int* undecided) {
    FOR_EACH_ROW(row) {
        const unsigned key = row.live ? keys[row.i] : OUT;
        const unsigned most = greatest(row, is_open(key), indptr, indices, connections, nearby);
        if (!(is_open(key) && row.leads())) continue;
        if (most == key || most == ROOT) keys[row.i] = most == ROOT ? OUT : ROOT;
        else *undecided = 1;
    }
}

ROW_KERNEL(join, GRAPH, Index least_connection, Index own, Index below, const Index* __restrict__ roots,
           Index* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const Index mine = roots[row.i];
        Index best = 0;  // a merit, and below it the complement of a column
        if (mine < 0)
            row.for_entries(
                indptr,
                [&](unsigned k) {
                    const unsigned j = indices[k];
                    const Index merit = 2 * connections[k] + (j >= own && j < own + below);
                    return connections[k] >= least_connection && roots[j] >= 0 ? merit << 32 | ~j : 0;
                },
                [&](unsigned, Index offer) { best = max(best, offer); });
        best = row.greatest(best);
        if (row.leads()) out[row.i] = best ? roots[~unsigned(best)] : mine;
    }
}
