// Matrices whose unknowns come in nodes. The formulas stand in the twin, `nodes.py`.

#include "rows.cuh"
#include "search.cuh"

KERNEL(sample_components, PATTERN, const T* __restrict__ values, Index rows, Index sizes, Index count,
       Index longest, double* __restrict__ out) {
    FOR_EACH(i) {
        const Index sample = i / count, samples = n / count;
        const int row = sample * rows / samples + sample * 7919 % (rows / samples), first = indptr[row];
        Index rest = sizes;
        for (int skipped = 0; skipped < i % count; ++skipped) rest &= rest - 1;
        const int size = __ffsll(rest);
        T sum = T(0);
        double own = 0;
        in_batches<8>(first, min(Index(indptr[row + 1]), first + longest), 1,
                      [&](unsigned k) { return (indices[k] - row) % size ? T(0) : values[k]; },
                      [&](unsigned k, T value) {
                          sum += value;
                          if (indices[k] == row) own = magnitude(value);
                      });
        out[i] = own > 0 ? fmin(1.0, magnitude(sum) / own) : 1;
    }
}

ROW_KERNEL(keep_components, PATTERN, Index size, const int* __restrict__ new_indptr,
           int* __restrict__ out, int* __restrict__ positions) {
    FOR_EACH_ROW(row) {
        const unsigned group = (ALL_LANES >> (32 - row.lanes)) << (lane_id() - row.lane);
        const unsigned end = row.live ? indptr[row.i + 1] : 0;
        int at = new_indptr ? new_indptr[row.i] : 0;
        for (unsigned k = indptr[row.i] + row.lane; __any_sync(ALL_LANES, k < end); k += row.lanes) {
            const int column = k < end ? indices[k] : 0;
            const bool is_kept = k < end && (column - row.i) % int(size) == 0;
            const unsigned kept = __ballot_sync(ALL_LANES, is_kept) & group;
            const int mine = at + __popc(kept & ((1u << lane_id()) - 1));
            if (new_indptr && is_kept) out[mine] = column, positions[mine] = k;
            at += __popc(kept);
        }
        if (!new_indptr && row.leads()) out[row.i] = at;
    }
}

ROW_KERNEL(fill_blocks, PATTERN, const T* __restrict__ values, const T* __restrict__ roots, Index size,
           const int* __restrict__ block_indptr, const int* __restrict__ block_indices,
           T* __restrict__ blocks, double* __restrict__ coupled) {
    struct Entry {
        unsigned column;
        T value;
    };
    const unsigned width = size;
    FOR_EACH_ROW(row) {
        const unsigned node = row.i / width, first = block_indptr[node], end = block_indptr[node + 1];
        const unsigned start = indptr[row.i];
        const T root = roots[row.i];
        double sum = 0;
        row.for_entries(
            indptr, [&](unsigned k) { return Entry{unsigned(indices[k]), root * values[k] * roots[indices[k]]}; },
            [&](unsigned k, Entry entry) {
                const int other = entry.column / width;
                unsigned at = first + (k - start) / width;  // if the blocks are full
                if (block_indices[at] != other) at = lower_bound(block_indices, at, end, other);
                blocks[(Index(at) * width + row.i - node * width) * width + entry.column - other * width] = entry.value;
                if (entry.column != row.i) sum += magnitude(entry.value);
            });
        sum = row.sum(sum);
        if (row.leads()) coupled[row.i] = sum;
    }
}

KERNEL(invert_blocks, PATTERN, const T* __restrict__ blocks, Index size, double least,
       T* __restrict__ roots, T* __restrict__ diagonal, T* weights, double* extremes) {
    double largest = 0;
    FOR_EACH(node) {
        const unsigned end = indptr[node + 1], at = lower_bound(indices, indptr[node], end, node);
        const bool is_stored = at < end && indices[at] == node;
        const Index corner = node * size, rows = n * size;
        const auto W = [&](int r, int c) -> T& { return weights[c * rows + corner + r]; };
        for (int r = 0; r < size; ++r) {
            const T entry = is_stored ? blocks[(at * size + r) * size + r] : T(0);
            const bool is_live = magnitude(entry) > least;
            diagonal[corner + r] = is_live ? entry : T(0);
            roots[corner + r] = is_live ? 1 / sqrt(magnitude(entry)) : 0;
            for (int c = 0; c < size; ++c) W(r, c) = is_stored ? blocks[(at * size + r) * size + c] : T(0);
        }
        for (int k = 0; k < size; ++k) {
            const T entry = diagonal[corner + k];
            const bool is_sound = magnitude(W(k, k)) > fmax(least, 1e-12 * magnitude(entry));
            const T inverse = entry == T(0) ? T(0) : T(1) / (is_sound ? W(k, k) : entry);
            W(k, k) = T(1);
            for (int c = 0; c < size; ++c) W(k, c) = inverse * W(k, c);
            for (int r = 0; r < size; ++r) {
                if (r == k) continue;
                const T factor = W(r, k);
                W(r, k) = T(0);
                for (int c = 0; c < size; ++c) W(r, c) -= factor * W(k, c);
            }
        }
        for (int r = 0; r < size; ++r) largest = fmax(largest, sqrt(magnitude(W(r, r))));
    }
    raise_to(extremes, largest);
}

ROW_KERNEL(block_norms, PATTERN, const T* __restrict__ blocks, Index size, const T* __restrict__ roots,
           double* __restrict__ out) {
    const int width = size;
    FOR_EACH_ROW(row)
        for (unsigned k = indptr[row.i] + row.lane; row.live && k < indptr[row.i + 1]; k += row.lanes) {
            const T *block = blocks + k * size * size, *theirs = roots + indices[k] * size;
            double sum = 0;
            for (int r = 0; r < width; ++r) {
                const T root = roots[row.i * size + r];
                in_batches<3>(0, width, 1, [&](unsigned c) { return root * block[r * width + c] * theirs[c]; },
                              [&](unsigned, T entry) { sum += abs2(entry); });
            }
            out[k] = indices[k] == row.i ? sqrt(sum) : -sqrt(sum);
        }
}

ROW_KERNEL(l1_block_weights, PATTERN, const T* __restrict__ blocks, Index size,
           const T* __restrict__ roots, const T* __restrict__ diagonal, T* __restrict__ weights) {
    const Index rows = (n >> lane_bits) * size;
    FOR_EACH_ROW(row)
        for (int r = 0; r < size; ++r) {
            const Index i = row.i * size + r;
            double total = 0;
            FOR_ENTRIES(k, row, indptr)
                for (int c = 0; c < size; ++c)
                    total += magnitude(blocks[(k * size + r) * size + c]) * real_part(roots[indices[k] * size + c]);
            total = fmax(1.0, row.sum(total) * real_part(roots[i]));
            for (int c = row.lane; row.live && c < size; c += row.lanes)
                weights[c * rows + i] = c == r ? quotient(T(1), Real(total) * diagonal[i]) : T(0);
        }
}
