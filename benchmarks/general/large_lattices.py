"""Time and peak memory of 100 sweeps of 64 reads, on square spin glasses up to a million spins."""

import resource
import time

import numpy as np
from problems import lattice_edges
from scipy import sparse

from rbmfast import BoltzmannMachine

for side in (100, 316, 1000):
    n, edges = side**2, lattice_edges(side, side)
    J = sparse.coo_array((np.random.default_rng(0).choice([-1.0, 1.0], 2 * n), edges), (n, n))
    start = time.perf_counter()
    result = BoltzmannMachine.from_ising(None, J, random_state=0).anneal(64, 100)
    print(
        f"{n:9} spins  {time.perf_counter() - start:6.2f} s"
        f"  {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:5.0f} MB"
        f"  energy per spin {result.energies.mean() / n:.4f}"
    )
