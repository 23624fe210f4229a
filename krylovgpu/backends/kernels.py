"""The signatures of the kernels that every back end has.

Each class stands for the files of its name, as `CG` does for `cpu/cg.py` and `cuda/kernels/cg.cu`.
Scalars are passed in small arrays of the widened type. No kernel acts on a sum that it forms
itself, so sums can be completed across ranks between kernels. `None` for a `diagonal` means ones.
"""

from krylovgpu.backends.arrays import Array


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


class Residual:
    def row_scales(self, indptr: Array, values: Array, scales: Array) -> None: ...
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
    def combine(self, vectors: Array, weights: Array, count: int, out: Array) -> None: ...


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
    def leave(self, wide: int, x: Array, scales: Array, largest_scale: Array, z: Array) -> None: ...


class Scaling:
    def invert_diagonal(
        self, values: Array, positions: Array, least: float, roots: Array, inverses: Array
    ) -> None: ...
    def scale_entries(
        self, indptr: Array, indices: Array, values: Array, left: Array, right: Array, out: Array
    ) -> None: ...
    def l1_weights(
        self,
        indptr: Array,
        indices: Array,
        values: Array,
        roots: Array,
        inverses: Array,
        out: Array,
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


class Aggregation:
    def find_strongest(
        self, indptr: Array, indices: Array, couplings: Array, least_share: float, strongest: Array
    ) -> None: ...
    def grade_connections(
        self,
        indptr: Array,
        indices: Array,
        couplings: Array,
        strongest: Array,
        threshold: float,
        connections: Array,
        keys: Array,
    ) -> None: ...
    def spread_keys(
        self, indptr: Array, indices: Array, connections: Array, keys: Array, nearby: Array
    ) -> None: ...
    def elect_roots(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        nearby: Array,
        this_round: int,
        keys: Array,
        last_open_round: Array,
    ) -> None: ...
    def seed_owners(self, keys: Array, owners: Array) -> None: ...
    def join_neighbours(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        least_connection: int,
        owners: Array,
        out: Array,
    ) -> None: ...
    def mark_roots(self, strongest: Array, owners: Array, is_root: Array) -> None: ...
    def number_rows(
        self, owners: Array, roots_before: Array, count: int, block: int, aggregates: Array
    ) -> None: ...


class Prolongation:
    def orthonormalize(
        self,
        indptr: Array,
        members: Array,
        width: int,
        least_square: float,
        modes: Array,
        coarse_modes: Array,
    ) -> None: ...
    def reach(
        self,
        indptr: Array,
        indices: Array,
        connections: Array,
        longest: int,
        aggregates: Array,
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
        width: int,
        modes: Array,
        basis: Array,
        weights: Array,
        damping: float,
        p_indptr: Array,
        p_indices: Array,
        out: Array,
    ) -> None: ...
