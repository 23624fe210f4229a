"""The signatures of the kernels that every back end has.

Each class stands for the files of its name, as `CG` does for `cpu/cg.py` and `cuda/kernels/cg.cu`.
Scalars are passed in small arrays of the widened type. No kernel acts on a sum that it forms
itself, so sums can be completed across ranks between kernels. `None` for a `diagonal` means ones.
"""

from krylovgpu.backends.arrays import Array

SHARES_AT_ONCE = 12  # `Span.shares` takes no more vectors than this, and may write as many sums


def file_of(family: type) -> str:
    return family.__name__.lower()


class Vectors:
    def dots(self, w: Array, y: Array, sums: Array) -> None: ...
    def scaled_square(self, wide: Array, factor: float, sums: Array) -> None: ...
    def accumulate(self, x: Array, factor: float, d: Array, out: Array) -> None: ...
    def multiply_blocks(self, size: int, blocks: Array, x: Array, y: Array) -> None: ...
    def gather(self, positions: Array, x: Array, out: Array) -> None: ...
    def add_at(self, positions: Array, x: Array, y: Array) -> None: ...
    def share_along(self, q: Array, x: Array, share: Array) -> None: ...
    def remove_share(self, q: Array, share: Array, x: Array, out: Array) -> None: ...


class Span:
    """`vectors` has one in each row, of the widened type."""

    def shares(self, vectors: Array, count: int, x: Array, sums: Array) -> None: ...
    def add_combination(
        self, vectors: Array, weights: Array, count: int, x: Array, out: Array
    ) -> None: ...
    def reflect(self, vectors: Array, normal: Array, count: int) -> None: ...


class Residual:
    def row_scales(self, indptr: Array, values: Array, scales: Array) -> None: ...
    def find_imbalance(self, indptr: Array, values: Array, level: float, found: Array) -> None: ...
    def subtract(
        self,
        b: Array,
        x: Array,
        r: Array,
        level: float,
        scales: Array,
        factor: float,
        kept: Array,
        sums: Array,
    ) -> None: ...


class CG:
    def weigh(self, r: Array, diagonal: Array, rho: Array) -> None: ...
    def update_direction(
        self, d: Array, p: Array, z: Array, rho: Array, previous: Array
    ) -> None: ...
    def update_residual(
        self,
        monitor: Array,
        r: Array,
        q: Array,
        diagonal: Array,
        pq: Array,
        rho: Array,
        previous: Array,
    ) -> None: ...
    def settle(self, d: Array, p: Array, previous: Array, out: Array) -> None: ...


class BiCGStab:
    def update_direction(
        self, p: Array, r: Array, v: Array, diagonal: Array, mp: Array, rho: Array, previous: Array
    ) -> None: ...
    def take_half_step(
        self, r: Array, v: Array, diagonal: Array, ms: Array, rho: Array, shadow_v: Array
    ) -> None: ...
    def finish_step(
        self,
        monitor: Array,
        d: Array,
        r: Array,
        mp: Array,
        ms: Array,
        t: Array,
        shadow: Array,
        rho: Array,
        shadow_v: Array,
        st: Array,
        previous: Array,
        tiny: float,
    ) -> None: ...


class GMRES:
    def normalize(self, u: Array, square: Array, diagonal: Array, out: Array) -> None: ...
    def keep(self, monitor: Array, z: Array, directions: Array) -> None: ...
    def keep_single(self, monitor: Array, z: Array, unit: Array, directions: Array) -> None: ...
    def project(
        self, monitor: Array, basis: Array, u: Array, w: Array, square: Array, sums: Array
    ) -> None: ...
    def orthogonalize(
        self, monitor: Array, basis: Array, u: Array, w: Array, square: Array, sums: Array
    ) -> None: ...
    def extend(
        self,
        monitor: Array,
        columns: Array,
        height: int,
        sums: Array,
        square: Array,
        t: Array,
        estimate: Array,
        eps: float,
    ) -> None: ...
    def combine(
        self, single: int, vectors: Array, weights: Array, count: int, out: Array
    ) -> None: ...


