// CG, BiCGStab and GMRES for one member of a batch; the twin of `batch/methods.py`.
//
// Each solves A d = r from d = 0, for an r whose norm is near 1, with the diagonal preconditioner
// `weights`. It counts its steps in `run`.

// The matrix is cut into slices of 32 rows, each padded with zeros to its longest row and stored by
// columns. So a warp reads consecutive values, with no bank conflicts.
struct Workspace {
    unsigned n;
    const int *slice_starts, *columns;
    T *values, *vectors, *basis;
    Wide* hessenberg;
    Index restart;

    __device__ T* vector(int k) const { return vectors + Index(k) * n; }
    __device__ T* weights() const { return vector(0); }
    __device__ T* r() const { return vector(1); }
    __device__ T* d() const { return vector(2); }

    __device__ int first_slot(unsigned i) const { return __ldg(slice_starts + i / 32) + i % 32; }
    __device__ int end_slot(unsigned i) const { return __ldg(slice_starts + i / 32 + 1); }

    // (A x)ᵢ
    __device__ __forceinline__ T product(const T* x, unsigned i) const {
        T total = T(0);
        const int end = end_slot(i);
#pragma unroll 4
        for (int k = first_slot(i); k < end; k += 32) total += values[k] * x[__ldg(columns + k)];
        return total;
    }
};

struct Run {
    double size, target, ceiling;  // the norm of r, and those at which to end
    Index limit, steps;

    __device__ __forceinline__ Outcome close_step(Block& block, double square) {
        ++steps;
        if (block.must_stop() || !isfinite(square)) return NON_FINITE;
        if (square <= target * target) return TARGET;
        return square > ceiling * ceiling ? DIVERGED : steps >= limit ? LIMIT : RUNNING;
    }
};

__device__ __forceinline__ Outcome cg(Block& block, const Workspace& space, double, Run& run) {
    const unsigned n = space.n;
    T *weights = space.weights(), *r = space.r(), *d = space.d();
    T *p = space.vector(3), *q = space.vector(4);
    double rho = 0, alpha = 0;
    FOR_ROWS(i) p[i] = weights[i] * r[i], rho += real_part(wide_product(r[i], p[i]));
    rho = block.sum(rho);
    for (;;) {
        // q = A p;  α = ρ / pᴴq.  If ρ or pᴴq vanishes or changes sign, A or M is indefinite.
        double pq = 0;
        FOR_ROWS(i) {
            const T entry = q[i] = space.product(p, i);
            pq += real_part(wide_product(p[i], entry));
        }
        pq = block.sum(pq);
        if (!isfinite(rho + pq)) return NON_FINITE;
        if (rho == 0 || pq == 0 || (alpha != 0 && (alpha < 0) != (rho / pq < 0))) return INDEFINITE;
        alpha = rho / pq;
        // r −= α q;  z = M r, in the place of q;  ρ = rᴴz
        double sums[2] = {};
        FOR_ROWS(i) {
            const T entry = r[i] - Real(alpha) * q[i], z = weights[i] * entry;
            r[i] = entry, q[i] = z;
            sums[0] += real_part(wide_product(entry, z)), sums[1] += abs2(entry);
        }
        block.add_up(sums);
        // d += α p;  β = ρ / ρ₋₁;  p = z + β p
        const double beta = sums[0] / rho;
        rho = sums[0];
        FOR_ROWS(i) {
            const T old = p[i], z = q[i];
            d[i] += Real(alpha) * old, p[i] = z + Real(beta) * old;
        }
        if (const Outcome outcome = run.close_step(block, sums[1])) return outcome;
        if (beta < 0) return INDEFINITE;
        __syncthreads();
    }
}

// yᵢ = entry(i);  sums = (wᴴy, yᴴy), and the second is returned.
template <class Entry>
__device__ __forceinline__ double assign_with_dots(Block& block, unsigned n, Wide (&sums)[2],
                                                   T* y, const T* w, Entry entry) {
    sums[0] = sums[1] = Wide(0);
    FOR_ROWS(i) {
        const T value = y[i] = entry(i);
        sums[0] += wide_product(w[i], value), sums[1] += Wide(abs2(value));
    }
    block.add_up(sums);
    return real_part(sums[1]);
}

