// The stop rule, run by one thread after each step.

#if HAS_WHILE_NODES
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);
#endif

// loop.py reads `outcome`, `step` and `norms` by their places.
struct StopRule : Monitor {
    Index outcome, first_step, last_step, limit;
    unsigned long long deadline;
    double target, ceiling;
    double norms[1];  // one for each step of the burst
};

__device__ inline unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

KERNEL(open_burst, StopRule* rule, Index done, Index most_steps, Index most_nanoseconds,
       double target, double ceiling, Index limit) {
    if (thread_id() > 0) return;
    rule->step = rule->first_step = done;
    rule->fault = rule->outcome = RUNNING;
    rule->last_step = done + most_steps;
    rule->deadline = nanoseconds() + most_nanoseconds;
    rule->target = target;
    rule->ceiling = ceiling;
    rule->limit = limit;
}

// Judges the step just taken. True if the burst goes on.
__device__ bool judge(StopRule* rule, double square) {
    const StopRule now = *rule;
    const double norm = sqrt(square);
    if (now.fault || !isfinite(norm)) {
        rule->outcome = now.fault ? now.fault : NON_FINITE;
        return false;
    }
    const Index step = now.step + 1;
    const Outcome outcome = norm <= now.target   ? TARGET
                            : norm > now.ceiling ? DIVERGED
                            : step >= now.limit  ? LIMIT
                                                 : RUNNING;
    double* norms = rule->norms;
    norms[now.step - now.first_step] = norm;
    rule->step = step;
    rule->outcome = outcome;
    return outcome == RUNNING && step < now.last_step && nanoseconds() < now.deadline;
}

KERNEL(close_step, StopRule* rule, const double* square) {
    if (thread_id() == 0) judge(rule, *square);
}

#if HAS_WHILE_NODES
KERNEL(close_step_in_graph, StopRule* rule, const double* square, unsigned long long condition) {
    if (thread_id() == 0 && !judge(rule, *square)) cudaGraphSetConditional(condition, 0);
}
#endif