class MINRES:
    def extend(
        self,
        u: Array,
        old_u: Array,
        w: Array,
        old_w: Array,
        z: Array,
        q: Array,
        r: Array,
        diagonal: Array,
        state: Array,
        zq: Array,
        zu: Array,
    ) -> None: ...
    def rotate(
        self,
        monitor: Array,
        d: Array,
        r: Array,
        w: Array,
        u: Array,
        state: Array,
        zq: Array,
        zu: Array,
        square: Array,
        eps: float,
    ) -> None: ...


class Cycle:
    def enter(
        self, wide: int, r: Array, scales: Array, weights: Array, step: float, b: Array, x: Array
    ) -> None: ...
    def enter_blocks(
        self,
        wide: int,
        r: Array,
        scales: Array,
        size: int,
        weights: Array,
        step: float,
        b: Array,
        x: Array,
    ) -> None: ...
    def leave(
        self,
        wide: int,
        x: Array,
        scales: Array,
        largest_scale: Array,
        z: Array,
        r: Array,
        sums: Array,
    ) -> None: ...


class Reduction:
    def cut_extension(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        count: int,
        inverses: Array,
        starts: Array,
        columns: Array,
        out: Array,
    ) -> None: ...
    def invert_pivots(
        self, indptr: Array, indices: Array, values: Array, is_cholesky: int, inverses: Array
    ) -> None: ...


class Strength:
    def invert_diagonal(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        least: float,
        roots: Array,
        inverses: Array,
        sizes: Array,
        extremes: Array,
    ) -> None: ...
    def weigh_rows(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        roots: Array,
        inverses: Array,
        mode: Array,
        least_share: float,
        weights: Array,
        strongest: Array,
    ) -> None: ...
    def grade_connections(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        inverses: Array,
        mode: Array,
        strongest: Array,
        threshold: float,
        connections: Array,
        keys: Array,
    ) -> None: ...


class Rounds:
    def nominate(self, first: int, keys: Array) -> None: ...
    def look_around(
        self, indptr: Array, indices: Array, connections: Array, keys: Array, nearby: Array
    ) -> None: ...
    def decide(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        nearby: Array,
        keys: Array,
        undecided: Array,
    ) -> None: ...
    def join(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        least_connection: int,
        own: int,
        below: int,
        roots: Array,
        out: Array,
    ) -> None: ...


class Prolongation:
    def orthonormalize(
        self,
        indptr: Array,
        members: Array,
        width: int,
        least_square: float,
        modes: Array,
        basis: Array,
        coarse_modes: Array,
    ) -> None: ...
    def list_reached(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        longest: int,
        aggregates: Array,
        p_indptr: Array,
        out: Array,
    ) -> None: ...
    def smooth(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        connections: Array,
        longest: int,
        aggregates: Array,
        mode: Array,
        basis: Array,
        weights: Array,
        damping: float,
        p_indptr: Array,
        p_indices: Array,
        out: Array,
    ) -> None: ...
    def smooth_blocks(
        self,
        p_indptr: Array,
        p_indices: Array,
        products: Array,
        indptr: Array,
        longest: int,
        aggregates: Array,
        size: int,
        width: int,
        basis: Array,
        weights: Array,
        damping: float,
        out: Array,
    ) -> None: ...


class Nodes:
    def sample_components(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        rows: int,
        sizes: int,
        count: int,
        longest: int,
        out: Array,
    ) -> None: ...
    def keep_components(
        self,
        indptr: Array,
        indices: Array,
        size: int,
        new_indptr: Array,
        out: Array,
        positions: Array,
    ) -> None: ...
    def fill_blocks(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        roots: Array,
        size: int,
        block_indptr: Array,
        block_indices: Array,
        blocks: Array,
        coupled: Array,
    ) -> None: ...
    def invert_blocks(
        self,
        indptr: Array,
        indices: Array,
        blocks: Array,
        size: int,
        least: float,
        roots: Array,
        diagonal: Array,
        weights: Array,
        extremes: Array,
    ) -> None: ...
    def block_norms(
        self, indptr: Array, indices: Array, blocks: Array, size: int, roots: Array, out: Array
    ) -> None: ...
    def l1_block_weights(
        self,
        indptr: Array,
        indices: Array,
        blocks: Array,
        size: int,
        roots: Array,
        diagonal: Array,
        weights: Array,
    ) -> None: ...


class Dense:
    def fill_dense(
        self,
        indptr: Array,
        indices: Array,
        blocks: Array,
        size: int,
        scales: Array,
        dense: Array,
        columns: Array,
    ) -> None: ...
