// The values of a product of two matrices of blocks, on its pattern. Left blocks have ROWS × INNER
// entries, and right blocks INNER × `width`.

constexpr int ROWS = BSR_ROWS, INNER = BSR_COLUMNS;

// A thread sums one column of one block in its registers. Its neighbours have the other columns and
// blocks of the same row, so they read the same left block and search the same right row.
KERNEL(multiply, Index width, const int* __restrict__ left_indptr, const int* __restrict__ left_indices,
       const T* __restrict__ left_values, const int* __restrict__ right_indptr,
       const int* __restrict__ right_indices, const T* __restrict__ right_values,
       const int* __restrict__ rows, const int* __restrict__ indices, T* __restrict__ values) {
    constexpr int AT_ONCE = 4;
    FOR_EACH(i) {
        const Index block = i / width;
        const int c = i - block * width, row = rows[block], wanted = indices[block];
        const int end = left_indptr[row + 1];
        T sums[ROWS] = {};
        for (int first = left_indptr[row]; first < end; first += AT_ONCE) {
            // Several searches go on together. Each ends at the last column that is not too large.
            int at[AT_ONCE], span[AT_ONCE], widest = 0;
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b) {
                const int middle = left_indices[min(first + b, end - 1)];
                at[b] = right_indptr[middle];
                span[b] = first + b < end ? right_indptr[middle + 1] - at[b] : 0;
                widest = max(widest, span[b]);
            }
            for (; widest > 1; widest -= widest / 2)
#pragma unroll
                for (int b = 0; b < AT_ONCE; ++b) {
                    const int half = span[b] / 2;
                    if (half && right_indices[at[b] + half] <= wanted) at[b] += half;
                    span[b] -= half;
                }
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b) span[b] = span[b] && right_indices[at[b]] == wanted;
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b) {
                if (!span[b]) continue;
                const T* mine = left_values + Index(first + b) * (ROWS * INNER);
                const T* theirs = right_values + Index(at[b]) * INNER * width + c;
#pragma unroll
                for (int m = 0; m < INNER; ++m) {
                    const T factor = theirs[m * width];
#pragma unroll
                    for (int r = 0; r < ROWS; ++r) sums[r] += mine[r * INNER + m] * factor;
                }
            }
        }
#pragma unroll
        for (int r = 0; r < ROWS; ++r) values[(block * ROWS + r) * width + c] = sums[r];
    }
}
