"""Everything that a general machine holds, and its form in a file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import choice, integer, number
from .._storage import Tree
from .matrices import CONTAINERS, write_matrix
from .network import Network
from .states import read_partial

MOST_DENSE_UNITS = 2048
"""Of a machine given as a dict, for `weights_` to be a dense array."""


@dataclass
class FittedMachine:
    network: Network
    n_visible: int
    container: str
    """How the couplings were given, and so how they are returned."""
    column_names: list[str] | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    log_z: float | None = None

    @cached_property
    def weights(self) -> Any:
        network, container = self.network, self.container
        if container == "dict":
            container = "dense" if network.n_units <= MOST_DENSE_UNITS else "sparse"
        rows, columns = (
            np.append(network.left, network.right),
            np.append(network.right, network.left),
        )
        values = np.tile(0.0 - network.couplings, 2)
        weights = write_matrix(container, network.n_units, rows, columns, values)
        (weights if container == "dense" else weights.data).flags.writeable = False
        return weights

    @property
    def thresholds(self) -> NDArray[np.float64]:
        view = self.network.linear.view()
        view.flags.writeable = False
        return view

    def read_partial(self, name: str, rows: Any, n_rows: int) -> Any:
        return read_partial(name, rows, self.network, self.n_visible, n_rows)

    def to_tree(self) -> Tree:
        tree = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return tree | {"network": self.network.to_tree()}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        network, names, log_z = (
            Network.from_tree(tree["network"]),
            tree["column_names"],
            tree["log_z"],
        )
        return cls(
            network,
            integer("n_visible", tree["n_visible"], most=network.n_units),
            choice("container", tree["container"], CONTAINERS),
            None if names is None else [str(name) for name in names],
            [dict(record) for record in tree["history"]],
            None if log_z is None else number("log_z", log_z, least=-np.inf),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.to_tree(),)
