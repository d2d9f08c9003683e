"""Splits a graph's nodes in two so that as many edges as possible cross between the sides."""

import numpy as np

import rbmfast

rng = np.random.default_rng(0)
adjacency = np.triu(rng.random((500, 500)) < 0.02, 1)
n_edges = int(adjacency.sum())

# With a spin for each node and J = 1 on each edge, an edge adds -1 if it is cut and 1 if not.
machine = rbmfast.BoltzmannMachine.from_ising(None, adjacency, random_state=0)
result = machine.anneal(n_reads=64, n_sweeps=2000)
cuts = (n_edges - result.energies) / 2

side = result.best_state > 0
print(f"{n_edges} edges: the best read cuts {cuts.max():.0f}, the average one {cuts.mean():.1f}")
print(f"sides of {side.sum()} and {(~side).sum()} nodes")
print(f"{(adjacency & (side[:, None] != side)).sum()} edges cross, by direct count")