__device__ __forceinline__ Outcome bicgstab(Block& block, const Workspace& space, double eps, Run& run) {
    const unsigned n = space.n;
    T *weights = space.weights(), *r = space.r(), *d = space.d(), *shadow = space.vector(3);
    T *p = space.vector(4), *v = space.vector(5), *t = space.vector(6), *z = space.vector(7);
    Wide rho = Wide(0);
    FOR_ROWS(i) shadow[i] = p[i] = r[i], z[i] = weights[i] * r[i], rho += Wide(abs2(r[i]));
    rho = block.sum(rho);
    const double tiny = eps / 2 * run.size;  // a product with r̂ is noise at so small a cosine
    Wide sums[2];
    const auto times_z = [&](unsigned i) { return space.product(z, i); };
    for (;;) {
        // v = A M p;  α = ρ / r̂ᴴv;  d += α M p;  s = r − α v, in the place of r
        const double vv = assign_with_dots(block, n, sums, v, shadow, times_z);
        if (!(magnitude(sums[0]) > tiny * sqrt(vv))) return isfinite(vv) ? BREAKDOWN : NON_FINITE;
        const Wide alpha = rho / sums[0];
        FOR_ROWS(i) d[i] += T(alpha) * z[i], z[i] = weights[i] * (r[i] = r[i] - T(alpha) * v[i]);
        __syncthreads();
        // t = A M s;  ω = tᴴs / tᴴt;  d += ω M s;  r = s − ω t;  ρ = r̂ᴴr
        assign_with_dots(block, n, sums, t, r, times_z);
        const Wide omega = quotient(conjugate(sums[0]), sums[1]);
        const double rr = assign_with_dots(block, n, sums, r, shadow, [&](unsigned i) {
            d[i] += T(omega) * z[i];
            return r[i] - T(omega) * t[i];
        });
        if (const Outcome outcome = run.close_step(block, rr)) return outcome;
        if (omega == Wide(0) || magnitude(sums[0]) <= tiny * sqrt(rr)) return BREAKDOWN;
        // β = (ρ / ρ₋₁)(α / ω);  p = r + β (p − ω v)
        const T beta = T(sums[0] / rho * (alpha / omega));
        rho = sums[0];
        FOR_ROWS(i) z[i] = weights[i] * (p[i] = r[i] + beta * (p[i] - T(omega) * v[i]));
        __syncthreads();
    }
}

// One cycle, with modified Gram-Schmidt. Givens rotations turn H into the triangle R.
__device__ __forceinline__ Outcome gmres(Block& block, const Workspace& space, double eps, Run& run) {
    const unsigned n = space.n;
    T *weights = space.weights(), *w = space.r(), *d = space.d(), *z = space.vector(3);
    Wide *cosines = space.hessenberg, *sines = cosines + space.restart;
    Wide *g = sines + space.restart, *R = g + space.restart;
    double nu = run.size, rest = run.size;
    Outcome outcome = RUNNING;
    for (Index j = 0; !outcome; ++j) {
        // vⱼ = w / ν;  w = A M vⱼ
        FOR_ROWS(i) z[i] = weights[i] * (space.basis[j * n + i] = T(1 / nu * Wide(w[i])));
        __syncthreads();
        FOR_ROWS(i) w[i] = space.product(z, i);
        // hₖ = vₖᴴw;  w −= hₖ vₖ;  ν = ‖w‖.  The earlier rotations act on h as it arises.
        Wide *column = R + j * (j + 1) / 2, last = Wide(0);
        double hh = 0, ww = 0;
        for (Index k = 0; k <= j; ++k) {
            const T* v = space.basis + k * n;
            Wide h = Wide(0);
            FOR_ROWS(i) h += wide_product(v[i], w[i]);
            h = block.sum(h), hh += abs2(h);
            FOR_ROWS(i) w[i] -= T(h) * v[i];
            if (k > 0 && threadIdx.x == 0)
                column[k - 1] = conjugate(cosines[k - 1]) * last + sines[k - 1] * h;
            last = k > 0 ? cosines[k - 1] * h - sines[k - 1] * last : h;
        }
        FOR_ROWS(i) ww += abs2(w[i]);
        ww = block.sum(ww), nu = sqrt(ww);
        const double pivot = sqrt(abs2(last) + ww);
        if (!(pivot > 4 * eps * sqrt(hh + ww))) {
            outcome = isfinite(hh + ww) ? BREAKDOWN : NON_FINITE;
            break;
        }
        // The new rotation removes ν, and leaves the least residual in `rest`.
        const Wide cosine = 1 / pivot * last;
        if (threadIdx.x == 0)
            cosines[j] = cosine, sines[j] = nu / pivot, column[j] = pivot, g[j] = rest * conjugate(cosine);
        rest *= -nu / pivot;
        outcome = run.close_step(block, rest * rest);
    }
    // R y = g;  d = M V y
    for (Index k = run.steps - 1; k >= 0; --k) {
        __syncthreads();
        const Wide *column = R + k * (k + 1) / 2, y = g[k] / column[k];
        for (Index i = threadIdx.x; i < k; i += THREADS) g[i] -= y * column[i];
        FOR_ROWS(i) d[i] += T(y) * space.basis[k * n + i];
    }
    FOR_ROWS(i) d[i] = weights[i] * d[i];
    return outcome;
}
