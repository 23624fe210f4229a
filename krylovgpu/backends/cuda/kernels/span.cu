// Working with the span of a few vectors, which are the rows of `vectors`.

// sumsₖ = vₖᴴx
KERNEL(shares, const Wide* __restrict__ vectors, Index count, const Wide* __restrict__ x,
       Scalars sums) {
    Wide mine[SHARES_AT_ONCE] = {};
    FOR_EACH(i) {
        const Wide entry = x[i];
#pragma unroll
        for (int k = 0; k < SHARES_AT_ONCE; ++k)
            if (k < count) mine[k] += wide_product(vectors[k * n + i], entry);
    }
    grid_sum(scratch, mine, sums);
}

__device__ inline Wide combination(Index n, const Wide* entries, const Wide* weights, int count) {
    Wide sum = Wide(0);
#pragma unroll 4
    for (int k = 0; k < count; ++k) sum += weights[k] * entries[k * n];
    return sum;
}

// out = x + Σ weightsₖ vₖ
KERNEL(add_combination, const Wide* vectors, const Wide* weights, Index count, const Wide* x,
       Wide* out) {
    FOR_EACH(i) out[i] = x[i] + combination(n, vectors + i, weights, count);
}

// V = V (I − 2 u uᴴ), for the vectors as the columns of V, and a unit `normal` u
KERNEL(reflect, Wide* vectors, const Wide* normal, Index count) {
    FOR_EACH(i) {
        const Wide twice = 2.0 * combination(n, vectors + i, normal, count);
        for (int k = 0; k < count; ++k) vectors[k * n + i] -= conjugate(normal[k]) * twice;
    }
}
