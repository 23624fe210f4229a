// The outer loop for one member of a batch; the twin of `batch/refinement.py`.

// A run has gained if any of them has fallen; the best iterate has the least.
struct Sizes {
    double a, b, c;

    __device__ bool operator<(const Sizes& other) const {
        return a != other.a ? a < other.a : b != other.b ? b < other.b : c < other.c;
    }
};

struct Refinement {
    Block& block;
    const Member& member;
    const Workspace& space;
    const Rules& rules;
    double b_norm, scaled_b, tolerance;
    double scale;    // the largest magnitude in A
    bool is_uneven;  // some rows are large enough to hide the others
    bool is_scaled = false;
    Reading now = {};
    Index steps = 0;

    __device__ double tol() const { return tolerance / b_norm; }

    __device__ Sizes sizes(const Reading& of) const {
        return is_scaled ? Sizes{of.scaled, of.kept_norm, of.norm} : Sizes{of.norm, of.norm, of.norm};
    }

    // If asked to, or if large rows will multiply the rounding errors beyond the tolerance.
    __device__ __forceinline__ bool starts_scaled() {
        const bool may_be_lost = rules.is_guarded && is_uneven && !rules.needs_hermitian;
        if (!may_be_lost || now.norm <= tolerance) return rules.is_scaled;
        return member.magnitude_of_product(block) > fmax(rules.guard * b_norm, tolerance / rules.eps);
    }

    __device__ bool trips_guard() const {
        const double reached = fmax(now.norm / b_norm, rules.loose_tolerance);
        return !(now.scaled <= fmax(tol(), rules.guard * fmin(tol(), reached)));
    }

    __device__ Ending verdict() const {
        if (!isfinite(now.norm)) return Ending::NON_FINITE;
        if (is_scaled && !(now.scaled <= tol())) return Ending::NOT_YET;
        if (rules.is_scaled || now.norm <= tolerance) return Ending::CONVERGED;
        const bool is_rounding = now.kept_norm <= tolerance && tolerance < now.norm / rules.within_luck;
        return is_scaled && is_rounding ? Ending::STAGNATED : Ending::NOT_YET;
    }

    __device__ Ending failure(Outcome outcome, bool is_worse, int fruitless, int breakdowns) const {
        if (outcome == DIVERGED) return Ending::DIVERGED;
        if (outcome == INDEFINITE) return Ending::INDEFINITE;
        if (outcome == NON_FINITE) return Ending::NON_FINITE;
        if (steps >= rules.maxiter)
            return is_worse && breakdowns ? Ending::BREAKDOWN : Ending::MAX_ITERATIONS;
        if (fruitless - breakdowns >= rules.most_fruitless_runs) return Ending::STAGNATED;
        return breakdowns >= rules.most_fruitless_breakdowns ? Ending::BREAKDOWN : Ending::NOT_YET;
    }

    // By what factor the next run must cut its residual, and whether that is `kept`.
    __device__ double aim(int misses, bool& is_kept) const {
        is_kept = false;
        if (!is_scaled) return misses ? fmax(0.7 * tolerance / now.norm, 0.01) : tolerance / now.norm;
        double cut = now.scaled > tol() ? tol() / now.scaled : 1;
        if (rules.is_guarded && now.kept_norm > tolerance) cut = fmin(cut, tolerance / now.kept_norm);
        if (cut == 1) return 0.5 * tolerance / now.norm;  // only rounding errors are left
        for (int k = 0; k < min(misses, 3); ++k) cut /= 10;
        is_kept = true;
        return fmax(cut, rules.eps / fmax(now.scaled, 100 * rules.eps));
    }

    // Adds a correction to x. A run with a size of zero has not begun, as x would have to underflow.
    __device__ __forceinline__ Outcome correct(int misses, Run& run) {
        const unsigned n = member.n;
        const bool divides = is_scaled && is_uneven && !rules.needs_hermitian;
        bool is_kept;
        const double cut = aim(misses, is_kept);
        const Wide* vector = is_kept ? member.kept : member.residual;
        const double whole = divides ? member.scaled_norm(block, vector) : is_kept ? now.kept_norm : now.norm;
        const double unit = power_of_two_near(whole), size = whole / unit;
        const Index limit = min(rules.maxiter - steps, rules.restart ? rules.restart : rules.maxiter);
        run = {size, fmax(cut, rules.eps) * size, size / rules.eps, limit, 0};
        if (size == 0) return RUNNING;
        FOR_ROWS(i) {
            space.r()[i] = T(1 / unit * (divides ? divided(vector[i], member.scales[i]) : vector[i]));
            space.d()[i] = T(0);
        }
        const Outcome outcome = METHOD(block, space, rules.eps, run);
        FOR_ROWS(i) member.x[i] = T(Wide(member.x[i]) + unit * Wide(space.d()[i]));
        return outcome;
    }

    // From x, which is in `best` too and reads `now`. Afterwards, `now` is the reading of `best`.
    __device__ __forceinline__ Ending refine() {
        bool is_usable = member.set_up(space, rules, is_scaled && is_uneven, scale);
        Reading least = now;
        Sizes first = sizes(now), lows = first;
        Outcome outcome = RUNNING;
        int misses = 0, fruitless = 0, breakdowns = 0;
        const auto with_best = [&](Ending ending) { return now = least, ending; };
        Ending ending;
        while ((ending = verdict()) == Ending::NOT_YET) {
            ending = failure(outcome, first < sizes(now), fruitless, breakdowns);
            if (ending == Ending::MAX_ITERATIONS) break;
            if (ending != Ending::NOT_YET) return with_best(ending);
            if (!is_usable) return with_best(Ending::BREAKDOWN);
            Run run;
            outcome = correct(misses, run);
            if (run.size == 0) return with_best(Ending::STAGNATED);
            is_usable = run.steps > 0;  // else the same start would fail in the same way
            steps += run.steps, misses += outcome == TARGET;
            now = member.read(block, rules, scaled_b);
            const Sizes last = sizes(now);
            const double gain = outcome == TARGET ? rules.gain_after_missed_target : rules.gain_otherwise;
            if (last.a < gain * lows.a || last.b < gain * lows.b || last.c < gain * lows.c)
                fruitless = breakdowns = 0;
            else
                ++fruitless, breakdowns += outcome == BREAKDOWN;
            lows = {fmin(lows.a, last.a), fmin(lows.b, last.b), fmin(lows.c, last.c)};
            if (isfinite(now.norm) && last < sizes(least)) member.save(), least = now;
        }
        if (ending == Ending::NON_FINITE) return with_best(ending);
        member.save();
        return ending;
    }

    __device__ __forceinline__ Ending solve() {
        now = member.read(block, rules, scaled_b);
        for (is_scaled = starts_scaled();; is_scaled = true) {
            const Ending ending = refine();
            const bool may_trip = rules.is_guarded && !is_scaled && ending == Ending::CONVERGED;
            if (!(may_trip && trips_guard())) return ending;
        }
    }
};
