import numpy as np
from numpy.typing import NDArray

from .layer import Layer
from .machine import Machine
from .rows import Rows

def n_states(layer: Layer) -> float: ...
def log_weights(
    machine: Machine, of_hidden: bool, keep_all: bool, n_threads: int
) -> NDArray[np.float64]: ...
def visible_states(
    machine: Machine,
    of_hidden: bool,
    numbers: NDArray[np.int64],
    out: Rows,
    key: tuple[int, int],
    n_threads: int,
) -> None: ...
