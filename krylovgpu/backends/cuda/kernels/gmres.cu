// The fused steps of GMRES. The formulas stand in solvers/methods/gmres.py.

constexpr int ROWS_PER_LANE = 4;  // of u and w, held in registers while the basis streams by
constexpr int AT_ONCE = 4;        // basis vectors whose loads are in flight together

__device__ inline Real inverse_norm(const Wide* square) {
    return quotient(1.0, sqrt(real_part(square[0])));
}

KERNEL(normalize, const T* u, const Wide* square, const T* diagonal, T* out) {
    const Real scale = inverse_norm(square);
    FOR_EACH(i) out[i] = weighted(diagonal, i, scale * u[i]);
}

KERNEL(keep, const Monitor* monitor, const T* z, T* directions) {
    T* row = directions + monitor->step * n;
    FOR_EACH(i) row[i] = z[i];
}

// z is rounded too, so that A multiplies what has been kept.
KERNEL(keep_single, const Monitor* monitor, T* z, const double* unit, Single* directions) {
    Single* row = directions + monitor->step * n;
    const Real size = *unit, inverse = 1 / size;
    FOR_EACH(i) {
        const Single rounded = Single(inverse * z[i]);
        row[i] = rounded;
        z[i] = size * T(rounded);
    }
}

// Lane l returns this warp's part of (qₖᴴû, qₖᴴw) for k = first + l, where û stands in for qⱼ.
__device__ void project_group(Index n, int first, int j, const T* basis, const T* u, const T* w,
                              Real scale, Wide (&mine)[2]) {
    constexpr int TILE = 32 * ROWS_PER_LANE;
    const int end = min(first + 32, j);
    // Neighbouring tiles go to different blocks, so that small systems use every multiprocessor.
    const Index warp = Index(threadIdx.x / 32) * gridDim.x + blockIdx.x;
    for (Index tile = warp * TILE; tile < n; tile += thread_count() * ROWS_PER_LANE) {
        const Index row = tile + lane_id();
        T us[ROWS_PER_LANE], ws[ROWS_PER_LANE];
        const auto add = [&](int k, const T (&q)[ROWS_PER_LANE]) {
            T qu = T(0), qw = T(0);
            for (int e = 0; e < ROWS_PER_LANE; ++e) {
                qu += conjugate(q[e]) * us[e];
                qw += conjugate(q[e]) * ws[e];
            }
            qu = warp_sum(qu);
            qw = warp_sum(qw);
            if (lane_id() == k - first) {
                mine[0] += Wide(qu);
                mine[1] += Wide(qw);
            }
        };
        for (int e = 0; e < ROWS_PER_LANE; ++e) {
            const bool inside = row + 32 * e < n;
            us[e] = scale * (inside ? u[row + 32 * e] : T(0));
            ws[e] = inside ? w[row + 32 * e] : T(0);
        }
        for (int k = first; k < end; k += AT_ONCE) {
            T q[AT_ONCE][ROWS_PER_LANE];
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b)
                for (int e = 0; e < ROWS_PER_LANE; ++e) {
                    const bool inside = k + b < end && row + 32 * e < n;
                    q[b][e] = inside ? load_once(basis + (k + b) * n + row + 32 * e) : T(0);
                }
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b)
                if (k + b < end) add(k + b, q[b]);
        }
        if (j < first + 32) add(j, us);
    }
}

KERNEL(project, const Monitor* monitor, const T* __restrict__ basis, const T* __restrict__ u,
       const T* __restrict__ w, const Wide* square, Wide* sums) {
    __shared__ Wide of_warp[WARPS][64];
    Wide* partials = scratch->partials;
    const int j = monitor->step, count = 2 * j + 2, warp = threadIdx.x / 32;
    for (int first = 0; first <= j; first += 32) {
        Wide mine[2] = {};
        project_group(n, first, j, basis, u, w, inverse_norm(square), mine);
        of_warp[warp][2 * lane_id()] = mine[0];
        of_warp[warp][2 * lane_id() + 1] = mine[1];
        __syncthreads();
        const int k = 2 * first + threadIdx.x;
        if (threadIdx.x < 64 && k < count) {
            Wide total = Wide(0);
            for (int other = 0; other < WARPS; ++other) total += of_warp[other][threadIdx.x];
            partials[Index(k) * gridDim.x + blockIdx.x] = total;
        }
        __syncthreads();
    }
    if (!is_last_block(scratch)) return;
    for (int k = warp; k < count; k += WARPS) {
        Wide total = Wide(0);
#pragma unroll 8
        for (unsigned block = lane_id(); block < gridDim.x; block += 32)
            total += load_fresh(partials + Index(k) * gridDim.x + block);
        total = warp_sum(total);
        if (lane_id() == 0) sums[k] = total;
    }
}

