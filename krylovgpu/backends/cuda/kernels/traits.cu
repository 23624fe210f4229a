// What the choice of an ordering asks of a matrix. Each block writes a row of a report.

#include "blocks.cuh"
#include "rows.cuh"

KERNEL(measure_band, PATTERN, Index* report) {
    int width = 0;
    FOR_EACH(row) {
        const int first = indptr[row], end = indptr[row + 1];
        if (end > first) width = max(width, max(int(row) - indices[first], indices[end - 1] - int(row)));
    }
    report_block(report, block_max(width));
}

// Whether a diagonal entry's real part is at most 0, whether one is at least 0, and whether the rest
// of a row is more than `share` of its diagonal entry.
ROW_KERNEL(weigh_diagonal, PATTERN, const T* __restrict__ values, double share, Index* report) {
    int is_low = 0, is_high = 0, is_weak = 0;
    FOR_EACH_ROW(row) {
        double excess = 0, diagonal = 0;
        FOR_ENTRIES(k, row, indptr) {
            const T value = values[k];
            const bool is_diagonal = indices[k] == row.i;
            excess += (is_diagonal ? -share : 1.0) * magnitude(value);
            if (is_diagonal) diagonal = real_part(value);
        }
        excess = row.sum(excess), diagonal = row.sum(diagonal);
        if (row.live) is_low |= diagonal <= 0, is_high |= diagonal >= 0, is_weak |= !(excess <= 0);
    }
    report_block(report, block_max(is_low), block_max(is_high), block_max(is_weak));
}
