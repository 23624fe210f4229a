// One system of a batch, as the caller gave it; the twin of `batch/member.py`.

#define FOR_ENTRIES(k, i) for (int k = __ldg(indptr + i), end = __ldg(indptr + i + 1); k < end; ++k)

// Part by part, as the reciprocal of a tiny scale would overflow.
__device__ inline Wide divided(Wide a, double scale) {
#if IS_COMPLEX
    return {a.re / scale, a.im / scale};
#else
    return a / scale;
#endif
}

struct Reading {
    double norm, kept_norm, scaled;
};

struct Inspection {
    double least_scale, greatest_scale;
    bool is_finite;
    int first_asymmetry;  // or −1
};

struct Member {
    unsigned n;
    const int *indptr, *indices, *diagonal, *mirrors;
    const GIVEN* values;
    const T* b;
    T *best, *x;            // the row of the answer, and the iterate
    double* scales;         // D, the largest magnitude in each row
    Wide *residual, *kept;  // the second without its rounding errors

    // As `first_asymmetry` in structure.cu, for entry k of row i.
    __device__ bool is_asymmetric(unsigned i, int k, double tolerance) const {
        const int mirror = __ldg(mirrors + k);
        const GIVEN gap = mirror >= 0 ? values[k] - conjugate(values[mirror]) : values[k];
        if (gap == GIVEN(0) || magnitude(gap) <= tolerance * magnitude(values[k])) return false;
        const int mine = diagonal[i], other = diagonal[indices[k]];
        if (mine < 0 || other < 0) return true;
        return magnitude(gap) > tolerance * sqrt(magnitude(values[mine])) * sqrt(magnitude(values[other]));
    }

    // The one pass that checks the input. It also fills in `scales` and the start.
    __device__ __forceinline__ Inspection inspect(Block& block, const Rules& rules, const T* x0) const {
        double most[] = {-infinity(), 0, 0, -infinity()};  // what is wanted least is negated
        FOR_ROWS(i) {
            const T start = x0 ? x0[i] : T(0);
            bool found = is_finite(b[i]) && is_finite(start);
            double largest = 0;
            FOR_ENTRIES(k, i) {
                found &= is_finite(T(values[k]));
                largest = fmax(largest, magnitude(values[k]));
                if (rules.checks_hermitian && is_asymmetric(i, k, rules.asymmetry))
                    most[3] = fmax(most[3], double(-k));
            }
            scales[i] = largest = largest > 0 ? largest : 1;
            best[i] = x[i] = start;
            most[0] = fmax(most[0], -largest), most[1] = fmax(most[1], largest);
            if (!found) most[2] = 1;
        }
        block.reduce(most, [](double a, double b) { return fmax(a, b); });
        return {-most[0], most[1], most[2] == 0, isfinite(most[3]) ? int(-most[3]) : -1};
    }

    // ‖D⁻¹ vector‖
    template <class V> __device__ __forceinline__ double scaled_norm(Block& block, const V* vector) const {
        return block.norm(n, [&](unsigned i) { return divided(Wide(vector[i]), scales[i]); });
    }

    // Forms the true residual of x, as `TrueResidual.read` does.
    __device__ __forceinline__ Reading read(Block& block, const Rules& rules, double scaled_b) const {
        __syncthreads();
        bool has_dropped = false;
        FOR_ROWS(i) {
            Wide product = Wide(0);
            double size = abs1(b[i]);
#pragma unroll 4
            FOR_ENTRIES(k, i) {
                const Wide value = Wide(values[k]), entry = Wide(x[__ldg(indices + k)]);
                product += value * entry, size += abs1(value) * abs1(entry);
            }
            const Wide entry = Wide(b[i]) - product + 0.0 * Wide(x[i]);  // NaN where x is not finite
            const bool is_rounding = abs1(entry) <= rules.rounding * size && isfinite(size);
            residual[i] = entry, kept[i] = is_rounding ? Wide(0) : entry;
            has_dropped |= is_rounding;
        }
        has_dropped = __syncthreads_or(has_dropped);
        const auto dropped = [&](unsigned i) { return divided(residual[i] - kept[i], scales[i]); };
        if (has_dropped && block.norm(n, dropped) > rules.most_rounding * scaled_b)  // x has blown up
            FOR_ROWS(i) kept[i] = residual[i];
        const double norm = block.norm(n, [&](unsigned i) { return residual[i]; });
        const double kept_norm = has_dropped ? block.norm(n, [&](unsigned i) { return kept[i]; }) : norm;
        const double scaled = scaled_norm(block, kept);
        return {norm, kept_norm, 0 < scaled_b && isfinite(scaled_b) ? scaled / scaled_b : infinity()};
    }

    // ‖|A| |D⁻¹b|‖, which foretells the rounding errors in A x.
    __device__ __forceinline__ double magnitude_of_product(Block& block) const {
        return block.norm(n, [&](unsigned i) {
            double size = 0;
            FOR_ENTRIES(k, i) size += abs1(values[k]) * (abs1(b[indices[k]]) / scales[indices[k]]);
            return size;
        });
    }

    // Fills in the method's matrix and weights, and returns whether those are finite.
    // The twin says what the weights are.
    __device__ __forceinline__ bool set_up(const Workspace& space, const Rules& rules, bool evens_rows,
                                           double scale) const {
        const bool divides = evens_rows && !rules.needs_hermitian;
        const double plain = power_of_two_near(scale);
        bool is_usable = true;
        FOR_ROWS(i) {
            const auto value = [&](int k) {
                return divides ? T(divided(Wide(values[k]), scales[i])) : T(values[k]);
            };
            int slot = space.first_slot(i);
            FOR_ENTRIES(k, i) space.values[slot] = value(k), slot += 32;
            for (const int end = space.end_slot(i); slot < end; slot += 32) space.values[slot] = T(0);
            const Real size = divides ? 1 : evens_rows ? scales[i] : plain;
            const T pivot = rules.is_jacobi ? value(diagonal[i]) : T(size);
            is_usable &= is_finite(space.weights()[i] = T(1) / pivot);
        }
        return !__syncthreads_or(!is_usable);
    }

    __device__ void save() const { FOR_ROWS(i) best[i] = x[i]; }
};
