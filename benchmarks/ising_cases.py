"""Random Ising problems of any size and density, in each contender's form."""

from functools import cache
from typing import NamedTuple

import dimod
import numpy as np
from scipy import sparse

from rbmfast import BoltzmannMachine
from rbmfast.reference import general as reference


class Problem(NamedTuple):
    n: int
    density: float
    kind: str = "real"
    """Or "integer". A unit's field is about 1 in size, or 100 if "saturated"."""

    def __str__(self) -> str:
        return f"{self.n}-{100 * self.density:g}%-{self.kind}"

    @property
    def is_dense(self) -> bool:
        return self.density > 0.1

    def parameters(self):
        """h, and upper triangular J in the container that suits it."""
        return _parameters(self)

    def machine(self, **settings):
        return BoltzmannMachine.from_ising(*self.parameters(), random_state=0, **settings)

    def bqm(self):
        h, J = self.parameters()
        J = sparse.coo_array(J)
        return dimod.BQM.from_numpy_vectors(h, (J.row, J.col, J.data), 0, "SPIN")

    def twin(self, dtype):
        """The reference's machine with the same distribution, over 0 and 1."""
        h, J = self.parameters()
        J = J + J.T
        return reference.BoltzmannMachine(
            (-4 * J).astype(dtype), (2 * (h - J.sum(0))).astype(dtype)
        )

    def bits(self, n_rows, dtype=np.float32):
        return np.random.default_rng(1).integers(0, 2, (n_rows, self.n), np.uint8).astype(dtype)

    def spins(self, n_rows, dtype=np.float32):
        return 2 * self.bits(n_rows, dtype) - 1


@cache
def _parameters(problem):
    rng, (n, density, kind) = np.random.default_rng(0), problem
    J = sparse.triu(sparse.random_array((n, n), density=density, rng=rng), 1, format="csr")
    if kind == "integer":
        h, J.data = np.zeros(n), rng.choice([-1.0, 1.0], J.nnz)
    else:
        scale = 100 if kind == "saturated" else 1
        h = rng.normal(0, 0.1 * scale, n)
        J.data = rng.normal(0, scale / max(1, density * n) ** 0.5, J.nnz)
    return h, J.toarray() if problem.is_dense else J
