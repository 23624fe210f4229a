// A diagonal of a slice is an offset from the row, and a mask of the rows that have an entry there.
// On a grid, a slice has about as many diagonals as a row has entries.
struct alignas(8) Diagonal {
    int offset;
    unsigned rows;
};

// Calls found(k, diagonal) for the first `most` diagonals of a slice, from left to right, and
// returns their number. The whole warp must call, each lane with a row of its own.
template <class Found>
__device__ int merge_rows(Index n, Index row, const int* indptr, const int* indices, int most,
                          Found found) {
    constexpr int NONE = 0x7fffffff;
    int at = indptr[min(row, n)];
    const int end = indptr[min(row + 1, n)];
    for (int k = 0; k < most; ++k) {
        const int mine = at < end ? indices[at] - int(row) : NONE, least = -warp_max(-mine);
        if (least == NONE) return k;
        found(k, Diagonal{least, __ballot_sync(ALL_LANES, mine == least)});
        at += mine == least;
    }
    return most;
}

__device__ inline int count_diagonals(Index n, Index row, const int* indptr, const int* indices,
                                      int most) {
    return merge_rows(n, row, indptr, indices, most, [](int, Diagonal) {});
}
