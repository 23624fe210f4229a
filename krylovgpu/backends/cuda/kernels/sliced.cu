// The product in sliced storage. Columns are stored as offsets from the row: once for each diagonal
// of a slice if BY_DIAGONALS, else for each entry, in the type OFFSET.

#include "diagonals.cuh"
#include "relaxation.cuh"
#include "scaled.cuh"
#include "slices.cuh"

// The entries of a row whose loads are in flight together: narrow values need more to fill the bus.
[[maybe_unused]] constexpr int AT_ONCE = sizeof(VECTOR) == 4 ? 8 : 4;

struct Slices {
    int* starts;
    unsigned char* lengths;
    T* values;
#if BY_DIAGONALS
    Diagonal* diagonals;
    const int* first_diagonals;
#else
    OFFSET* offsets;
#endif
};

// In each turn of a walk along a slice, some of its rows have an entry.
struct Slot {
    bool present;
    unsigned position;
    int offset;
};

// The whole warp must call its methods, and the turns must count up from 0.
#if BY_DIAGONALS

struct Walk {
    unsigned next;
    int count;
    const Diagonal* diagonals;

    __device__ Walk(const Slices& A, Index, Index row)
        : next(A.starts[row / 32]), count(A.first_diagonals[row / 32 + 1] - A.first_diagonals[row / 32]),
          diagonals(A.diagonals + A.first_diagonals[row / 32]) {}

    __device__ bool has_turn(int k) const { return k < count; }
    __device__ Slot slot(int k) {
        const Diagonal mine = diagonal(k);
        const Slot found = slot_of(lane_id(), mine);
        pass(mine);
        return found;
    }

    // The same in parts, for a lane that works on other rows than its own.
    __device__ Diagonal diagonal(int k) const { return k < count ? diagonals[k] : Diagonal{}; }
    __device__ Slot slot_of(int row, Diagonal d) const {
        return {bool(d.rows >> row & 1), next + __popc(d.rows & ((1u << row) - 1)), d.offset};
    }
    __device__ void pass(Diagonal d) { next += __popc(d.rows); }
};

#else

struct Walk {
    RowWalk rows;
    const OFFSET* offsets;

    __device__ Walk(const Slices& A, Index n, Index row)
        : rows{unsigned(A.starts[row / 32]), row < n ? A.lengths[row] : 0}, offsets(A.offsets) {}

    __device__ bool has_turn(int k) const { return rows.any_row_has(k); }
    __device__ Slot slot(int k) {
        const unsigned position = rows.position(k);
        return {k < rows.length, position, k < rows.length ? load_once(offsets + position) : 0};
    }
};

#endif

// Calls store(load(slot, k), slot, k) for each entry of a row, where k is its position in CSR.
// A row's neighbouring entries are moved together, while their lines of CSR are in the cache.
template <class Load, class Store>
__device__ void move_row(Walk walk, int in_csr, Load load, Store store) {
    constexpr int RUN = 8;
    for (int k = 0; walk.has_turn(k); k += RUN) {
        Slot slots[RUN];
        decltype(load(slots[0], 0)) items[RUN];
#pragma unroll
        for (int b = 0, at = in_csr; b < RUN; ++b) {
            slots[b] = walk.slot(k + b);
            if (slots[b].present) items[b] = load(slots[b], at++);
        }
#pragma unroll
        for (int b = 0; b < RUN; ++b)
            if (slots[b].present) store(items[b], slots[b], in_csr++);
    }
}

KERNEL(set_pattern, Slices A, const int* __restrict__ indptr, const int* __restrict__ indices) {
    FOR_EACH_IN_STEP(row) {
        const int first = indptr[min(row, n)];
        if (row < n) A.lengths[row] = indptr[row + 1] - first;
        if (lane_id() == 0) A.starts[row / 32] = first;
        __syncwarp();
#if BY_DIAGONALS
        Diagonal* diagonals = A.diagonals + A.first_diagonals[row / 32];
        merge_rows(n, row, indptr, indices, 32 * 256, [=](int k, Diagonal diagonal) {
            if (lane_id() == 0) diagonals[k] = diagonal;
        });
#else
        move_row(Walk(A, n, row), first, [=](Slot, int k) { return indices[k] - int(row); },
                 [=](int offset, Slot slot, int) { A.offsets[slot.position] = offset; });
#endif
    }
}

