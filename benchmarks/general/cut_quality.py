"""Mean cuts at 1,000 sweeps, and time to solution, beside dwave-samplers and OpenJij.

Time to solution is the time to reach a target with 99% confidence by repeating reads.
"""

import time

import numpy as np
import openjij
import problems
from dwave.samplers import SimulatedAnnealingSampler as Original

from rbmfast.dimod import SimulatedAnnealingSampler

# The share of the best known cut that counts as a solution.
SHARES = {"G1": 1, "G11": 1, "G14": 0.996, "G22": 0.998, "G55": 0.995}
# OpenJij is given no seed, since it would use the same one for every read.
SAMPLERS = {
    "rbmfast": (SimulatedAnnealingSampler(), {"num_reads": 1024, "seed": 0}),
    "dwave-samplers": (Original(), {"num_reads": 64, "seed": 0}),
    "OpenJij": (openjij.SASampler(), {"num_reads": 64}),
}

folder = problems.arguments(__doc__).parse_args().data
for name, share in SHARES.items():
    bqm, runs = problems.gset(folder, name), {}
    for label, (sampler, settings) in SAMPLERS.items():
        start = time.perf_counter()
        result = sampler.sample(bqm, num_sweeps=1000, **settings)
        seconds = (time.perf_counter() - start) / len(result)
        runs[label] = seconds, problems.cuts(bqm, bqm.energies(result))
    best = problems.GSET[name][2] if folder else max(cuts.max() for _, cuts in runs.values())
    for label, (seconds, cuts) in runs.items():
        hits = (cuts >= share * best).sum()
        repeats = max(1, np.log(0.01) / np.log1p(-min(hits / len(cuts), 0.99))) if hits else np.inf
        print(
            f"{name:5}{label:16}mean cut {cuts.mean():8.1f}  {hits:4}/{len(cuts):<5} reach"
            f" {np.ceil(share * best):6.0f}  time to solution {seconds * repeats:.3g} s",
            flush=True,
        )
