import numpy as np
from numpy.typing import NDArray

from .network import Network
from .rows import Rows

def unnormalised_bounds(
    rising: Network,
    falling: Network,
    rows: Rows,
    n_draws: int,
    key: tuple[int, int],
    out: NDArray[np.float64],
    n_threads: int,
) -> int: ...
