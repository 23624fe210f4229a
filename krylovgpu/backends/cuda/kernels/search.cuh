// The first position in [low, high) whose value is at least `wanted`.
__device__ unsigned lower_bound(const int* sorted, unsigned low, unsigned high, Index wanted) {
    while (low < high) {
        const unsigned middle = low + (high - low) / 2;
        if (sorted[middle] < wanted) low = middle + 1;
        else high = middle;
    }
    return low;
}
