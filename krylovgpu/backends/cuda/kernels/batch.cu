// Many systems on one pattern. Each thread block takes members by ticket, and solves them whole.
//
// The build defines METHOD; GIVEN, the type of the caller's values; SHARED_PARTS, how many of the
// leading parts of a block's memory are in shared memory; LEAST_BLOCKS; and the fields of
// the first three types, from `batch_layout.py`.

enum class Ending { ENDINGS };
struct Rules { RULES };
enum Part { PARTS };

#include "batch_block.cuh"
#include "batch_methods.cuh"
#include "batch_member.cuh"
#include "batch_refinement.cuh"

// In bytes, from the start of the block's shared memory or of its share of `spill`.
struct Offsets {
    Index of[ITERATE + 1], share;
};

struct Pattern {
    const int *indptr, *indices, *diagonal, *mirrors, *slice_starts, *columns;
};

#undef BOUNDS
#define BOUNDS __launch_bounds__(THREADS, LEAST_BLOCKS)

extern __shared__ __align__(16) char shared_memory[];

// n is the number of members. `figures` has the four rows of `Figures`, and `ticket` starts at 0.
KERNEL(solve_members, Index rows, Pattern pattern, const GIVEN* values, const T* b, const T* x0, T* x,
       double* figures, char* spill, Offsets offsets, Rules rules, Index* ticket, const Index* stop) {
    const auto at = [&](Part part) {
        char* start = int(part) < SHARED_PARTS ? shared_memory : spill + blockIdx.x * offsets.share;
        return start + offsets.of[part];
    };
    const Workspace space = {unsigned(rows), pattern.slice_starts, pattern.columns, (T*)at(VALUES),
                             (T*)at(VECTORS), (T*)at(BASIS), (Wide*)at(HESSENBERG), rules.restart};
    const Index nnz = pattern.indptr[rows];
    __shared__ Index next;
    for (Block block = {stop}; !block.is_stopped;) {
        if (threadIdx.x == 0) next = atomicAdd(reinterpret_cast<unsigned long long*>(ticket), 1ull);
        __syncthreads();
        const Index m = next;
        if (m >= n) return;
        const Member member = {unsigned(rows), pattern.indptr, pattern.indices, pattern.diagonal,
                               pattern.mirrors, values + m * nnz, b + m * rows, x + m * rows,
                               (T*)at(ITERATE), (double*)at(SCALES), (Wide*)at(RESIDUAL), (Wide*)at(KEPT)};
        const auto report = [&](Ending ending, Index steps, double residual, double scaled) {
            if (threadIdx.x > 0) return;
            figures[m] = int(ending), figures[n + m] = steps;
            figures[2 * n + m] = residual, figures[3 * n + m] = scaled;
        };
        const Inspection found = member.inspect(block, rules, x0 ? x0 + m * rows : nullptr);
        const double b_norm = block.norm(rows, [&](unsigned i) { return Wide(member.b[i]); });
        if (!found.is_finite) {
            report(Ending::NON_FINITE_INPUT, 0, 0, 0);
        } else if (found.first_asymmetry >= 0) {
            report(Ending::ASYMMETRIC_INPUT, found.first_asymmetry, 0, 0);
        } else if (b_norm == 0) {
            for (Index i = threadIdx.x; i < rows; i += THREADS) member.best[i] = T(0);
            report(Ending::CONVERGED, 0, 0, 0);
        } else {
            Refinement outer = {block, member, space, rules, b_norm, member.scaled_norm(block, member.b),
                                fmax(rules.rtol * b_norm, rules.atol), found.greatest_scale,
                                found.greatest_scale > rules.guard * found.least_scale};
            const Ending ending = outer.solve();
            report(ending, outer.steps, outer.now.norm / b_norm, outer.now.scaled);
        }
    }
}
