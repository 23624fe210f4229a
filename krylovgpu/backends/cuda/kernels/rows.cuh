// For kernels in which a group of 2^lane_bits lanes shares each row; n counts lanes.

#define ROW_KERNEL(name, ...) KERNEL(name, Index lane_bits, __VA_ARGS__)

// Whole warps stay together, so the last one may hold groups that are not `live`. They see row 0,
// with no entries.
struct Row {
    bool live;
    int i, lanes, lane;

    __device__ Row(Index item, Index n, int lane_bits)
        : live(item < n), i(live ? item >> lane_bits : 0), lanes(1 << lane_bits),
          lane(item & (lanes - 1)) {}

    __device__ bool leads() const { return live && lane == 0; }
    template <class V> __device__ V sum(V a) const { return warp_sum(a, lanes); }
    template <class V> __device__ V greatest(V a) const { return warp_max(a, lanes); }
    template <class V> __device__ V least(V a) const { return ~warp_max(~a, lanes); }

    // Calls use(k, load(k)) for this lane's entries.
    template <class Load, class Use>
    __device__ __forceinline__ void for_entries(const int* indptr, Load load, Use use) const {
        if (live) in_batches(unsigned(indptr[i]) + lane, indptr[i + 1], lanes, load, use);
    }
};

#define FOR_EACH_ROW(row) FOR_EACH_IN_STEP(item) if (const Row row(item, n, lane_bits); true)
#define FOR_ENTRIES(k, row, indptr) \
    _Pragma("unroll 4") \
    for (unsigned k = row.live ? unsigned(indptr[row.i]) + row.lane : 0, \
                  end = row.live ? indptr[row.i + 1] : 0; k < end; k += row.lanes)

#define PATTERN const int* __restrict__ indptr, const int* __restrict__ indices
