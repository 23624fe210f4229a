// The product with a matrix of ROWS × COLUMNS blocks. A group of lanes shares a row of blocks, and a
// lane takes one column of a block at a time, so it loads one entry of x for ROWS of the matrix.

#include "relaxation.cuh"

constexpr int ROWS = BSR_ROWS, COLUMNS = BSR_COLUMNS;

struct BlockColumn {
    T entries[ROWS];
    VECTOR input;
};

// Leaves the ROWS sums of a row of blocks in all lanes of its group. The whole warp must call.
__device__ __forceinline__ void row_products(int first, int end, int lanes, const int* indices,
                                             const T* values, const VECTOR* x, VECTOR (&sums)[ROWS]) {
    indices += first, values += Index(first) * (ROWS * COLUMNS);
    in_batches<(sizeof(BlockColumn) <= 16 ? 4 : sizeof(BlockColumn) <= 64 ? 2 : 1)>(
        (lane_id() & (lanes - 1)) / WIDTH, (end - first) * COLUMNS, lanes / WIDTH,
        [&](unsigned at) {
            const unsigned block = at / COLUMNS, c = at % COLUMNS;
            BlockColumn mine;
#pragma unroll
            for (int r = 0; r < ROWS; ++r) mine.entries[r] = values[Index(block) * (ROWS * COLUMNS) + r * COLUMNS + c];
            mine.input = x[(Index(indices[block]) * COLUMNS + c) * WIDTH + column()];
            return mine;
        },
        [&](unsigned, const BlockColumn& mine) {
#pragma unroll
            for (int r = 0; r < ROWS; ++r) sums[r] += VECTOR(mine.entries[r]) * mine.input;
        });
#pragma unroll
    for (int r = 0; r < ROWS; ++r) sums[r] = column_sum(sums[r], lanes);
}

// n is 2^lane_bits, at least WIDTH, for each row of blocks. Weights are blocks too:
// weights[c · rows + i] is row i's entry in its block's column c.
KERNEL(relax, Index lane_bits, const int* __restrict__ indptr, const int* __restrict__ indices,
       const T* __restrict__ values, RELAXATION) {
    const int lanes = 1 << lane_bits;
    const Index rows = (n >> lane_bits) * ROWS;
    FOR_EACH_IN_STEP(i) {
        const Index node = min(i, n - 1) >> lane_bits, corner = node * ROWS;
        const int own = (i & (lanes - 1)) / WIDTH;
        // What finishes a row is loaded before the product, so that it does not wait for it.
        VECTOR t[ROWS], row_weights[ROWS], rest;
        const auto prepare = [&](int r) {
            const Index entry = (corner + r) * WIDTH + column();
#pragma unroll
            for (int c = 0; c < ROWS; ++c)
                row_weights[c] = weights ? Real(step) * weights[c * rows + corner + r] : VECTOR(c == r);
            rest = (keep != 0 ? Real(keep) * x[entry] : VECTOR(0)) + (back != 0 ? Real(back) * out[entry] : VECTOR(0));
        };
        const int first = indptr[node], end = i < n ? indptr[node + 1] : first;
        prepare(min(own, ROWS - 1));
#pragma unroll
        for (int c = 0; c < ROWS; ++c)
            t[c] = b && own == 0 ? Real(-1) * b[(corner + c) * WIDTH + column()] : VECTOR(0);
        row_products(first, end, lanes, indices, values, x, t);
        const Real sign = b ? -1 : 1;
        for (int r = own; i < n && r < ROWS; r += lanes / WIDTH) {
            if (r > own) prepare(r);
            VECTOR mine = t[0], sum = VECTOR(0);
#pragma unroll
            for (int c = 0; c < ROWS; ++c) {
                sum += row_weights[c] * t[c];
                if (c == r) mine = t[c];
            }
            const Index entry = (corner + r) * WIDTH + column();
            if (raw) raw[entry] = sign * mine;
            out[entry] = sign * sum + rest;
        }
    }
}
