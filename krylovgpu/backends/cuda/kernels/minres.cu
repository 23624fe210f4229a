// The fused steps of MINRES. The formulas stand in solvers/methods/minres.py.

struct State {
    double sign, beta, old_beta, c, s, delta_bar, epsilon, phi_bar, gamma, old_gamma, norm;
    double square, old_square, overlap, allowance;
};

KERNEL(extend, T* __restrict__ u, T* __restrict__ old_u, T* __restrict__ w, T* __restrict__ old_w,
       T* __restrict__ z, const T* __restrict__ q, const T* __restrict__ r,
       const T* __restrict__ diagonal, const State* state, Scalars zq, Scalars zu) {
    const State now = *state;
    const double inverse = quotient(1.0, now.beta), alpha = real_part(zq[0]) * inverse * inverse;
    const Real scale = now.sign * inverse, of_u = alpha * inverse;
    const Real of_old_u = quotient(now.beta, now.old_beta);
    const Real of_w = quotient(now.c * now.delta_bar + now.s * alpha, now.gamma);
    const Real of_old_w = quotient(now.epsilon, now.old_gamma);
    Wide mine[4] = {};
    FOR_EACH_BACKWARD(i) {
        const T last_u = u[i], last_w = w[i], residual = r[i];
        const T next = scale * q[i] - of_u * last_u - of_old_u * old_u[i];
        const T direction = scale * z[i] - of_w * last_w - of_old_w * old_w[i];
        const T preconditioned = weighted(diagonal, i, next);
        u[i] = next, old_u[i] = last_u, w[i] = direction, old_w[i] = last_w, z[i] = preconditioned;
        mine[0] += real_part(wide_product(preconditioned, next));
        mine[1] += abs2(next);
        mine[2] += real_part(wide_product(residual, next));
        mine[3] += abs2(residual);
    }
    grid_sum(scratch, mine, zu);
}

// Turns `state` into the next one, and sets step = c φ̄ / γ.
__device__ Outcome advance(State& state, Scalars zq, Scalars zu, double eps, double& step) {
    const State now = state;
    const double inverse = quotient(1.0, now.beta), alpha = real_part(zq[0]) * inverse * inverse;
    const double beta_square = now.sign * real_part(zu[0]);
    if (!isfinite(now.beta + alpha + beta_square)) return NON_FINITE;
    if (now.beta == 0 || (beta_square <= 0 && real_part(zu[1]) > 0)) return INDEFINITE;
    const double beta = sqrt(beta_square), gamma_bar = now.s * now.delta_bar - now.c * alpha;
    const double gamma = hypot(gamma_bar, beta), norm = fmax(now.norm, hypot(alpha, beta));
    if (gamma <= 10 * eps * norm || now.allowance < 0) return BREAKDOWN;
    const double c = gamma_bar / gamma, s = beta / gamma;
    step = c * now.phi_bar / gamma;
    const double delta = (now.c * now.delta_bar + now.s * alpha) / gamma, epsilon = now.epsilon / gamma;
    const double overlap = -delta * now.square - epsilon * now.overlap;
    const double old_overlap = -delta * now.overlap - epsilon * now.old_square;
    const double square = 1 / (gamma * gamma) - delta * overlap - epsilon * old_overlap;
    const double allowance = now.allowance - eps * norm * norm * fabs(square * step * gamma);
    state = {now.sign, beta, now.beta, c, s, -now.c * beta, now.s * beta, s * now.phi_bar,
             gamma, now.gamma, norm, square, now.square, overlap, allowance};
    return RUNNING;
}

KERNEL(rotate, Monitor* monitor, T* __restrict__ d, T* __restrict__ r, const T* __restrict__ w,
       const T* __restrict__ u, State* state, Scalars zq, Scalars zu, Scalars square, double eps) {
    State next = *state;
    double wide_step = 0;
    if (const Outcome fault = advance(next, zq, zu, eps, wide_step)) {
        if (thread_id() == 0) monitor->fault = fault;
        return;
    }
    const double s2 = next.s * next.s;
    const Real step = wide_step, shrink = s2;
    FOR_EACH(i) {
        const T sum = d[i] + step * w[i], residual = shrink * r[i] - step * u[i];
        d[i] = sum, r[i] = residual;
    }
    if (is_last_block(scratch) && threadIdx.x == 0) {
        *state = next;
        square[0] = magnitude(s2 * (s2 * zu[3] - 2 * wide_step * zu[2]) + wide_step * (wide_step * zu[1]));
    }
}
