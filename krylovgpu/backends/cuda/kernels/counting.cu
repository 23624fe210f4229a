// Prefix sums.

#include "blocks.cuh"

// The counts are cut into n / THREADS shares, and a block takes one at a time.
#define FOR_EACH_SHARE(share) for (Index share = blockIdx.x; share < n / THREADS; share += gridDim.x)
#define START_OF(share) (length * (share) / (n / THREADS))

KERNEL(sum_shares, Index length, const int* __restrict__ counts, Index* shares) {
    FOR_EACH_SHARE(share) {
        Index sum = 0;
        const Index end = START_OF(share + 1);
#pragma unroll 4
        for (Index i = START_OF(share) + threadIdx.x; i < end; i += THREADS) sum += max(counts[i], 0);
        sum_before(sum, sum);
        if (threadIdx.x == 0) shares[share] = sum;
    }
}

// A block reports the total so far, and the greatest of its negated counts and of its counts.
KERNEL(accumulate, Index length, const int* __restrict__ counts, const Index* __restrict__ shares,
       int* __restrict__ totals, Index* report) {
    constexpr int RUN = 4;
    int below_zero = 0, greatest = 0;
    Index so_far = 0;
    if (thread_id() == 0) totals[0] = 0;
    FOR_EACH_SHARE(share) {
        so_far = 0;
        for (int earlier = threadIdx.x; earlier < share; earlier += THREADS) so_far += shares[earlier];
        sum_before(so_far, so_far);
        const Index end = START_OF(share + 1);
        for (Index base = START_OF(share); base < end; base += RUN * THREADS) {
            const Index first = base + RUN * threadIdx.x;
            Index sums[RUN], sum = 0, total;
            for (int k = 0; k < RUN; ++k) {
                const int count = first + k < end ? counts[first + k] : 0;
                below_zero = max(below_zero, -count), greatest = max(greatest, count);
                sums[k] = sum += max(count, 0);
            }
            const Index before = so_far + sum_before(sum, total);
            for (int k = 0; k < RUN; ++k)
                if (first + k < end) totals[first + k + 1] = int(before + sums[k]);
            so_far += total;
        }
    }
    report_block(report, so_far, block_max(below_zero), block_max(greatest));
}
