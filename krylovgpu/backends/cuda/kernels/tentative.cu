// The tentative prolongator for one mode, in one cooperative launch.

#include "grid.cuh"

// A norm for each aggregate's part of one mode, and the mode over it. Squares are added in fixed
// point, relative to the aggregate's largest, so that their order does not matter.
KERNEL(normalize, Index nodes, Index count, const int* __restrict__ aggregates, const T* __restrict__ mode,
       const T* __restrict__ sizes, Index* tallies, T* __restrict__ basis, T* __restrict__ norms) {
    constexpr double ONE = 1ull << 32;
    Grid grid{scratch};
    Index *largest = tallies, *squares = tallies + count;
    struct Member {
        int aggregate;
        T mode;
        double size;
    };
    const auto member = [&](unsigned i) {
        return Member{aggregates[i], mode[i], magnitude(sizes ? sizes[i] * mode[i] : mode[i])};
    };
    const auto norm = [&](int J) { return __longlong_as_double(largest[J]) * sqrt(squares[J] / ONE); };
    for (Index J = thread_id(); J < 2 * count; J += thread_count()) tallies[J] = 0;
    grid.sync();
    in_batches(thread_id(), nodes, thread_count(), member, [&](unsigned, Member mine) {
        if (mine.aggregate >= 0) atomicMax(largest + mine.aggregate, __double_as_longlong(mine.size));
    });
    grid.sync();
    in_batches(
        thread_id(), nodes, thread_count(),
        [&](unsigned i) {
            Member mine = member(i);
            mine.size = quotient(mine.size, __longlong_as_double(largest[max(mine.aggregate, 0)]));
            return mine;
        },
        [&](unsigned, Member mine) {
            auto* sum = reinterpret_cast<unsigned long long*>(squares + mine.aggregate);
            if (mine.aggregate >= 0) atomicAdd(sum, (unsigned long long)(ONE * (mine.size * mine.size)));
        });
    grid.sync();
    in_batches(
        thread_id(), nodes, thread_count(),
        [&](unsigned i) { return Real(aggregates[i] < 0 ? 0 : quotient(1.0, norm(max(aggregates[i], 0)))) * mode[i]; },
        [&](unsigned i, T value) { basis[i] = value; });
    for (Index J = thread_id(); J < count; J += thread_count()) norms[J] = Real(norm(J));
}
