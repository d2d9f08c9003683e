from .._deep.plan import Plan
from .network import Network
from .rows import Rows

class Backpropagation:
    def __init__(
        self, network: Network, plan: Plan, key: tuple[int, int], n_threads: int
    ) -> None: ...
    def run(
        self,
        rows: Rows,
        targets: Rows,
        first_batch: int,
        rate: float,
        rate_change: float,
    ) -> float: ...