KERNEL(set_values, Slices A, const int* __restrict__ indptr, SCALED_VALUES) {
    const ScaledValues source = {wide, values, row_scales, column_scales};
    FOR_EACH_IN_STEP(row)
        move_row(Walk(A, n, row), indptr[min(row, n)],
                 [=](Slot slot, int k) { return source(k, row, row + slot.offset); },
                 [=](T value, Slot slot, int) { A.values[slot.position] = value; });
}

// Null `values` leave them out.
KERNEL(to_csr, Slices A, const int* __restrict__ indptr, int* __restrict__ indices,
       T* __restrict__ values) {
    FOR_EACH_IN_STEP(row)
        move_row(Walk(A, n, row), indptr[min(row, n)],
                 [=](Slot slot, int) { return values ? A.values[slot.position] : T(0); },
                 [=](T value, Slot slot, int k) {
                     indices[k] = row + slot.offset;
                     if (values) values[k] = value;
                 });
}

#if WIDTH == 1

// One row of A x, and of |A| |x| if there is a `size` to add it to. The whole warp must call.
__device__ __forceinline__ VECTOR row_product(Index row, Walk walk, const T* values,
                                              const VECTOR* __restrict__ x, double* size = nullptr) {
    VECTOR sum = VECTOR(0);
    for (int k = 0; walk.has_turn(k); k += AT_ONCE) {
        Slot slot[AT_ONCE];
        T value[AT_ONCE];
#pragma unroll
        for (int b = 0; b < AT_ONCE; ++b) {
            slot[b] = walk.slot(k + b);
            value[b] = slot[b].present ? load_once(values + slot[b].position) : T(0);
        }
        VECTOR input[AT_ONCE];
#pragma unroll
        for (int b = 0; b < AT_ONCE; ++b)
            input[b] = slot[b].present ? x[int(row) + slot[b].offset] : VECTOR(0);
#pragma unroll
        for (int b = 0; b < AT_ONCE; ++b) sum += VECTOR(value[b]) * input[b];
#pragma unroll
        for (int b = 0; b < AT_ONCE && size; ++b) *size += abs1(value[b]) * abs1(input[b]);
    }
    return sum;
}

// y = A x and, if w is given, sums = (wᴴy, yᴴy)
KERNEL(multiply, Slices A, const VECTOR* __restrict__ x, VECTOR* __restrict__ y,
       const VECTOR* __restrict__ w, Scalars sums) {
    Wide mine[2] = {};
    FOR_EACH_IN_STEP(row) {
        const Walk walk(A, n, row);
        const VECTOR partner = w && row < n ? w[row] : VECTOR(0);
        const VECTOR sum = row_product(row, walk, A.values, x);
        if (row < n) y[row] = sum;
        mine[0] += wide_product(partner, sum);
        mine[1] += abs2(sum);
    }
    if (w) grid_sum(scratch, mine, sums);
}

KERNEL(multiply_with_magnitudes, Slices A, const VECTOR* __restrict__ x, VECTOR* __restrict__ y,
       VECTOR* __restrict__ magnitudes) {
    FOR_EACH_IN_STEP(row) {
        double size = 0;
        const VECTOR sum = row_product(row, Walk(A, n, row), A.values, x, &size);
        if (row < n) y[row] = sum, magnitudes[row] = VECTOR(size);
    }
}

KERNEL(relax, Slices A, RELAXATION) {
    FOR_EACH_IN_STEP(row) {
        const Walk walk(A, n, row);
        const RowRelaxation mine = RELAXATION_OF(min(row, n - 1));
        const VECTOR sum = row_product(row, walk, A.values, x);
        if (row < n) mine.finish(sum, out, raw);
    }
}

