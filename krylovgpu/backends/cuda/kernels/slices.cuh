// Sliced storage: a warp owns 32 rows and a thread owns one. A slice holds the first entries of
// its rows side by side, then the second ones, and so on. A row that has run out takes no space,
// so there is no padding.

// Walks along one row. The whole warp must call.
struct RowWalk {
    unsigned next;
    int length;

    __device__ bool any_row_has(int k) const { return __any_sync(ALL_LANES, k < length); }

    // The position of entry k, if the row has one; k must count up from 0.
    __device__ unsigned position(int k) {
        const unsigned present = __ballot_sync(ALL_LANES, k < length);
        const unsigned mine = next + __popc(present & ((1u << lane_id()) - 1));
        next += __popc(present);
        return mine;
    }
};

// One slice's rows in several columns, as sums that a warp builds up. Shuffles and loads cost the same
// at any size, so a lane holds as many neighbouring columns as fit in 16 bytes. With fewer turns,
// it is only the next ROWS rows.
template <class V, int MOST_TURNS = 32> struct SliceOfColumns {
    static constexpr int PACK = 16 / sizeof(V) < WIDTH ? 16 / sizeof(V) : WIDTH;
    static constexpr int LANES = WIDTH / PACK;  // that share a row
    static constexpr int TURNS = LANES < MOST_TURNS ? LANES : MOST_TURNS, ROWS = 32 * TURNS / LANES;
    struct alignas(PACK * sizeof(V)) Pack {
        V values[PACK];
    };
    Pack sums[TURNS] = {};

    // Each lane brings a factor for its own row, and the row of x that it multiplies, or −1.
    // The whole warp must call.
    __device__ void add(V factor, int source, const V* x) {
        const Pack* mine = reinterpret_cast<const Pack*>(x) + lane_id() % LANES;
        Pack inputs[TURNS];
#pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            const int row = __shfl_sync(ALL_LANES, source, (32 * turn + lane_id()) / LANES);
            inputs[turn] = row < 0 ? Pack{} : mine[Index(row) * LANES];
        }
#pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            const V theirs = from_lane_xor(factor, lane_id() ^ (32 * turn + lane_id()) / LANES);
            add_in_turn(turn, theirs, inputs[turn]);
        }
    }

    __device__ void add_in_turn(int turn, V factor, Pack input) {
        for (int k = 0; k < PACK; ++k) sums[turn].values[k] += factor * input.values[k];
    }

    // Calls finish(entry, sum) for the entries before `end_row`, each in a lane of its own column.
    // The whole warp must call.
    template <class Finish> __device__ void hand_out(Index first_row, Index end_row, Finish finish) {
#pragma unroll
        for (int run = 0; run < TURNS * PACK; ++run) {
            const int at = 32 * run + lane_id();
            V sum = V(0);
            for (int k = 0; k < PACK; ++k) {
                const V held = from_lane_xor(sums[run / PACK].values[k], lane_id() ^ at / PACK % 32);
                if (at % PACK == k) sum = held;
            }
            if (first_row + at / WIDTH < end_row) finish(first_row * WIDTH + at, sum);
        }
    }
};
