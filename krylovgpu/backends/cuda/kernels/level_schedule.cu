// For each row, the longest chain of rows that it waits for in a triangular solve.

#include "dependencies.cuh"

struct Level {
    int level;
    __device__ void add(int other) { level = max(level, other + 1); }
    __device__ int finish(const int*, Index, volatile int*) const { return level; }
};

KERNEL(levels, Index block, Index lower, const int* indptr, const int* indices, int* result) {
    in_dependency_order<Level>(n, block, lower, indptr, indices, result);
}
