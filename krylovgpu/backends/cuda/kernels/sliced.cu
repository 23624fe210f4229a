// Sliced storage: a warp owns 32 rows and a thread owns one. A slice holds the first entries of
// its rows side by side, then the second ones, and so on. A row that has run out takes no place,
// so there is no padding. Columns are stored as offsets from the row, in the type OFFSET.

using Offset = OFFSET;
constexpr int BATCH = 4;  // entries of a row whose loads are in flight together

// Walks along one row. The whole warp must call.
struct RowWalk {
    unsigned next;
    int length;

    __device__ RowWalk(Index n, Index row, const int* starts, const unsigned char* lengths)
        : next(starts[row / 32]), length(row < n ? lengths[row] : 0) {}

    __device__ bool any_row_has(int k) const { return __any_sync(ALL_LANES, k < length); }

    // The place of entry k, if the row has one; k must count up from 0.
    __device__ unsigned place(int k) {
        const unsigned present = __ballot_sync(ALL_LANES, k < length);
        const unsigned mine = next + __popc(present & ((1u << lane_id()) - 1));
        next += __popc(present);
        return mine;
    }
};

template <class Move>
__device__ void for_each_entry(Index n, const int* starts, const unsigned char* lengths,
                               const int* indptr, Move move) {
    FOR_EACH_IN_STEP(row) {
        RowWalk walk(n, row, starts, lengths);
        for (int k = 0; walk.any_row_has(k); ++k) {
            const unsigned place = walk.place(k);
            if (k < walk.length) move(int(row), indptr[row] + k, place);
        }
    }
}

KERNEL(from_csr, const int* starts, const unsigned char* lengths, Offset* offsets, T* values,
       const int* indptr, const int* indices, const T* csr_values) {
    for_each_entry(n, starts, lengths, indptr, [=](int row, int entry, unsigned place) {
        offsets[place] = indices[entry] - row;
        values[place] = csr_values[entry];
    });
}

KERNEL(to_csr, const int* starts, const unsigned char* lengths, const Offset* offsets,
       const T* values, const int* indptr, int* indices, T* csr_values) {
    for_each_entry(n, starts, lengths, indptr, [=](int row, int entry, unsigned place) {
        indices[entry] = row + offsets[place];
        csr_values[entry] = values[place];
    });
}

// y = A x and, if w is given, sums = (wᴴy, yᴴy)
KERNEL(multiply, const int* __restrict__ starts, const unsigned char* __restrict__ lengths,
       const Offset* __restrict__ offsets, const T* __restrict__ values,
       const VECTOR* __restrict__ x, VECTOR* __restrict__ y, const VECTOR* __restrict__ w,
       Wide* sums) {
    Wide mine[2] = {};
    FOR_EACH_IN_STEP(row) {
        RowWalk walk(n, row, starts, lengths);
        const VECTOR partner = w && row < n ? w[row] : VECTOR(0);
        VECTOR sum = VECTOR(0);
        for (int k = 0; walk.any_row_has(k); k += BATCH) {
            int offset[BATCH];
            T value[BATCH];
#pragma unroll
            for (int b = 0; b < BATCH; ++b) {
                const unsigned place = walk.place(k + b);
                offset[b] = k + b < walk.length ? load_once(offsets + place) : 0;
                value[b] = k + b < walk.length ? load_once(values + place) : T(0);
            }
            VECTOR input[BATCH];
#pragma unroll
            for (int b = 0; b < BATCH; ++b)
                input[b] = k + b < walk.length ? x[int(row) + offset[b]] : VECTOR(0);
#pragma unroll
            for (int b = 0; b < BATCH; ++b) sum += VECTOR(value[b]) * input[b];
        }
        if (row < n) y[row] = sum;
        mine[0] += wide_product(partner, sum);
        mine[1] += abs2(sum);
    }
    if (w) grid_sum(scratch, mine, sums);
}
