from typing import Any

import numpy as np
from numpy.typing import NDArray

REAL: int
OUTSIDE: int
MISSING: int
INVALID: int
TOLERANCE: float
LARGEST: float

class Rows:
    first: int
    def __init__(
        self, array: NDArray[Any], order: NDArray[np.int64] | None = None, packed_columns: int = 0
    ) -> None: ...
    @staticmethod
    def sparse(
        values: NDArray[np.float32],
        columns: NDArray[np.int64],
        starts: NDArray[np.int64],
        n_columns: int,
    ) -> Rows: ...
    def placed(self, first: int, total: int) -> Rows: ...
    def __len__(self) -> int: ...
