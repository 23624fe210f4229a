// The fused steps of CG, for any WIDTH. The formulas stand in solvers/methods/cg.py.

// Under a diagonal preconditioner, which must be real, `r` holds z from `weigh` on.
__device__ Real weight_of(const T* diagonal, Index i) {
    return diagonal ? real_part(load_once(diagonal + i / WIDTH)) : 1;
}

KERNEL(weigh, T* r, const T* diagonal, Scalars rho) {
    Wide mine[1] = {};
    FOR_EACH(i) {
        const T residual = r[i], z = weight_of(diagonal, i) * residual;
        mine[0] += real_part(wide_product(residual, z));
        r[i] = z;
    }
    grid_sum(scratch, mine, rho);
}

KERNEL(update_direction, T* __restrict__ d, T* __restrict__ p, const T* __restrict__ z, Scalars rho,
       Scalars previous) {
    const Real alpha = real_part(previous[1]);
    const Real beta = quotient(real_part(rho[0]), real_part(previous[0]));
    FOR_EACH(i) {
        const T old = p[i], sum = load_once(d + i), preconditioned = z[i];
        store_once(d + i, alpha != 0 ? sum + alpha * old : sum);  // after a fault, p may be NaN
        p[i] = preconditioned + beta * old;
    }
}

__device__ Outcome find_fault(double rho, double pq, double previous_rho, double previous_alpha) {
    if (!isfinite(rho) || !isfinite(pq)) return NON_FINITE;
    if (rho == 0 || pq == 0) return INDEFINITE;
    const bool rho_turned = (rho < 0) != (previous_rho < 0);
    const bool alpha_turned = ((rho < 0) != (pq < 0)) != (previous_alpha < 0);
    return previous_rho != 0 && (rho_turned || alpha_turned) ? INDEFINITE : RUNNING;
}

KERNEL(update_residual, Monitor* monitor, T* __restrict__ r, const T* __restrict__ q,
       const T* __restrict__ diagonal, Scalars pq, Scalars rho, Scalars previous) {
    const double old_rho = real_part(rho[0]), curvature = real_part(pq[0]);
    monitor = of_column(monitor);
    const Index fault = monitor->fault ? monitor->fault :
        find_fault(old_rho, curvature, real_part(previous[0]), real_part(previous[1]));
    const double alpha = fault ? 0 : old_rho / curvature;
    Wide mine[2] = {};
    FOR_EACH_BACKWARD(i) {
        const Real weight = weight_of(diagonal, i);
        const T z = r[i] - weight * (Real(alpha) * q[i]), residual = diagonal ? 1 / weight * z : z;
        mine[0] += real_part(wide_product(residual, z));
        mine[1] += abs2(residual);
        r[i] = z;
    }
    if (grid_sum(scratch, mine, rho)) {
        previous[0] = old_rho;
        previous[1] = alpha;
        monitor->fault = fault;
    }
}

KERNEL(settle, const T* d, const T* p, Scalars previous, T* out) {
    const Real alpha = real_part(previous[1]);
    FOR_EACH(i) out[i] = alpha != 0 ? d[i] + alpha * p[i] : d[i];
}
