// Strength of connection, and aggregates. The rules stand in the twin, `aggregation.py`.

#include "rows.cuh"

using Connection = unsigned char;
constexpr unsigned ROOT = 0xffffffffu, OUT = 0, MUTUAL = 128;

__device__ double strength(T coupling) { return fmax(0.0, -double(real_part(coupling))); }

ROW_KERNEL(find_strongest, PATTERN, const T* __restrict__ couplings, double least_share,
           double* __restrict__ strongest) {
    FOR_EACH_ROW(row) {
        double most = 0, sum = 0, own = 0;
        FOR_ENTRIES(k, row, indptr) {
            const T coupling = couplings[k];
            const bool is_own = indices[k] == row.i;
            own += is_own ? fabs(double(real_part(coupling))) : 0;
            sum -= is_own ? 0 : real_part(coupling);
            most = fmax(most, is_own ? 0 : strength(coupling));
        }
        most = row.greatest(most), sum = row.sum(sum), own = row.sum(own);
        if (row.leads()) strongest[row.i] = own > 0 && sum >= least_share * own ? most : 0;
    }
}

__device__ unsigned priority(unsigned node) {
    for (int round = 0; round < 2; ++round) {
        node = (node + 1) * 0x2c1b3c6du & 0x7fffffffu;
        node ^= node >> 15;
    }
    return node + 1;
}

ROW_KERNEL(grade_connections, PATTERN, const T* __restrict__ couplings,
           const double* __restrict__ strongest, double threshold,
           Connection* __restrict__ connections, unsigned* __restrict__ keys) {
    FOR_EACH_ROW(row) {
        const double mine = strongest[row.i], to_grade = quotient(126.0, mine);
        unsigned best = 0;
        FOR_ENTRIES(k, row, indptr) {
            const double size = strength(couplings[k]), theirs = strongest[indices[k]];
            unsigned connection = 0;
            if (indices[k] != row.i && mine > 0 && size > 0 && size >= threshold * mine) {
                connection = 1 + min(126u, unsigned(size * to_grade + 0.5));
                connection += theirs > 0 && size >= threshold * theirs ? MUTUAL : 0;
            }
            connections[k] = connection;
            best = max(best, connection);
        }
        best = row.greatest(best);
        if (row.leads()) keys[row.i] = best >= MUTUAL ? priority(row.i) : OUT;
    }
}

__device__ bool is_open(unsigned key) { return key != ROOT && key != OUT; }

__device__ unsigned greatest_around(const Row& row, bool wanted, PATTERN,
                                    const Connection* __restrict__ connections, const unsigned* keys) {
    unsigned best = wanted ? keys[row.i] : OUT;
    FOR_ENTRIES_IF(wanted, k, row, indptr)
        best = max(best, connections[k] >= MUTUAL ? keys[indices[k]] : OUT);
    return row.greatest(best);
}

ROW_KERNEL(spread_keys, PATTERN, const Connection* __restrict__ connections,
           const unsigned* __restrict__ keys, unsigned* __restrict__ nearby) {
    FOR_EACH_ROW(row) {
        const bool wanted = row.live && is_open(nearby[row.i]);
        if (!__any_sync(ALL_LANES, wanted)) continue;
        const unsigned best = greatest_around(row, wanted, indptr, indices, connections, keys);
        __syncwarp();
        if (wanted && row.leads()) nearby[row.i] = best;
    }
}

ROW_KERNEL(elect_roots, PATTERN, const Connection* __restrict__ connections,
           const unsigned* __restrict__ nearby, Index this_round, unsigned* __restrict__ keys,
           int* last_open_round) {
    bool any_open = false;
    FOR_EACH_ROW(row) {
        const unsigned key = keys[row.i];
        const bool wanted = row.live && is_open(key);
        if (!__any_sync(ALL_LANES, wanted)) continue;
        const unsigned best = greatest_around(row, wanted, indptr, indices, connections, nearby);
        __syncwarp();
        if (!wanted || !row.leads()) continue;
        if (best == key) keys[row.i] = ROOT;
        else if (best == ROOT) keys[row.i] = OUT;
        else any_open = true;
    }
    if (__syncthreads_or(any_open) && threadIdx.x == 0) *last_open_round = this_round;
}

ROW_KERNEL(seed_owners, const unsigned* __restrict__ keys, int* __restrict__ owners) {
    FOR_EACH_ROW(row) if (row.leads()) owners[row.i] = keys[row.i] == ROOT ? row.i : -1;
}

ROW_KERNEL(join_neighbours, PATTERN, const Connection* __restrict__ connections,
           Index least_connection, const int* __restrict__ owners, int* __restrict__ out) {
    FOR_EACH_ROW(row) {
        const int owner = owners[row.i];
        unsigned long long best = 0;  // the connection, then the earliest position
        FOR_ENTRIES_IF(owner < 0, k, row, indptr)
            if (connections[k] >= least_connection && owners[indices[k]] >= 0)
                best = max(best, (unsigned long long)connections[k] << 32 | ~k);
        best = row.greatest(best);
        if (row.leads()) out[row.i] = best ? owners[indices[~unsigned(best)]] : owner;
    }
}

ROW_KERNEL(mark_roots, const double* __restrict__ strongest, int* __restrict__ owners,
           int* __restrict__ is_root) {
    FOR_EACH_ROW(row) {
        if (!row.leads()) continue;
        if (owners[row.i] < 0 && strongest[row.i] > 0) owners[row.i] = row.i;
        is_root[row.i] = owners[row.i] == row.i;
    }
}

ROW_KERNEL(number_rows, const int* __restrict__ owners, const int* __restrict__ roots_before,
           Index count, Index block, int* __restrict__ aggregates) {
    FOR_EACH_ROW(row) {
        const int number = owners[row.i] < 0 ? int(count) : roots_before[owners[row.i]];
        for (int k = row.lane; row.live && k < block; k += row.lanes)
            aggregates[row.i * block + k] = number;
    }
}
