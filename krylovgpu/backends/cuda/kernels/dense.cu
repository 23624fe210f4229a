// The coarsest level as a full matrix. The formulas stand in the twin, `dense.py`.

#include "rows.cuh"

ROW_KERNEL(fill_dense, PATTERN, const T* __restrict__ blocks, Index size, const T* __restrict__ scales,
           T* __restrict__ dense, int* __restrict__ columns) {
    const int width = size, area = size * size, rows = (n >> lane_bits) * size;
    FOR_EACH_ROW(row) {
        const int corner = row.i * width;
        for (int at = row.lane; row.live && at < width * rows; at += row.lanes)
            dense[corner * rows + at] = T(0), columns[corner * rows + at] = at % rows;
        __syncwarp();
        const Index first = indptr[row.i];
        const int length = row.live ? (indptr[row.i + 1] - first) * area : 0;
        for (int at = row.lane; at < length; at += row.lanes) {
            const int i = corner + at % area / width, j = indices[first + at / area] * width + at % width;
            const T value = blocks[first * area + at];
            dense[i * rows + j] = scales ? scales[i] * value * scales[j] : value;
        }
        __syncwarp();
        for (int i = corner; i < corner + width; ++i) {
            int is_used = 0;
            for (int j = row.lane; row.live && j < rows; j += row.lanes) is_used |= !(dense[i * rows + j] == T(0));
            if (!row.greatest(is_used) && row.leads()) dense[i * rows + i] = T(1);
        }
    }
}
