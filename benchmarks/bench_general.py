"""Every method of BoltzmannMachine but `anneal`, beside NumPy, dimod and dwave-samplers.

The reference sweeps in float32. Its energies and exact sums are float64, as ours are.
"""

import dimod
import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler, SteepestDescentSolver
from ising_cases import Problem
from scipy import sparse

from rbmfast import RBM, BoltzmannMachine
from rbmfast.reference import general as reference

TINY, SMALL, DENSE = Problem(6, 0.95), Problem(31, 0.5, "integer"), Problem(1009, 0.95)
MIDDLING, SPARSE = Problem(503, 0.15), Problem(2003, 0.01, "integer")
HUGE, SATURATED = Problem(50_000, 0.001), Problem(211, 0.5, "saturated")
ROWS = [
    *((TINY, n) for n in (1, 1_000_000)),
    (SMALL, 1000),
    (SATURATED, 5000),
    (MIDDLING, 1000),
    *((DENSE, n) for n in (1, 500)),
    *((SPARSE, n) for n in (1, 500)),
    *((HUGE, n) for n in (1, 37)),
]


def cases(names, values):
    return pytest.mark.parametrize(names, values, ids=str)


def as_dict(matrix):
    listed = sparse.coo_array(matrix)
    places = zip(listed.row.tolist(), listed.col.tolist(), strict=True)
    return dict(zip(places, listed.data.tolist(), strict=True))


def to_bqm(h, J, vartype):
    """dimod's quickest way from each container."""
    if not sparse.issparse(J):
        return dimod.BQM(h, J, 0, vartype)
    listed = J.tocoo()
    return dimod.BQM.from_numpy_vectors(h, (listed.row, listed.col, listed.data), 0, vartype)


@cases("problem", [TINY, MIDDLING, DENSE, SPARSE, HUGE])
@cases("form", ["ising", "qubo", "parameters"])
def test_from(race, problem, form):
    h, J = problem.parameters()
    W = J + J.T
    ours = {
        "ising": lambda: BoltzmannMachine.from_ising(h, J),
        "qubo": lambda: BoltzmannMachine.from_qubo(J),
        "parameters": lambda: BoltzmannMachine.from_parameters(W, h),
    }
    given = W if form == "parameters" else J
    race(ours[form], dimod=lambda: to_bqm(h, given, "SPIN" if form == "ising" else "BINARY"))


@cases("problem", [TINY, SPARSE])
def test_from_dicts(race, problem):
    h, J = dict(enumerate(problem.parameters()[0])), as_dict(problem.parameters()[1])
    race(lambda: BoltzmannMachine.from_ising(h, J), dimod=lambda: dimod.BQM.from_ising(h, J))


def test_from_rbm(race):
    W = np.random.default_rng(0).normal(size=(787, 251))
    rbm = RBM.from_parameters(W, np.zeros(787), np.zeros(251))
    race(
        lambda: BoltzmannMachine.from_rbm(rbm),
        dimod=lambda: dimod.BQM(np.pad(-rbm.weights_, ((0, 251), (787, 0))), "BINARY"),
    )


def test_from_patterns(race):
    S = DENSE.spins(101)
    race(
        lambda: BoltzmannMachine.from_patterns(S),
        dimod=lambda: dimod.BQM(np.triu(S.T @ S, 1) / -DENSE.n, "SPIN"),
    )


@cases("problem", [TINY, SPARSE])
@cases("method", ["to_ising", "to_qubo"])
def test_dicts(race, problem, method):
    h, J = problem.parameters()
    ours, theirs = BoltzmannMachine.from_ising(h, as_dict(J)), problem.bqm()
    race(getattr(ours, method), dimod=getattr(theirs, method))


@cases(("problem", "n_rows"), ROWS)
def test_energy(race, problem, n_rows):
    machine, twin, bqm = problem.machine(), problem.twin(np.float64), problem.bqm()
    S, X = problem.spins(n_rows), problem.bits(n_rows, np.float64)
    labelled = S.astype(np.int8), bqm.variables
    race(
        lambda: machine.energy(S),
        reference=lambda: twin.energy(X),
        dimod=lambda: bqm.energies(labelled),
    )


@cases(("problem", "n_rows"), ROWS)
def test_energy_gaps(race, problem, n_rows):
    machine, twin = problem.machine(), problem.twin(np.float64)
    S, X = problem.spins(n_rows), problem.bits(n_rows, np.float64)
    race(lambda: machine.energy_gaps(S), reference=lambda: twin.energy_gaps(X))


@cases(
    ("problem", "n_rows"),
    [(TINY, 1), (TINY, 100_000), (SATURATED, 500), (DENSE, 1), (DENSE, 67), (SPARSE, 1), (HUGE, 1)],
)
def test_settle(race, problem, n_rows):
    machine, twin, bqm = problem.machine(), problem.twin(np.float32), problem.bqm()
    S, X, descend = problem.spins(n_rows, np.int8), problem.bits(n_rows), SteepestDescentSolver()
    race(
        lambda: machine.settle(S),
        reference=None if problem == HUGE else lambda: twin.settle(X),
        dwave=lambda: descend.sample(
            bqm, initial_states=(S, bqm.variables), large_sparse_opt=not problem.is_dense
        ),
    )


