"""Times 1,000 sweeps through the dimod interface, beside dwave-samplers, and compares energies."""

import time

import numpy as np
import problems
from dwave.samplers import SimulatedAnnealingSampler as Original
from problems import gaussian, lattice_edges, random_edges

from rbmfast.dimod import SimulatedAnnealingSampler

folder, rng = problems.arguments(__doc__).parse_args().data, np.random.default_rng(0)
JOBS = {
    **{name: problems.gset(folder, name) for name in ("G1", "G22", "G55")},
    "real, 2000 spins, degree 20": gaussian(2000, random_edges(2000, 20_000, rng)),
    "real, 1000 spins, degree 50": gaussian(1000, random_edges(1000, 25_000, rng)),
    "real, 14 x 14 x 14 lattice": gaussian(14**3, lattice_edges(14, 14, 14)),
    **{f"real, dense, {n} spins": gaussian(n, np.triu_indices(n, 1)) for n in (20, 200, 1000)},
}


def best_time(sampler, bqm, n_reads, rounds):
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = sampler.sample(bqm, num_reads=n_reads, num_sweeps=1000, seed=1)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result.record.energy.mean()


print(f"{'':30}{'reads':>6}{'seconds':>9}{'ratio':>8}{'energy':>11}{'theirs':>11}")
for name, bqm in JOBS.items():
    for n_reads in (64, 1):
        theirs, their_energy = best_time(Original(), bqm, n_reads, 1 if n_reads > 1 else 2)
        ours, energy = best_time(SimulatedAnnealingSampler(), bqm, n_reads, 5)
        print(
            f"{name:30}{n_reads:6}{ours:9.4f}{theirs / ours:7.1f}x"
            f"{energy:11.1f}{their_energy:11.1f}",
            flush=True,
        )