struct NewestColumn {
    double alpha;
    Wide h;
};

// α and qⱼᴴw, from the projections alone. The whole warp must call.
__device__ NewestColumn newest_column(const Wide* sums, int j) {
    double aa = 0;
    Wide ac = Wide(0);
    for (int k = lane_id(); k < j; k += 32) {
        aa += abs2(sums[2 * k]);
        ac += conjugate(sums[2 * k]) * sums[2 * k + 1];
    }
    const double square = real_part(sums[2 * j]) - warp_sum(aa);
    const double alpha = square < 0 ? 0 : sqrt(square);
    return {alpha, quotient(1.0, alpha) * (sums[2 * j + 1] - warp_sum(ac))};
}

KERNEL(orthogonalize, const Monitor* monitor, T* __restrict__ basis, T* __restrict__ u,
       const T* __restrict__ w, Wide* square, const Wide* __restrict__ sums) {
    const int j = monitor->step;
    const NewestColumn newest = newest_column(sums, j);
    const Real scale = inverse_norm(square), inverse_alpha = quotient(1.0, newest.alpha);
    Wide mine[1] = {};
    FOR_EACH_BACKWARD(i) {
        T q = scale * u[i], next = w[i];
        for (int k = 0; k < j; k += AT_ONCE) {
            T entries[AT_ONCE];
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b)
                entries[b] = k + b < j ? load_once(basis + (k + b) * n + i) : T(0);
#pragma unroll
            for (int b = 0; b < AT_ONCE; ++b) {
                const int at = 2 * min(k + b, j);
                q -= T(sums[at]) * entries[b];
                next -= T(sums[at + 1]) * entries[b];
            }
        }
        q = inverse_alpha * q;
        next -= T(newest.h) * q;
        basis[j * n + i] = q;
        u[i] = next;
        mine[0] += abs2(next);
    }
    grid_sum(scratch, mine, {square});
}

// One warp does the work, and entry k of each column and of t stays with lane k mod 32.
KERNEL(extend, Monitor* monitor, Wide* columns, Index height, const Wide* sums, const Wide* square,
       Wide* t, Wide* estimate, double eps) {
    if (thread_id() >= 32) return;
    const int j = monitor->step, lane = lane_id();
    const NewestColumn newest = newest_column(sums, j);
    const double alpha = newest.alpha, nu2 = real_part(square[0]);
    if (!isfinite(alpha + nu2) || alpha * alpha <= sqrt(eps)) {
        if (lane == 0) monitor->fault = isfinite(alpha + nu2) ? BREAKDOWN : NON_FINITE;
        return;
    }
    Wide *hessenberg = columns + j * 2 * height, *triangle = hessenberg + height;
    if (j > 0) {
        Wide *before = hessenberg - 2 * height, gamma = Wide(0);
        const double nu = real_part(before[j]);
        for (int k = lane; k < j; k += 32) {
            before[k] += nu * sums[2 * k];
            gamma += t[k] * before[k];
        }
        gamma = warp_sum(gamma);
        __syncwarp();
        if (lane == j % 32) {
            before[j] = nu * alpha;
            t[j] = -quotient(1.0, nu * alpha) * gamma;
        }
    }
    double tt = 0, hh = 0;
    Wide gamma = Wide(0);
    for (int k = lane; k <= j; k += 32) {
        const Wide entry = k < j ? sums[2 * k + 1] : newest.h;
        hessenberg[k] = entry;
        triangle[k] = k < j ? sums[2 * k] : Wide(alpha);
        tt += abs2(t[k]);
        hh += abs2(entry);
        gamma += t[k] * entry;
    }
    tt = warp_sum(tt);
    hh = warp_sum(hh) + nu2;
    const double pivot2 = abs2(warp_sum(gamma)) / tt + nu2;
    if (lane == 0) {
        hessenberg[j + 1] = sqrt(nu2);
        estimate[0] = nu2 / pivot2 / tt;
        if (pivot2 <= 16 * eps * eps * hh) monitor->fault = BREAKDOWN;
    }
}

template <class V>
__device__ void combine_vectors(Index n, const V* vectors, const Wide* weights, int count, T* out) {
    FOR_EACH(i) {
        T sum = T(0);
#pragma unroll 4
        for (int k = 0; k < count; ++k) sum += T(weights[k]) * T(load_once(vectors + k * n + i));
        out[i] = sum;
    }
}

KERNEL(combine, Index single, const void* __restrict__ vectors, const Wide* __restrict__ weights,
       Index count, T* __restrict__ out) {
    if (single) combine_vectors(n, static_cast<const Single*>(vectors), weights, count, out);
    else combine_vectors(n, static_cast<const T*>(vectors), weights, count, out);
}
