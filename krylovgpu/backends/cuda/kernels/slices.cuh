// Sliced storage: a warp owns 32 rows and a thread owns one. A slice holds the first entries of
// its rows side by side, then the second ones, and so on. A row that has run out takes no place,
// so there is no padding.

// Walks along one row. The whole warp must call.
struct RowWalk {
    unsigned next;
    int length;

    __device__ bool any_row_has(int k) const { return __any_sync(ALL_LANES, k < length); }

    // The place of entry k, if the row has one; k must count up from 0.
    __device__ unsigned place(int k) {
        const unsigned present = __ballot_sync(ALL_LANES, k < length);
        const unsigned mine = next + __popc(present & ((1u << lane_id()) - 1));
        next += __popc(present);
        return mine;
    }
};