#else

#if BY_DIAGONALS

constexpr int PART_TURNS = 4, DIAGONALS_AT_ONCE = 3;

// Hands each entry of A x to `finish`. A diagonal tells every lane where each row's entry is, so a
// warp needs no shuffles, and can take a few rows only and keep several diagonals in flight.
template <class Finish>
__device__ void for_each_product(Index n, const Slices& A, const VECTOR* __restrict__ x, Finish finish) {
    using Part = SliceOfColumns<VECTOR, PART_TURNS>;
    constexpr int ROWS = Part::ROWS, LANES = Part::LANES;
    for (Index first = thread_id() / 32 * ROWS; first < n; first += thread_count() / 32 * ROWS) {
        Walk walk(A, n, first);
        Part part;
        const int in_slice = first % 32 + lane_id() / LANES;
        const Part::Pack* mine = reinterpret_cast<const Part::Pack*>(x) + first * LANES + lane_id();
        for (int k = 0; walk.has_turn(k); k += DIAGONALS_AT_ONCE) {
            T value[DIAGONALS_AT_ONCE][Part::TURNS];
            Part::Pack input[DIAGONALS_AT_ONCE][Part::TURNS];
#pragma unroll
            for (int b = 0; b < DIAGONALS_AT_ONCE; ++b) {
                const Diagonal diagonal = walk.diagonal(k + b);
#pragma unroll
                for (int turn = 0; turn < Part::TURNS; ++turn) {
                    const Slot slot = walk.slot_of(in_slice + 32 / LANES * turn, diagonal);
                    value[b][turn] = slot.present ? A.values[slot.position] : T(0);
                    const Index at = Index(slot.offset) * LANES + 32 * turn;
                    input[b][turn] = slot.present ? mine[at] : Part::Pack{};
                }
                walk.pass(diagonal);
            }
#pragma unroll
            for (int b = 0; b < DIAGONALS_AT_ONCE; ++b)
#pragma unroll
                for (int turn = 0; turn < Part::TURNS; ++turn)
                    part.add_in_turn(turn, VECTOR(value[b][turn]), input[b][turn]);
        }
        part.hand_out(first, n, finish);
    }
}

#else

// Hands each entry of A x to `finish`. Lanes load the matrix by rows and x by columns.
template <class Finish>
__device__ void for_each_product(Index n, const Slices& A, const VECTOR* __restrict__ x, Finish finish) {
    FOR_EACH_IN_STEP(row) {
        Walk walk(A, n, row);
        SliceOfColumns<VECTOR> slice;
        int source = -1;
        VECTOR factor = VECTOR(0);
        // Each round loads the next entry, and does not touch it until it has used the last.
        for (int k = 0; walk.has_turn(max(k - 1, 0)); ++k) {
            const Slot slot = walk.slot(k);
            const T value = slot.present ? load_once(A.values + slot.position) : T(0);
            if (k > 0) slice.add(factor, source, x);
            source = slot.present ? int(row) + slot.offset : -1, factor = VECTOR(value);
        }
        slice.hand_out(row - lane_id(), n, finish);
    }
}

#endif

KERNEL(multiply, Slices A, const VECTOR* __restrict__ x, VECTOR* __restrict__ y,
       const VECTOR* __restrict__ w, Scalars sums) {
    Wide mine[2] = {};
    for_each_product(n, A, x, [&](Index entry, VECTOR sum) {
        y[entry] = sum;
        if (w) mine[0] += wide_product(w[entry], sum);
        mine[1] += abs2(sum);
    });
    if (w) grid_sum(scratch, mine, sums);
}

KERNEL(relax, Slices A, RELAXATION) {
    for_each_product(n, A, x,
                     [&](Index entry, VECTOR sum) { RELAXATION_OF(entry).finish(sum, out, raw); });
}

#endif
