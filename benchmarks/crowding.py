"""How jobs fare with four copies for each CPU, and beside other busy processes. Linux only."""

import multiprocessing
import os
import time
from functools import partial
from unittest import mock

import numpy as np

import rbmfast

rng = np.random.default_rng(0)
X = (rng.random((4000, 784)) < 0.13).astype(np.uint8)
REAL = rng.normal(size=(2000, 560)).astype(np.float32)
COUPLINGS = np.triu(rng.choice([-1, 0, 1], (800, 800), p=[0.03, 0.94, 0.03]), 1)

rbm = rbmfast.RBM(500, n_epochs=1).fit(X)
classifier = rbmfast.DBNClassifier([500, 256], n_epochs=3, rbm_settings={"n_epochs": 1}).pretrain(X)
machine = rbmfast.BoltzmannMachine.from_ising(np.zeros(800), COUPLINGS)

JOBS = {
    "RBM.fit, batch 100": lambda: rbmfast.RBM(500, k=1, batch_size=100, n_epochs=8).fit(X),
    "RBM.fit, batch 10": lambda: rbmfast.RBM(256, k=1, batch_size=10, n_epochs=4).fit(X),
    "RBM.fit, Gaussian": lambda: rbmfast.RBM(256, visible="gaussian", k=1, n_epochs=10).fit(REAL),
    "DBNClassifier.fit": lambda: classifier.fit(X, X[:, 0]),
    "BoltzmannMachine.fit": lambda: rbmfast.BoltzmannMachine(n_epochs=4).fit(X[:, :100]),
    "transform, 200 rows at a time": lambda: all(len(rbm.transform(X[:200])) for _ in range(600)),
    "gibbs": lambda: rbm.gibbs(X, 12),
    "anneal": lambda: machine.anneal(128, 2000),
}


def seconds(job, n_processes: int) -> float:
    def repeated() -> None:  # so that forking takes a small part of the time
        for _ in range(3):
            job()

    start = time.perf_counter()
    for process in [started(repeated) for _ in range(n_processes)]:
        process.join()
        assert process.exitcode == 0
    return time.perf_counter() - start


def started(job) -> multiprocessing.Process:
    process = multiprocessing.get_context("fork").Process(target=job, daemon=True)
    process.start()
    return process


def occupy(cpu: int) -> None:
    os.sched_setaffinity(0, [cpu])
    while True:
        pass


cpus = os.sched_getaffinity(0)
n = 4 * len(cpus)
print(f"{'':30}{'alone, s':>10}{f'{n} at once / serial':>20}{'busy CPUs: all / one thread':>30}")
for name, job in JOBS.items():
    alone = min(seconds(job, 1) for _ in range(2))
    crowded = seconds(job, n) / (n * alone)
    others = [started(partial(occupy, cpu)) for cpu in cpus]
    with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        on_one_thread = seconds(job, 1)
    print(f"{name:30}{alone:10.2f}{crowded:20.2f}{seconds(job, 1) / on_one_thread:30.2f}")
    for process in others:
        process.kill()
