// The inverse of a small full matrix by Gauss-Jordan elimination in tiles, in one cooperative launch.
// It does not pivot, so it checks its result.

#include "grid.cuh"

constexpr int TILE = 16;
static_assert(TILE * TILE == THREADS);

// `spare` has room for two matrices. A block reports three numbers: the sum and the greatest of the
// inverse's magnitudes, and how far the diagonal of A A⁻¹ is from 1.
KERNEL(invert, Index rows, const T* __restrict__ A, Index hermitian, T* spare, T* __restrict__ out,
       double* report) {
    __shared__ T pivots[TILE][TILE + 1], above[TILE][TILE + 1], beside[TILE][TILE + 1];
    Grid grid{scratch};
    const int size = rows, tiles = (size + TILE - 1) / TILE, r = threadIdx.x / TILE, c = threadIdx.x % TILE;
    const T* from = A;
    for (int k = 0; k < tiles; ++k) {
        T* to = spare + k % 2 * size * size;
        const auto entry = [&](int tile_row, int tile_column) {
            const int i = tile_row * TILE + r, j = tile_column * TILE + c;
            return i < size && j < size ? from[i * size + j] : T(i == j);
        };
        // Each block inverts the pivot tile for itself, which is quicker than waiting for one.
        T pivot = entry(k, k);
        for (int p = 0; p < TILE; ++p) {
            auto& held = p % 2 ? above : beside;
            held[r][c] = pivot;
            __syncthreads();
            const T scaled = (c == p ? T(1) : held[p][c]) / held[p][p];
            pivot = r == p ? scaled : (c == p ? T(0) : pivot) - held[r][p] * scaled;
        }
        pivots[r][c] = pivot;
        for (int tile = blockIdx.x; tile < tiles * tiles; tile += gridDim.x) {
            const int I = tile / tiles, J = tile % tiles, i = I * TILE + r, j = J * TILE + c;
            const T of_row = J == k ? T(r == c) : entry(k, J), of_column = entry(I, k);
            T mine = J == k ? T(0) : entry(I, J), scaled = T(0);
            __syncthreads();
            above[r][c] = of_row, beside[r][c] = of_column;
            __syncthreads();
            for (int m = 0; m < TILE; ++m) scaled += pivots[r][m] * above[m][c];
            __syncthreads();
            above[r][c] = scaled;
            __syncthreads();
            for (int m = 0; m < TILE; ++m) mine -= beside[r][m] * above[m][c];
            if (i < size && j < size) to[i * size + j] = I == k ? scaled : mine;
        }
        grid.sync();
        from = to;
    }

    double sum = 0, greatest = 0, error = 0;
    for (int i = thread_id() / 32; i < size; i += thread_count() / 32) {
        T product = T(0);
        for (int j = lane_id(); j < size; j += 32) {
            const T mirror = from[j * size + i], mine = from[i * size + j];
            out[i * size + j] = hermitian ? Real(0.5) * (mine + conjugate(mirror)) : mine;
            product += A[i * size + j] * mirror;
            sum += magnitude(mine), greatest = fmax(greatest, magnitude(mine));
        }
        error = fmax(error, magnitude(warp_sum(product) - T(1)));
    }
    __shared__ double of_warp[3][WARPS];
    sum = warp_sum(sum), greatest = warp_max(greatest);
    if (lane_id() == 0) {
        const int warp = threadIdx.x / 32;
        of_warp[0][warp] = sum, of_warp[1][warp] = greatest, of_warp[2][warp] = error;
    }
    __syncthreads();
    if (threadIdx.x < 3) {
        double figure = 0;
        for (const double part : of_warp[threadIdx.x]) figure = threadIdx.x ? fmax(figure, part) : figure + part;
        report[blockIdx.x * 3 + threadIdx.x] = figure;
    }
}
