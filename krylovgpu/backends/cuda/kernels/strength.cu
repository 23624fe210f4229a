// A level's diagonal, its smoother's weights, and the strength of its connections. The formulas
// stand in the twin, `strength.py`.

#include "connections.cuh"
#include "rows.cuh"
#include "search.cuh"

KERNEL(invert_diagonal, PATTERN, const T* __restrict__ values, double least, T* __restrict__ roots,
       T* __restrict__ inverses, T* __restrict__ sizes, double* extremes) {
    double largest_root = 0, largest_size = 0, faults = 0;
    FOR_EACH(i) {
        const unsigned first = indptr[i], end = indptr[i + 1], at = lower_bound(indices, first, end, i);
        const T entry = at < end && indices[at] == i ? values[at] : T(0);
        const double size = magnitude(entry);
        const bool is_usable = size > least && isfinite(1 / size);
        const double root = is_usable ? 1 / sqrt(size) : 0;
        roots[i] = root;
        if (sizes) sizes[i] = is_usable ? sqrt(size) : 0;
        inverses[i] = is_usable ? T(1) / entry : T(0);
        largest_root = fmax(largest_root, root), largest_size = fmax(largest_size, size);
        if (!is_usable) faults = 1;
    }
    raise_to(extremes, largest_root);
    raise_to(extremes + 1, largest_size);
    raise_to(extremes + 2, faults);
}

__device__ bool only_fixes_a_value(int row, PATTERN, const T* __restrict__ values) {
    for (int k = indptr[row]; k < indptr[row + 1]; ++k)
        if (indices[k] != row && !(values[k] == T(0))) return false;
    return true;
}

// What turns a row so that its diagonal is positive, times its conjugate mode.
__device__ T turn_of(T inverse, T mode) {
    return Real(quotient(1.0, magnitude(inverse))) * inverse * conjugate(mode);
}

ROW_KERNEL(weigh_rows, PATTERN, const T* __restrict__ values, const T* __restrict__ roots,
           const T* __restrict__ inverses, const T* __restrict__ mode, double least_share,
           T* __restrict__ weights, double* __restrict__ strongest) {
    struct Entry {
        int column;
        double size, coupling;
    };
    FOR_EACH_ROW(row) {
        const double root = real_part(roots[row.i]);
        const T inverse = inverses[row.i], turn = turn_of(inverse, mode[row.i]);
        double total = 0, most = 0, net = 0, own = 0;
        row.for_entries(
            indptr,
            [&](unsigned k) {
                const int j = indices[k];
                const T value = values[k];
                return Entry{j, magnitude(value) * real_part(roots[j]), real_part(turn * value * mode[j])};
            },
            [&](unsigned, Entry entry) {
                if (!(entry.size * root > 2 && only_fixes_a_value(entry.column, indptr, indices, values)))
                    total += entry.size;
                if (entry.column == row.i) own = fabs(entry.coupling);
                else most = fmax(most, -entry.coupling), net -= entry.coupling;
            });
        total = row.sum(total) * root, most = row.greatest(most), net = row.sum(net), own = row.sum(own);
        if (!row.leads()) continue;
        weights[row.i] = Real(quotient(1.0, total)) * inverse;
        strongest[row.i] = own > 0 && net >= least_share * own ? most : 0;
    }
}

ROW_KERNEL(grade_connections, PATTERN, const T* __restrict__ values, const T* __restrict__ inverses,
           const T* __restrict__ mode, const double* __restrict__ strongest, double threshold,
           Connection* __restrict__ connections, unsigned* __restrict__ keys) {
    struct Entry {
        double size, theirs;
    };
    FOR_EACH_ROW(row) {
        const T turn = turn_of(inverses[row.i], mode[row.i]);
        const double mine = strongest[row.i], to_grade = quotient(126.0, mine);
        unsigned best = 0;
        row.for_entries(
            indptr,
            [&](unsigned k) {
                const int j = indices[k];
                const double size = -real_part(turn * values[k] * mode[j]);
                return Entry{j == row.i ? 0 : size, strongest[j]};
            },
            [&](unsigned k, Entry entry) {
                unsigned connection = 0;
                if (mine > 0 && entry.size > 0 && entry.size >= threshold * mine) {
                    connection = 1 + min(126u, unsigned(entry.size * to_grade + 0.5));
                    connection += entry.theirs > 0 && entry.size >= threshold * entry.theirs ? MUTUAL : 0;
                }
                connections[k] = connection;
                best = max(best, connection);
            });
        best = row.greatest(best);
        if (row.leads()) keys[row.i] = best >= MUTUAL ? priority(row.i) : OUT;
    }
}
