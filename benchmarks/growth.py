"""How an RBM's time and peak memory grow when one of its sizes is made ten times as large."""

import multiprocessing
import re
import time
from pathlib import Path

from generated import Case

from rbmfast import RBM

USUAL = Case(20_000, 784, 256, 0.13, "uint8")
JOBS = {
    "fit": lambda rbm, X: RBM(rbm.n_hidden, n_epochs=1).fit(X),
    "transform": lambda rbm, X: rbm.transform(X),
    "gibbs": lambda rbm, X: rbm.gibbs(X, 5),
    "free_energy": lambda rbm, X: rbm.free_energy(X),
    "pseudo_likelihood": lambda rbm, X: rbm.pseudo_likelihood(X[: len(X) // 50]),
    "log_partition": lambda rbm, X: rbm.log_partition("ais", len(X) // 200, 200),
}


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(job: str, case: Case) -> tuple[float, float]:
    """Seconds, and the most memory held beyond the model and its input."""
    rbm, X, times = case.model(), case.rows(), []
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = megabytes("VmRSS")
    for _ in range(2):
        start = time.perf_counter()
        JOBS[job](rbm, X)
        times.append(time.perf_counter() - start)
    return min(times), megabytes("VmHWM") - before


if __name__ == "__main__":
    sizes = "n_rows", "n_columns", "n_hidden"
    cases = [USUAL, *(USUAL._replace(**{size: 10 * getattr(USUAL, size)}) for size in sizes)]
    print(f"{'':18}{'usual':>20}", *(f"{'10x ' + size:>20}" for size in sizes))
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for job in JOBS:
            (seconds, memory), *larger = (pool.apply(measure, (job, case)) for case in cases)
            print(
                f"{job:18}{seconds:9.3f} s{memory:6.0f} MB",
                *(f"{more / seconds:10.1f}x{held:6.0f} MB" for more, held in larger),
                flush=True,
            )
