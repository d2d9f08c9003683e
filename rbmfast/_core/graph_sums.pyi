import numpy as np
from numpy.typing import NDArray

def log_sums(
    weights: NDArray[np.float64], biases: NDArray[np.float64], n_threads: int
) -> NDArray[np.float64]: ...
