"""The matrix as it is factorised: permuted, and with its blocks filled out."""

from typing import Literal, TypeAlias

from krylovgpu.backends.arrays import Array, Csr, rows_of_blocks
from krylovgpu.backends.protocol import Backend
from krylovgpu.sparse import blocks, ordering

OrderingName: TypeAlias = Literal["auto", "natural", "multicolor", "rcm"]
# A smaller share of the unknowns saves less than the extra product costs.
_LEAST_SHARE_ELIMINATED = 1 / 16


class FactorPattern:
    """Blocks move as wholes. `with_diagonal` stores a zero wherever the diagonal has a gap."""

    def __init__(
        self, backend: Backend, csr: Csr, name: str, block: int, with_diagonal: bool
    ) -> None:
        self.block, self._backend = block, backend
        self.colors: tuple[int, ...] | None = None  # their bounds
        self.eliminated = 0
        self.permutation: ordering.Permutation | None = None
        graph = blocks.block_graph(backend, csr, block, with_diagonal)
        orders: tuple[Array, ...] = ()  # of the blocks, and its inverse
        if name == "multicolor":
            colored = ordering.multicolor(backend, graph)
            orders = colored.order, colored.position
            self.colors = tuple(block * bound for bound in colored.bounds)
        elif name == "rcm":
            order = ordering.reverse_cuthill_mckee(backend, graph)
            orders = order, ordering.inverse_of(backend, order)
        if orders:
            of_rows = (rows_of_blocks(backend.xp, o, block) if block > 1 else o for o in orders)
            self.permutation = ordering.Permutation(backend, csr, *of_rows)

        self._filled = None  # its values are positions in the permuted matrix, or −1
        if graph.nnz * block**2 > csr.nnz:
            graph = backend.permute(graph, *orders) if orders else graph
            full = blocks.fill_out(backend, graph, block)
            permuted = self.permutation.sources if self.permutation else csr
            self._filled = full.with_values(backend.locate(permuted, full.values, full.indices))

    def eliminate_first_color(self) -> None:
        """Leave the first colour to the solver, if that pays."""
        bounds = self.colors or ()
        if len(bounds) > 2 and bounds[1] >= _LEAST_SHARE_ELIMINATED * bounds[-1]:
            self.eliminated = bounds[1]

    @property
    def groups(self) -> tuple[int, ...] | None:
        """The bounds of the colours that are not eliminated, counted from the first of them."""
        first = self.eliminated
        return self.colors and tuple(bound - first for bound in self.colors if bound >= first)

    @property
    def leaves_one_color(self) -> bool:
        return self.eliminated > 0 and len(self.groups or ()) == 2

    @property
    def is_as_given(self) -> bool:
        """Whether `matrix` returns the caller's own arrays."""
        return self.permutation is None and self._filled is None

    def matrix(self, csr: Csr) -> Csr:
        return self.filled_out(self.permutation.apply(csr) if self.permutation else csr)

    def filled_out(self, permuted: Csr) -> Csr:
        if self._filled is None:
            return permuted
        return self._filled.with_values(self._backend.take(permuted.values, self._filled.values))

    def callers_row(self, row: int) -> int:
        return int(self.permutation.order[row]) if self.permutation else row
