// The rows in order of their greedy colours.
//
// The greedy pass makes each row wait for its neighbours, which takes milliseconds on a large grid.
// So two colours are tried first: each row takes the one that its first neighbour lacks. If no entry
// then joins two rows of one colour, those are the greedy colours, and pointer jumping finds them
// with no waiting.

#include "dependencies.cuh"
#include "rows.cuh"

struct Clashes {
    int in_guess, in_colors;
};

// A link is twice an earlier row, plus 1 if the two colours differ; or SETTLED plus the colour.
constexpr unsigned SETTLED = 0xfffffffeu;

KERNEL(link_rows, PATTERN, unsigned* __restrict__ links, int* __restrict__ colors, Clashes* clashes) {
    if (thread_id() == 0) *clashes = {0, 0}, colors[n] = -1;
    FOR_EACH(row) {
        const unsigned first = indptr[row] < indptr[row + 1] ? indices[indptr[row]] : row;
        links[row] = first < row ? 2 * first + 1 : SETTLED;
        colors[row] = -1;
    }
}

// Every link that a row ever holds is true, so it does not matter which one another row sees.
KERNEL(follow_links, volatile unsigned* links) {
    FOR_EACH(row)
        for (unsigned link = links[row]; link < SETTLED;) links[row] = link = links[link / 2] ^ link % 2;
}

ROW_KERNEL(find_clash, PATTERN, const int* __restrict__ colors, Index is_guess, Clashes* clashes) {
    if (!is_guess && !clashes->in_guess) return;
    FOR_EACH_ROW(row) {
        const int color = colors[row.i];
        bool clash = false;
        FOR_ENTRIES(k, row, indptr) clash |= indices[k] != row.i && colors[indices[k]] == color;
        if (!__any_sync(ALL_LANES, clash)) continue;
        if (lane_id() == 0) (is_guess ? clashes->in_guess : clashes->in_colors) = 1;
        return;
    }
}

struct Color {
    unsigned long long taken;
    __device__ void add(int other) { taken |= unsigned(other) < 64 ? 1ull << other : 0; }

    // Colours are searched 64 at a time.
    __device__ int finish(const int* earlier, Index count, volatile int* colors) {
        int base = 0;
        while (taken == ~0ull) {
            base += 64;
            taken = 0;
            for (Index k = 0; k < count; ++k) add(colors[earlier[k]] - base);
        }
        return base + __ffsll(~taken) - 1;
    }
};

KERNEL(color_rows, const int* indptr, const int* indices, const unsigned* links,
       const Clashes* clashes, int* colors) {
    if (clashes->in_guess) in_dependency_order<Color>(n, 1, true, indptr, indices, colors);
    else FOR_EACH(row) colors[row] = links[row] % 2;
}

// A stable counting sort, in which a warp takes a run of rows; n is 32 for each run. The last bin
// takes all further colours. Tables have a row for each bin, and a column for each run.
constexpr int BINS = 64;

// Calls visit(row, its position), counting on from `next` in each bin. The whole warp must call.
template <class Visit>
__device__ void count_run(Index run, Index runs, Index rows, const int* colors, int* next, Visit visit) {
    const Index end = rows * (run + 1) / runs;
    __syncwarp();
    for (Index row = rows * run / runs + lane_id(); row - lane_id() < end; row += 32) {
        const int bin = row < end ? min(colors[row], BINS - 1) : -1;
        const unsigned alike = __match_any_sync(ALL_LANES, bin);
        const int before = __popc(alike & ((1u << lane_id()) - 1));
        if (bin >= 0) visit(row, next[bin] + before);
        __syncwarp();
        if (bin >= 0 && before == 0) next[bin] += __popc(alike);
        __syncwarp();
    }
}

KERNEL(count_colors, Index rows, const int* __restrict__ colors, int* __restrict__ counts) {
    __shared__ int of_warp[WARPS][BINS];
    int* next = of_warp[threadIdx.x / 32];
    FOR_EACH(i) {
        for (int bin = lane_id(); bin < BINS; bin += 32) next[bin] = 0;
        count_run(i / 32, n / 32, rows, colors, next, [](int, int) {});
        for (int bin = lane_id(); bin < BINS; bin += 32) counts[bin * (n / 32) + i / 32] = next[bin];
    }
}

// The report is where each bin starts, and whether the colours clash.
KERNEL(sort_by_color, Index rows, const int* __restrict__ colors, const int* __restrict__ starts,
       const Clashes* clashes, int* __restrict__ order, int* __restrict__ positions, Index* report) {
    __shared__ int of_warp[WARPS][BINS];
    int* next = of_warp[threadIdx.x / 32];
    if (thread_id() < BINS) report[thread_id()] = starts[thread_id() * (n / 32)];
    if (thread_id() == BINS) report[BINS] = clashes->in_colors;
    FOR_EACH(i) {
        for (int bin = lane_id(); bin < BINS; bin += 32) next[bin] = starts[bin * (n / 32) + i / 32];
        count_run(i / 32, n / 32, rows, colors, next,
                  [=](int row, int position) { order[position] = row, positions[row] = position; });
    }
}
