// Calls put(k, rank) for each of a row's `length` distinct keys. That takes the square of the
// length, but no memory and no exchange between lanes.
template <class Key, class Put>
__device__ __forceinline__ void rank_keys(const Row& row, int length, Key key, Put put) {
    constexpr int AT_ONCE = 4;
    for (int k = row.lane; k < length; k += AT_ONCE * row.lanes) {
        int mine[AT_ONCE], ranks[AT_ONCE] = {};
#pragma unroll
        for (int b = 0; b < AT_ONCE; ++b) mine[b] = key(min(k + b * row.lanes, length - 1));
#pragma unroll 8
        for (int other = 0; other < length; ++other) {
            const int theirs = key(other);
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b) ranks[b] += theirs < mine[b];
        }
#pragma unroll
        for (int b = 0; b < AT_ONCE; ++b)
            if (k + b * row.lanes < length) put(k + b * row.lanes, ranks[b]);
    }
}

// As FOR_EACH_ROW, for a kernel whose phases have different rows.
#define FOR_ROWS(row, rows, lane_bits) \
    for (Index item = thread_id(); item - lane_id() < (rows) << (lane_bits); item += thread_count()) \
        if (const Row row(item, (rows) << (lane_bits), lane_bits); true)
