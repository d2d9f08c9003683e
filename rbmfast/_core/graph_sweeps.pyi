import numpy as np
from numpy.typing import NDArray

class Replicas:
    def states(self) -> NDArray[np.int8]: ...
