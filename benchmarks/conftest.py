"""Times each job for rbmfast and its opponents, and ends with a table of the ratios."""

import contextlib
import io
import math
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

import rbmfast

TIMING_SECONDS = 0.12
"""A contender repeats its job for about this long, and its best time counts."""


@dataclass
class Result:
    job: str
    seconds: float
    one_thread: float
    opponents: dict[str, float]

    @property
    def worst_ratio(self) -> float:
        return min(self.opponents.values(), default=math.inf) / self.seconds


RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of data sets; generated data if omitted")


def pytest_configure(config):
    config.stash[RESULTS] = []
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:torch")


@pytest.fixture(scope="session")
def folder(request):
    return request.config.getoption("--data")


def best_time(job):
    """At least two runs, unless the first takes over a second."""
    times = []
    while sum(times) < (TIMING_SECONDS if len(times) > 1 else 1):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


@pytest.fixture
def race(request, benchmark, monkeypatch):
    """race(ours, reference=..., peer=...) times functions of no arguments that do one job.

    Ours must leave `n_threads` at None: it is timed on one thread too. An opponent may be None.
    """

    def run(ours, **opponents):
        time.sleep(0.12)  # lets the last opponent's idle threads stop spinning
        with monkeypatch.context() as patch:
            patch.setenv("OMP_NUM_THREADS", "1")
            one_thread = best_time(ours)
        benchmark.pedantic(ours, rounds=max(2, min(math.ceil(TIMING_SECONDS / one_thread), 2000)))
        times = {name: best_time(job) for name, job in opponents.items() if job}
        benchmark.extra_info.update(times, one_thread=one_thread)
        job = (
            f"{request.path.stem.removeprefix('bench_')} {request.node.name.removeprefix('test_')}"
        )
        request.config.stash[RESULTS].append(Result(job, benchmark.stats["min"], one_thread, times))

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    cpu = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        rbmfast.show_config()
    terminalreporter.section("times faster than, worst first")
    write(f"CPU: {name[1] if name else platform.machine()}")
    write(shown.getvalue().rstrip())
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    write(f"the opponents' BLAS kernel: {', '.join(map(str, kernels))}\n")
    results = sorted(config.stash[RESULTS], key=lambda result: result.worst_ratio)
    width = max((len(result.job) for result in results), default=0)
    write(f"{'':{width}}{'ms':>10}{'1 thread':>10}  opponents")
    for result in results:
        ratios = ", ".join(
            f"{name} {seconds / result.seconds:.1f}x" for name, seconds in result.opponents.items()
        )
        write(
            f"{result.job:{width}}{1000 * result.seconds:10.3f}"
            f"{result.one_thread / result.seconds:9.2f}x  {ratios}"
        )
