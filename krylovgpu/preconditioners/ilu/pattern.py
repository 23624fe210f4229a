"""The matrix as it is factorised: permuted, and with its blocks filled out."""

from typing import Literal, TypeAlias

from krylovgpu.backends.arrays import Csr, rows_of_blocks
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
        self.groups: tuple[int, ...] | None = None  # the bounds of the colours, after `eliminated`
        self.eliminated = 0
        self.permutation: ordering.Permutation | None = None
        graph = blocks.block_graph(backend, csr, block, with_diagonal)
        block_order = None
        if name == "multicolor":
            block_order, bounds = ordering.multicolor(backend, graph)
            self.groups = tuple(block * bound for bound in bounds)
        elif name == "rcm":
            block_order = ordering.reverse_cuthill_mckee(backend, graph)
        if block_order is not None:
            order = rows_of_blocks(backend.xp, block_order, block)
            self.permutation = ordering.Permutation(backend, csr, order)

        self._filled = None  # its values are positions in the permuted matrix, or −1
        if graph.nnz * block**2 > csr.nnz:
            if block_order is not None:
                graph = backend.permute(
                    graph, block_order, ordering.inverse_of(backend, block_order)
                )
            full = blocks.fill_out(backend, graph, block)
            permuted = self.permutation.sources if self.permutation else csr
            self._filled = full.with_values(backend.locate(permuted, full.values, full.indices))

    def eliminate_first_color(self) -> None:
        """Leave the first colour to the solver, if that pays."""
        bounds = self.groups or ()
        if len(bounds) > 2 and bounds[1] >= _LEAST_SHARE_ELIMINATED * bounds[-1]:
            self.eliminated = bounds[1]
            self.groups = tuple(bound - bounds[1] for bound in bounds[1:])

    @property
    def leaves_one_color(self) -> bool:
        return self.eliminated > 0 and len(self.groups or ()) == 2

    def matrix(self, csr: Csr) -> Csr:
        return self.filled_out(self.permutation.apply(csr) if self.permutation else csr)

    def filled_out(self, permuted: Csr) -> Csr:
        if self._filled is None:
            return permuted
        return self._filled.with_values(self._backend.take(permuted.values, self._filled.values))

    def callers_row(self, row: int) -> int:
        return int(self.permutation.order[row]) if self.permutation else row
