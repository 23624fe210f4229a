// The stop rule, run after each step by one thread for each column.

#if HAS_WHILE_NODES
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);
#endif

// loop.py reads `outcome`, `step` and `records` by their positions.
struct StopRule : Monitor {
    Index outcome, first_step, last_step, limit;
    unsigned long long deadline;
    double target, ceiling;
    double records[1][3];  // for each step of the burst, the norm and two coefficients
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
    rule->fault = rule->outcome = done < limit ? RUNNING : LIMIT;
    rule->last_step = done + most_steps;
    rule->deadline = nanoseconds() + most_nanoseconds;
    rule->target = target;
    rule->ceiling = ceiling;
    rule->limit = limit;
}

// `square` and `coefficients` hold scalars of `words` doubles each, for each of `width` columns.
#define WATCHED Index* rules, Index width, Index words, const double* square, const double* coefficients

// Judges one column's step. A column that has ended is marked with a fault, which freezes it.
__device__ Outcome judge(StopRule* rule, double square, const double* coefficients, Index stride) {
    const StopRule now = *rule;
    const double norm = sqrt(square);
    if (now.fault || !isfinite(norm))
        return Outcome(rule->fault = rule->outcome = now.fault ? now.fault : NON_FINITE);
    const Index step = now.step + 1;
    const Outcome outcome = norm <= now.target   ? TARGET
                            : norm > now.ceiling ? DIVERGED
                            : step >= now.limit  ? LIMIT
                                                 : RUNNING;
    double* record = rule->records[0] + 3 * (now.step - now.first_step);
    record[0] = norm;
    if (coefficients) record[1] = coefficients[0], record[2] = coefficients[stride];
    rule->step = step;
    rule->fault = rule->outcome = outcome;
    return outcome;
}

// True if the burst goes on. The first warp must call.
__device__ bool judge_all(WATCHED) {
    bool is_running = false, is_late = false;
    if (const int j = lane_id(); j < width) {
        StopRule* rule = reinterpret_cast<StopRule*>(rules + j * MONITOR_WORDS);
        const bool is_last = rule->step + 1 >= rule->last_step || nanoseconds() >= rule->deadline;
        const double* mine = coefficients ? coefficients + j * words : nullptr;
        is_running = judge(rule, square[j * words], mine, width * words) == RUNNING;
        is_late = is_running && is_last;
    }
    return __any_sync(ALL_LANES, is_running) && !__any_sync(ALL_LANES, is_late);
}

KERNEL(close_step, WATCHED) {
    if (thread_id() < 32) judge_all(rules, width, words, square, coefficients);
}

#if HAS_WHILE_NODES
KERNEL(close_step_in_graph, WATCHED, unsigned long long condition) {
    if (thread_id() < 32 && !judge_all(rules, width, words, square, coefficients) && thread_id() == 0)
        cudaGraphSetConditional(condition, 0);
}
#endif
