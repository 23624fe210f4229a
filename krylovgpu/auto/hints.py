"""What the user knows of a system beyond its entries."""

from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.backends.ranks import ranks_of
from krylovgpu.errors import InputError
from krylovgpu.inputs.held import HeldArray, HeldMatrix, Matrix, hold
from krylovgpu.preconditioners import AMG, Preconditioner, rigid_body_modes
from krylovgpu.preconditioners.block_size import check_block_size, require_whole_blocks
from krylovgpu.preconditioners.coupled.edges import checked_mesh
from krylovgpu.preconditioners.coupled.fields import checked_labels
from krylovgpu.sparse.blocks import detect_components

_LARGEST_BLOCK = 32


@dataclass(frozen=True, eq=False)
class Hints:
    """Arrays are held as copies."""

    coordinates: ArrayLike | None = None
    block_size: int | None = None
    fields: ArrayLike | None = None
    gradient: Matrix | None = None

    def __post_init__(self) -> None:
        for name in ("coordinates", "fields", "gradient"):
            if isinstance(given := getattr(self, name), str):
                raise InputError(f"{name} must be an array, not {given!r}; read a file first")
            hold(self, name, HeldMatrix if name == "gradient" else HeldArray)
        check_block_size(self.block_size, _LARGEST_BLOCK)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def check(self, backend: Backend, A: Csr) -> None:
        """That they fit `A` in size. The preconditioner that takes them looks deeper."""
        ranks_of(A).require_alike("block_size", self.block_size)
        if self.block_size:
            require_whole_blocks(A, int(self.block_size))
        if isinstance(self.fields, HeldArray):
            checked_labels(backend, self.fields, A)
        if self.gradient is not None and self.coordinates is None:
            raise InputError("gradient needs the nodes' coordinates beside it")
        if self.gradient is None and isinstance(self.coordinates, HeldArray):
            self._check_nodes(A, self.coordinates.shape)

    def check_mesh(self, backend: Backend, A: Csr) -> None:
        """What `AMS` would, for when another method is taken."""
        if isinstance(self.gradient, HeldMatrix) and isinstance(self.coordinates, HeldArray):
            with ranks_of(A).agreeing():
                if A.n:
                    checked_mesh(backend, A, self.gradient, self.coordinates)

    def _check_nodes(self, A: Csr, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[1] not in (1, 2, 3) or ((n := A.n) and not shape[0]):
            raise InputError(
                f"coordinates has shape {shape}; it must be (nodes, 2) or (nodes, 3), with a node "
                "in each row"
            )
        if self.fields is None and n and (n % shape[0] or n // shape[0] > _LARGEST_BLOCK):
            raise InputError(
                f"coordinates has {shape[0]:,} nodes, which does not fit the {n:,} rows of A. "
                "Leave out the nodes whose unknowns were eliminated; for edge elements, pass "
                "gradient too."
            )
        if self.is_for_solid(A) and self.block_size not in (None, 1, shape[1]):
            raise InputError(
                f"block_size is {self.block_size}, but coordinates shows {shape[1]} unknowns a node"
            )

    def is_for_solid(self, A: Csr) -> bool:
        """Whether there is an unknown for each axis of each node."""
        if self.gradient is not None or not isinstance(self.coordinates, HeldArray):
            return False
        nodes, axes = self.coordinates.shape
        return not ranks_of(A).any(axes == 1 or nodes * axes != A.n)

    def multigrid_for_solid(self, backend: Backend, A: Csr, options: AMG) -> AMG:
        assert isinstance(self.coordinates, HeldArray)
        axes, interleaved = self.coordinates.shape[1], options.interleaved
        nodes, centre = self.coordinates.on(backend), None
        if A.halo:  # each rank has the rows of its own nodes
            sums = A.halo.ranks.sum(backend.to_host(nodes.sum(axis=0)))
            interleaved, centre = True, sums * axes / A.halo.total
        elif interleaved == "auto":
            interleaved = detect_components(backend, A, [axes]) == 1
        modes = rigid_body_modes(nodes, interleaved=bool(interleaved), centre=centre)
        return replace(options, near_nullspace=modes, block_size=axes, interleaved=interleaved)

    def applied_to(self, backend: Backend, A: Csr, M: Any) -> tuple[Any, list[str]]:
        """The user's own options with the hints that they lack, and a note on the others."""
        own = vars(M) if isinstance(M, Preconditioner) else {}
        taken = {name for name in self.given if name in own and _is_unset(own[name])}
        unused = self.given.keys() - taken
        if taken:
            M = replace(M, **{name: self.given[name] for name in taken})
        if isinstance(M, AMG) and M.near_nullspace is None and self.is_for_solid(A):
            M, unused = self.multigrid_for_solid(backend, A, M), unused - {"coordinates"}
        return M, [
            f"the preconditioner that was fixed has no use for {name}" for name in sorted(unused)
        ]


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")
