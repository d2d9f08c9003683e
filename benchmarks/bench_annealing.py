"""`anneal` and the dimod sampler, beside dwave-samplers, OpenJij and NumPy.

All make the same number of sweeps. Each case also checks that our energies are no worse.
"""

import importlib.util

import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler as Original
from general import problems
from ising_cases import Problem

from rbmfast.dimod import SimulatedAnnealingSampler

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
OPENJIJ = importlib.util.find_spec("openjij") and importlib.import_module("openjij").SASampler()


def cases(names, values):
    return pytest.mark.parametrize(names, values, ids=str)


def race_samplers(race, method, *problem, ours=None, reference=None, **settings):
    """`ours` returns energies, if it is not the sampler."""
    energies = {}

    def job(name, sampler):
        def run():
            energies[name] = getattr(sampler, method)(*problem, **settings).record.energy

        return sampler and run

    peers = {"dwave": job("dwave", Original()), "OpenJij": job("OpenJij", OPENJIJ)}
    mine = job("ours", SimulatedAnnealingSampler())
    race((lambda: energies.update(ours=ours())) if ours else mine, reference=reference, **peers)
    mine = energies.pop("ours")
    for theirs in energies.values():
        if len(mine) >= 30:  # fewer reads say too little
            noise = 4 * np.sqrt((mine.var() + theirs.var()) / len(mine))
            assert mine.mean() <= theirs.mean() + noise + 1e-3 * abs(theirs.mean())


@cases(
    ("problem", "n_reads", "n_sweeps"),
    [
        (Problem(6, 0.95), 1, 1000),
        (Problem(6, 0.95), 1000, 100),
        (Problem(31, 0.5, "integer"), 1, 1000),
        (Problem(31, 0.5, "integer"), 1000, 100),
        (Problem(211, 0.5, "saturated"), 7, 1000),
        (Problem(503, 0.95), 1, 1000),
        (Problem(503, 0.15, "integer"), 37, 300),
        (Problem(2003, 0.001), 1, 1000),
        (Problem(2003, 0.01, "integer"), 3, 1000),
        (Problem(50_000, 0.0001), 1, 100),
    ],
)
def test_anneal(race, problem, n_reads, n_sweeps):
    machine, twin, X = problem.machine(), problem.twin(np.float32), problem.bits(n_reads)
    temperatures, rng = np.geomspace(2, 0.2, n_sweeps), np.random.default_rng(0)
    race_samplers(
        race,
        "sample",
        problem.bqm(),
        ours=lambda: machine.anneal(n_reads, n_sweeps).energies,
        reference=(lambda: twin.anneal(X, temperatures, rng)) if problem.n < 100 else None,
        num_reads=n_reads,
        num_sweeps=n_sweeps,
    )


def gaussian(n, degree):
    return problems.gaussian(n, problems.random_edges(n, n * degree // 2, np.random.default_rng(0)))


GRAPHS = {
    **{
        name: lambda folder, name=name: problems.gset(folder, name) for name in ("G1", "G22", "G55")
    },
    "real-lattice": lambda _: problems.gaussian(14**3, problems.lattice_edges(14, 14, 14)),
    "real-degree-20": lambda _: gaussian(2000, 20),
    "real-degree-50": lambda _: gaussian(1000, 50),
    **{f"real-dense-{n}": lambda _, n=n: gaussian(n, n - 1) for n in (20, 200, 1000)},
}


@cases("n_reads", [1, 64])
@cases("name", GRAPHS)
def test_1000_sweeps(race, folder, name, n_reads):
    bqm, settings = GRAPHS[name](folder), {"num_reads": n_reads, "num_sweeps": 1000}
    race(
        lambda: SimulatedAnnealingSampler().sample(bqm, **settings),
        dwave=lambda: Original().sample(bqm, **settings),
    )


@cases(
    ("problem", "n_reads", "n_sweeps"),
    [
        (Problem(6, 0.95), 1, 1000),
        (Problem(6, 0.95), 1, 10),
        (Problem(31, 0.5, "integer"), 10, 1000),
        (Problem(211, 0.95), 1, 1000),
        (Problem(2003, 0.001), 1, 1000),
        (Problem(2003, 0.01, "integer"), 100, 10),
    ],
)
@cases("method", ["sample", "sample_ising", "sample_qubo"])
def test_labelled(race, method, problem, n_reads, n_sweeps):
    bqm = problem.bqm().relabel_variables({i: f"x{i}" for i in range(problem.n)})
    given = {"sample": [bqm], "sample_ising": bqm.to_ising()[:2], "sample_qubo": bqm.to_qubo()[:1]}
    race_samplers(race, method, *given[method], num_reads=n_reads, num_sweeps=n_sweeps)


@cases("n_reads", [1, 100])
@cases(
    "keywords",
    [
        {"beta_range": (0.1, 5)},
        {"beta_range": (1, 1)},
        {"randomize_order": True},
        {"proposal_acceptance_criteria": "Gibbs"},
        {"interrupt_function": bool},
    ],
)
def test_keywords(race, keywords, n_reads):
    bqm, settings = Problem(503, 0.02).bqm(), keywords | {"num_reads": n_reads, "num_sweeps": 300}
    race(
        lambda: SimulatedAnnealingSampler().sample(bqm, **settings),
        dwave=lambda: Original().sample(bqm, **settings),
    )
