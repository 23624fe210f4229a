// What a multigrid cycle does with a row of A x; `Relaxation` in protocol.py has the formula.

#define RELAXATION \
    const VECTOR* __restrict__ x, VECTOR* __restrict__ out, const VECTOR* __restrict__ b, \
    const VECTOR* __restrict__ weights, VECTOR* __restrict__ raw, double step, double keep, double back
#define RELAXATION_OF(row) RowRelaxation(row, x, out, b, weights, step, keep, back)

// `row` counts the entries of a block of vectors. Its loads do not wait for the product.
struct RowRelaxation {
    Index row;
    Real sign;
    VECTOR source, weight, rest;

    __device__ RowRelaxation(Index row, const VECTOR* x, const VECTOR* out, const VECTOR* b,
                             const VECTOR* weights, Real step, Real keep, Real back)
        : row(row), sign(b ? -1 : 1), source(b ? b[row] : VECTOR(0)),
          weight(weights ? step * weights[row / WIDTH] : VECTOR(1)),
          rest((keep != 0 ? keep * x[row] : VECTOR(0)) + (back != 0 ? back * out[row] : VECTOR(0))) {}

    __device__ void finish(VECTOR product, VECTOR* out, VECTOR* raw) const {
        const VECTOR t = source + sign * product;
        if (raw) raw[row] = t;
        out[row] = weight * t + rest;
    }
};
