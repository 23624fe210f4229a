// The fused steps of BiCGStab, for any WIDTH. The formulas stand in solvers/methods/bicgstab.py.

KERNEL(update_direction, T* p, const T* r, const T* v, const T* diagonal, T* mp, Scalars rho,
       Scalars previous) {
    const T omega = T(previous[2]);
    const T beta = T(quotient(rho[0], previous[0]) * quotient(previous[1], previous[2]));
    FOR_EACH(i) {
        const T next = r[i] + beta * (p[i] - omega * v[i]);
        if (diagonal) mp[i] = weighted(diagonal, i, next);
        p[i] = next;
    }
}

KERNEL(take_half_step, T* r, const T* v, const T* diagonal, T* ms, Scalars rho,
       Scalars shadow_v) {
    const T alpha = T(quotient(rho[0], shadow_v[0]));
    FOR_EACH_BACKWARD(i) {
        const T next = r[i] - alpha * v[i];
        if (diagonal) ms[i] = weighted(diagonal, i, next);
        r[i] = next;
    }
}

__device__ Outcome find_fault(Index step, Scalars rho, Scalars shadow_v, Scalars st,
                              Scalars previous, double tiny) {
    if (!isfinite(magnitude(rho[0]) + real_part(shadow_v[1]) + real_part(st[1]))) return NON_FINITE;
    tiny *= sqrt(real_part(previous[3]));
    const bool broken = magnitude(rho[0]) <= tiny * sqrt(real_part(rho[1])) ||
                        magnitude(shadow_v[0]) <= tiny * sqrt(real_part(shadow_v[1])) ||
                        (step > 0 && previous[2] == Wide(0));
    return broken ? BREAKDOWN : RUNNING;
}

// ms is r itself when there is no preconditioner.
KERNEL(finish_step, Monitor* monitor, T* d, T* r, const T* mp, const T* ms, const T* t,
       const T* shadow, Scalars rho, Scalars shadow_v, Scalars st, Scalars previous,
       double tiny) {
    monitor = of_column(monitor);
    const Index fault = monitor->fault ? monitor->fault :
        find_fault(monitor->step, rho, shadow_v, st, previous, tiny);
    const Wide old_rho = rho[0];
    const Wide alpha = quotient(old_rho, shadow_v[0]), omega = quotient(conjugate(st[0]), st[1]);
    Wide mine[2] = {};
    FOR_EACH_BACKWARD(i) {
        if (fault) break;
        const T sum = d[i] + (T(alpha) * mp[i] + T(omega) * ms[i]);
        const T next = r[i] - T(omega) * t[i];
        mine[0] += wide_product(shadow[i], next);
        mine[1] += abs2(next);
        d[i] = sum;
        r[i] = next;
    }
    if (grid_sum(scratch, mine, rho)) {
        previous[0] = old_rho;
        previous[1] = alpha;
        previous[2] = omega;
        monitor->fault = fault;
    }
}
