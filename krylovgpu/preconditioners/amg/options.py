"""The public options of algebraic multigrid, and the choices behind "auto"."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from krylovgpu.backends.arrays import Array, Csr
from krylovgpu.backends.protocol import Backend
from krylovgpu.errors import InputError
from krylovgpu.inputs import options
from krylovgpu.inputs.properties import is_hermitian
from krylovgpu.operators.operator import Operator
from krylovgpu.preconditioners.amg import smoothers
from krylovgpu.preconditioners.amg.coarsening import SmoothedAggregation
from krylovgpu.preconditioners.amg.finest import ByBlocks, ByComponents, Finest
from krylovgpu.preconditioners.amg.hierarchy import Hierarchy
from krylovgpu.preconditioners.amg.imported import ImportedLevels
from krylovgpu.preconditioners.amg.modes import Modes, constant_modes
from krylovgpu.preconditioners.amg.multigrid import BuiltMultigrid, Multigrid
from krylovgpu.preconditioners.amg.nodes import Nodes, settle_nodes
from krylovgpu.preconditioners.block_size import check_block_size
from krylovgpu.preconditioners.by_nodes import (
    Interleaved,
    check_interleaved,
    node_by_node,
    separate_components,
    with_whole_nodes,
)
from krylovgpu.preconditioners.options import Precision, Preconditioner
from krylovgpu.sparse.sampling import Extent, total_rows

_LARGEST_BLOCK = 32
_SHORTEST_COUPLED_ROWS = 9  # two components on triangles have 14 entries, less any zeros
_MOST_SWEEPS, _MOST_COARSE_ROWS = 100, 5000
_BY_COMPONENTS = (
    "coarsened each component by itself; for a solid, near_nullspace=kg.rigid_body_modes(nodes) "
    "takes several times fewer steps"
)


@dataclass(frozen=True, repr=False, kw_only=True)
class _CycleOptions(Preconditioner):
    smoother: Literal["auto", "chebyshev", "l1_jacobi"] = "auto"
    sweeps: int | None = None
    precision: Precision = "auto"
    coarse_rows: int = 500
    cycle: Literal["auto", "V", "W"] = "auto"

    def __post_init__(self) -> None:
        options.choice("smoother", self.smoother, ["auto", *smoothers.BY_NAME])
        options.choice("precision", self.precision, get_args(Precision))
        options.choice("cycle", self.cycle, ["auto", "V", "W"])
        options.count("coarse_rows", self.coarse_rows, least=1, most=_MOST_COARSE_ROWS)
        if self.sweeps is not None:
            options.count("sweeps", self.sweeps, least=1, most=_MOST_SWEEPS)

    def build(self, A: Any, device: str = "auto", *, check: bool = True) -> BuiltMultigrid:
        return BuiltMultigrid(self, A, device, check)

    def _with_smoother(self, hermitian: bool) -> Any:
        """Chebyshev polynomials are small on the real axis only."""
        automatic = "chebyshev" if hermitian else "l1_jacobi"
        smoother: Any = automatic if self.smoother == "auto" else self.smoother
        return replace(self, smoother=smoother)


@dataclass(frozen=True, repr=False)
class AMG(_CycleOptions):
    """One cycle of smoothed aggregation multigrid, for large elliptic systems.

    Parameters
    ----------
    near_nullspace : array of shape (n,) or (n, k), optional
        Vectors that `A` maps almost to zero, such as `rigid_body_modes` for elasticity. By
        default, one constant vector for each unknown of a node.
    block_size : int, optional
        The unknowns of a node, which are consecutive rows. By default that of a BSR matrix, or the
        size from 2 to 8 that fits the pattern best, or else 1. Where the row sums show that they
        are fewer fields, as in a discontinuous Galerkin cell, it takes a divisor.
    interleaved : bool or "auto"
        `False` if all nodes' first unknowns come first, then all their second ones, and so on. By
        default the pattern tells.
    strength : float
        From 0 to 1. A connection counts if it is at least this share of the strongest in its row.
    smoother : {"auto", "chebyshev", "l1_jacobi"}
        By default Chebyshev for a Hermitian matrix and ℓ1-Jacobi for any other.
    sweeps : int, optional
        Before and after each coarse correction; Chebyshev's degree. By default 1, or 2 on blocks,
        and one more on small levels.
    precision : {"auto", "full", "single"}
        That of the cycle. By default single, unless the matrix is too ill-conditioned for it.
    coarse_rows : int
        A level with no more rows than this, at most 5,000, is the last, and is solved exactly.
    cycle : {"auto", "V", "W"}
        A W-cycle visits the first two coarse levels twice. By default whichever should be faster.
    per_rank : bool
        On a `DistributedMatrix`, give each rank a hierarchy of its own, for its diagonal block. A
        cycle then sends no messages, but the steps grow with the ranks.

    Examples
    --------
    >>> import numpy as np, krylovgpu as kg
    >>> A = kg.gallery.poisson((100, 100))
    >>> kg.CG(A, preconditioner=kg.AMG()).solve(np.ones(10_000)).iterations < 25
    True
    """

    near_nullspace: ArrayLike | None = None
    block_size: int | None = None
    _: KW_ONLY
    strength: float = 0.3
    interleaved: Interleaved = "auto"
    per_rank: bool = False
    _takes_shared = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_block_size(self.block_size, _LARGEST_BLOCK)
        check_interleaved(self.interleaved)
        options.flag("per_rank", self.per_rank)
        if options.non_negative("strength", self.strength) > 1:
            raise InputError(f"strength must be from 0 to 1, not {self.strength!r}")
        if self.near_nullspace is not None and not isinstance(self.near_nullspace, Modes):
            object.__setattr__(self, "near_nullspace", Modes(self.near_nullspace))

    @staticmethod
    def from_pyamg(ml: Any, **cycle: Any) -> "PyamgHierarchy":
        """Apply the levels of a PyAMG `MultilevelSolver` with our kernels, on either device.

        The keywords are `smoother`, `sweeps`, `precision`, `coarse_rows` and `cycle`. Our cycle,
        smoother and coarse solve take the place of PyAMG's, and `notes` says so.

        Examples
        --------
        >>> import numpy as np, pyamg, krylovgpu as kg
        >>> A = kg.gallery.poisson((100, 100))
        >>> classical = kg.AMG.from_pyamg(pyamg.ruge_stuben_solver(A))
        >>> kg.CG(A, preconditioner=classical).solve(np.ones(10_000)).converged
        True
        """
        return PyamgHierarchy(ImportedLevels(ml), **cycle)

    def _shared_settings(self) -> object:
        return None if self.per_rank else (super()._shared_settings(), repr(self.near_nullspace))

    def _set_up(self, backend: Backend, csr: Csr) -> Operator:
        nodes = settle_nodes(backend, csr, self.block_size, _LARGEST_BLOCK)
        given, whole = self.near_nullspace, Extent.of(csr)
        modes = given.for_matrix(backend, csr) if isinstance(given, Modes) else None
        may_be_apart = whole.n > self.coarse_rows and whole.mean_length >= _SHORTEST_COUPLED_ROWS
        count = 1
        if self.interleaved != "auto" or (may_be_apart and not nodes.are_fields):
            count = separate_components(backend, csr, self.interleaved, self.block_size)

        def set_up(A: Csr, in_order: Callable[[Array], Array]) -> Operator:
            ordered = None if modes is None else in_order(modes)
            if count == 1:
                return self._on_nodes(backend, A, nodes, ordered)
            settled = replace(self, block_size=count, interleaved=False)
            found = settle_nodes(backend, A, count, _LARGEST_BLOCK)
            return settled._on_nodes(backend, A, found, ordered)

        if count == 1:
            return with_whole_nodes(backend, csr, nodes.size, "AMG", set_up)
        return node_by_node(backend, csr, count, "AMG", set_up)

    def _on_nodes(self, backend: Backend, csr: Csr, nodes: Nodes, modes: Array) -> Multigrid:
        hermitian = is_hermitian(backend, csr)
        notes, finest = nodes.notes, Finest(backend, modes)
        by_components = (
            modes is None and hermitian and nodes.are_fields and total_rows(csr) > self.coarse_rows
        )
        has_blocks = not by_components and (
            nodes.size > 1 or (modes is not None and modes.shape[1] > 1)
        )
        settled = self._with_smoother(hermitian)
        if self.interleaved and (nodes.size > 1 or self.block_size):
            settled = replace(settled, block_size=nodes.size)
        if by_components:
            finest = ByComponents(backend, csr, nodes.size)
            notes += (_BY_COMPONENTS,)
        elif has_blocks:
            modes = constant_modes(backend, csr.n, nodes.size) if modes is None else modes
            is_estimated = hermitian and settled.smoother == "chebyshev"
            finest = ByBlocks(backend, csr, modes, nodes.size, is_estimated)
        coarsening = SmoothedAggregation(float(self.strength), hermitian, self.coarse_rows)
        hierarchy = Hierarchy(finest, coarsening, hermitian, self.coarse_rows)
        return Multigrid(backend, csr, hierarchy, settled, notes)


@dataclass(frozen=True, repr=False)
class PyamgHierarchy(_CycleOptions):
    """What `AMG.from_pyamg` returns: options like any other, for a solver or for `build`."""

    _levels: ImportedLevels

    def _set_up(self, backend: Backend, csr: Csr) -> Multigrid:
        theirs = self._levels.finest(backend, csr)
        hermitian = self._levels.are_symmetric and is_hermitian(backend, theirs)
        settled = replace(self._with_smoother(hermitian), sweeps=self.sweeps or 2)
        notes = self._levels.replacements(f"{settled.smoother} (sweeps={settled.sweeps})")
        if theirs is not csr:
            notes += ("PyAMG's levels were built for another matrix, so update leaves them alone",)
        coarsening = self._levels.then(
            SmoothedAggregation(AMG.strength, hermitian, self.coarse_rows)
        )
        hierarchy = Hierarchy(Finest(backend, None), coarsening, hermitian, self.coarse_rows)
        return Multigrid(backend, theirs, hierarchy, settled, notes, frozen=theirs is not csr)

    def __repr__(self) -> str:
        return super().__repr__().replace("PyamgHierarchy(_levels=", "AMG.from_pyamg(")