@cases(
    ("problem", "n", "n_sweeps", "n_clamped"),
    [
        (TINY, 1, 10, 0),
        (TINY, 1_000_000, 2, 0),
        (TINY, 1_000_000, 2, 3),
        (SMALL, 1000, 30, 0),
        (SATURATED, 300, 20, 0),
        (MIDDLING, 100, 20, 251),
        (DENSE, 1, 20, 0),
        (DENSE, 200, 10, 0),
        (DENSE, 200, 10, 907),
        (SPARSE, 1, 30, 0),
        (SPARSE, 200, 10, 0),
        (HUGE, 3, 2, 0),
    ],
)
def test_sample(race, problem, n, n_sweeps, n_clamped):
    machine, twin, bqm = problem.machine(), problem.twin(np.float32), problem.bqm()
    X, rng, clamp = problem.bits(n), np.random.default_rng(0), None
    if n_clamped:
        clamp = problem.spins(n)
        clamp[:, n_clamped:] = np.nan
    gibbs = {"beta_range": (1, 1), "proposal_acceptance_criteria": "Gibbs", "num_sweeps": n_sweeps}
    race(
        lambda: machine.sample(n, clamp=clamp, n_sweeps=n_sweeps),
        reference=lambda: twin.heat_bath(X, np.ones(n_sweeps), rng, n_clamped),
        dwave=None
        if n_clamped
        else lambda: SimulatedAnnealingSampler().sample(bqm, num_reads=n, **gibbs),
    )


@cases(("problem", "n"), [(TINY, 1), (TINY, 100_000), (MIDDLING, 100), (SPARSE, 1)])
def test_sample_at_equilibrium(race, problem, n):
    """The reference is told a length that suffices: the shortest that ours ever settles on."""
    machine, twin, X = problem.machine(), problem.twin(np.float32), problem.bits(n)
    temperature, rng = 8.0 if problem == SPARSE else 2.0, np.random.default_rng(0)
    race(
        lambda: machine.sample(n, temperature),
        reference=lambda: twin.heat_bath(X, np.full(32, temperature), rng),
    )


@cases("problem", [TINY, Problem(13, 0.3), Problem(23, 0.95), Problem(19, 0.5, "saturated")])
def test_exact_log_partition(race, problem):
    race(problem.machine().log_partition, reference=problem.twin(np.float64).log_partition)


@cases(("problem", "n_chains"), [(SMALL, 1000), (SATURATED, 100), (DENSE, 64), (SPARSE, 7)])
def test_ais(race, problem, n_chains):
    machine, twin, X = problem.machine(), problem.twin(np.float32), problem.bits(n_chains)
    betas, rng = np.linspace(0, 1, 11), np.random.default_rng(0)
    race(
        lambda: machine.log_partition("ais", n_chains, 10),
        reference=lambda: twin.ais(twin.ais(X, betas, rng)[1], betas[::-1], rng),
    )


@cases("method", ["kl_divergence", "log_likelihood"])
@cases(
    ("n_visible", "n_hidden", "n_rows"),
    [(4, 2, 1), (6, 0, 1_000_000), (17, 2, 50_000), (7, 11, 500)],
)
def test_score(race, method, n_visible, n_hidden, n_rows):
    twin = Problem(n_visible + n_hidden, 0.7).twin(np.float64)
    X = Problem(n_visible, 0).bits(n_rows, np.float64)
    machine = BoltzmannMachine.from_parameters(twin.weights, twin.thresholds, n_hidden=n_hidden)

    def ours():
        machine._learned.log_z = None  # the reference finds it every time
        getattr(machine, method)(X)

    race(ours, reference=lambda: getattr(twin, method)(X))


def reference_fit(X, n_hidden, algorithm, n_updates, n_chains=256):
    """The phases of one epoch, with plain steps in place of Adam's and no history."""
    rng, (n_rows, n_visible) = np.random.default_rng(0), X.shape
    n = n_visible + n_hidden
    twin = reference.BoltzmannMachine(np.zeros((n, n), np.float32), np.zeros(n, np.float32))
    free = np.zeros((n_chains, n), np.float32)
    rows = np.pad(X, ((0, 0), (0, n_hidden)))
    constant = None if n_hidden else X.T @ X / n_rows
    for update in range(n_updates):
        if algorithm == "exact":
            weights, thresholds = twin.gradient(X)
        else:
            free = twin.heat_bath(free, np.ones(2), rng)
            if n_hidden:
                batch = np.arange(update * n_chains, (update + 1) * n_chains) % n_rows
                held = rows[batch] = twin.heat_bath(rows[batch], np.ones(2), rng, n_visible)
            weights = (
                held.T @ held / n_chains if n_hidden else constant
            ) - free.T @ free / n_chains
            thresholds = -weights.diagonal()
            np.fill_diagonal(weights, 0)
        twin.weights += 0.01 * weights
        twin.thresholds += 0.01 * thresholds


@cases(
    ("n_rows", "n_visible", "n_hidden", "algorithm"),
    [
        (1, 6, 0, "exact"),
        (13, 7, 3, "exact"),
        (200, 11, 5, "exact"),
        (1_000_000, 6, 0, "persistent"),
        (100_000, 31, 7, "persistent"),
        (20_000, 101, 0, "persistent"),
        (1000, 211, 53, "persistent"),
        (5000, 503, 0, "persistent"),
    ],
)
def test_fit(race, n_rows, n_visible, n_hidden, algorithm):
    X = Problem(n_visible, 0).bits(n_rows)
    machine = BoltzmannMachine(n_hidden, algorithm=algorithm, n_epochs=1, n_trials=0)
    n_updates = max(100, -(-n_rows // 256) * (n_hidden > 0))
    race(lambda: machine.fit(X), reference=lambda: reference_fit(X, n_hidden, algorithm, n_updates))
