"""A feed-forward network: up through some RBMs, and then down through others."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._core import forward
from .._core import rows as found
from .._core.network import Network
from .._core.rows import Rows
from .._layers.coding import Coding
from .._layers.dataset import Dataset
from .._layers.parameters import Parameters
from .._model import Key, RandomStream
from .._storage import Tree
from .._table import BLOCK_ROWS, Index, Table

Order = NDArray[np.int64]

STREAMED_VALUES = 1 << 21
"""How many activities are held at a time. Fewer would not repay starting the threads."""


class Pathway:
    """Each link uses an RBM's weights, and the bias of the layer that it leads to."""

    def __init__(self, up: Sequence[Parameters], down: Sequence[Parameters] = ()) -> None:
        self.up, self.down = list(up), list(down)
        self.source = up[0].visible if up else down[0].hidden
        self.target = down[-1].visible if down else up[-1].hidden

    @cached_property
    def network(self) -> Network:
        return Network([p.machine for p in self.up], [p.machine for p in self.down])

    def copy(self) -> Self:
        """One that training may change."""
        return type(self)([p.copy() for p in self.up], [p.copy() for p in self.down])

    def outputs(
        self,
        table: Table,
        n_threads: int,
        order: Order | None = None,
        *,
        key: Key | None = None,
        places: NDArray[np.uint32] | None = None,
        probabilities: bool = False,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """The last layer's values. Layers pass on their means, or samples if there is a `key`.

        Rows with equal `places` are sampled with the same noise. If the last layer is one
        categorical column, `probabilities` asks for those of its categories.
        """
        coding = self._categories if probabilities else self.target
        layer = coding.layer() if probabilities else None
        if out is None:
            shape = table.n_rows if order is None else len(order), coding.n_columns
            out = np.empty(shape, self.down[-1].dtype if self.down else np.float32)
        for block in self.source.blocks(table, order):
            span = slice(block.first, block.first + len(block))
            some = None if places is None else places[span]
            flags = forward.outputs(
                self.network, block, Rows(out[span]), layer, key, some, n_threads
            )
            self._check(table, flags)
        return coding.in_user_order(out)

    @cached_property
    def _categories(self) -> Coding:
        return Coding(["bernoulli"] * self.target.n_units)

    def losses(
        self,
        table: Table,
        targets: NDArray[Any] | None,
        n_threads: int,
        order: Order | None = None,
        squared: bool = False,
    ) -> NDArray[np.float64]:
        """Per row, -log p(target), less the constant terms of Gaussian units."""
        order = np.arange(table.n_rows) if order is None else order
        out = np.zeros(len(order))
        for block, wanted in paired(self.source.blocks(table, order), targets, order):
            part = out[block.first : block.first + len(block)]
            self._check(
                table, forward.losses(self.network, block, wanted, squared, part, n_threads)
            )
        return out

    def in_engine_order(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """Values of the last layer, as the engine reads them."""
        outputs = Table(outputs).dense(slice(None))
        return outputs if self.target.order is None else outputs.take(self.target.order, 1)

    def dataset(self, table: Table, n_threads: int, refused: int = 0) -> Dataset:
        """Checks the whole table. `refused` adds to the flags that are errors."""
        data = Dataset(table, None, self.source, self.network.layers[0], n_threads)
        self._check(table, data.flags, refused)
        return data

    def _check(self, table: Table, flags: int, refused: int = 0) -> None:
        if flags := flags & (found.INVALID | found.MISSING | refused):
            self.source.refuse(table, flags)

    @cached_property
    def weights(self) -> list[NDArray[Any]]:
        """Per link, from each unit to each unit, in the data's own units."""
        return [*map(_upward_weights, self.up), *(p.reported.weights.T for p in self.down)]

    @property
    def biases(self) -> list[NDArray[Any]]:
        upward = [p.reported.hidden_bias for p in self.up]
        return upward + [p.reported.visible_bias for p in self.down]

    def to_tree(self) -> Tree:
        return {"up": [p.to_tree() for p in self.up], "down": [p.to_tree() for p in self.down]}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        pathway = cls(*([*map(Parameters.from_tree, tree[way])] for way in ("up", "down")))
        _ = pathway.network  # refuses layers that do not fit
        return pathway


def _upward_weights(parameters: Parameters) -> NDArray[Any]:
    weights, _, _, sigma = parameters.reported
    if sigma is None:
        return weights
    variance = np.repeat(np.nan_to_num(sigma, nan=1) ** 2, parameters.visible.sizes)
    scaled = weights / variance[:, None]
    scaled.flags.writeable = False
    return scaled


def paired(
    blocks: Iterator[Rows], targets: NDArray[Any] | None, order: Order
) -> Iterator[tuple[Rows, Rows]]:
    """Each block of the rows in `order`, and its targets. With none, rows are their own."""
    for block in blocks:
        rows = order[block.first : block.first + len(block)]
        yield block, block if targets is None else Rows(targets, rows)


class Activities(Table):
    """A pathway's outputs for a table. They are computed as they are read, and not kept.

    With a `stream`, they are samples, drawn afresh at each reading.
    """

    is_computed = True

    def __init__(
        self, table: Table, pathway: Pathway, n_threads: int, stream: RandomStream | None = None
    ) -> None:
        self.table, self.pathway, self.n_threads, self.stream = table, pathway, n_threads, stream
        self.name, self.n_rows, self.n_columns = table.name, table.n_rows, pathway.target.n_columns
        self.in_place = not stream and self.n_rows * self.n_columns <= STREAMED_VALUES
        self.data = self.dense(slice(None)) if self.in_place else None

    def dense(self, rows: Index, out: NDArray[np.float32] | None = None) -> NDArray[Any]:
        order = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        key = self.stream.next_key() if self.stream else None
        return self.pathway.outputs(self.table, self.n_threads, order, key=key, out=out)

    def blocks(
        self,
        columns: NDArray[np.int64] | None = None,
        keep_sparse: bool = False,
        order: Order | None = None,
        multiple: int = BLOCK_ROWS,
    ) -> Iterator[Rows]:
        """Each block overwrites the last, since clearing new memory takes a tenth of the time."""
        if self.in_place or columns is not None:
            yield from super().blocks(columns, keep_sparse, order, multiple)
            return
        order = np.arange(self.n_rows) if order is None else order
        length = multiple * max(1, STREAMED_VALUES // self.n_columns // multiple)
        buffer = np.empty((min(length, len(order)), self.n_columns), np.float32)
        for first in range(0, len(order), length):
            rows = order[first : first + length]
            yield Rows(self.dense(rows, buffer[: len(rows)])).placed(first, len(order))
