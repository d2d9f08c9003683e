"""Times each job for rbmfast and its opponents, and ends with a table of the ratios."""

import contextlib
import io
import platform
import re
import time
from collections import defaultdict
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

import rbmfast

SECONDS = pytest.StashKey[dict[str, dict[str, float]]]()


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="folder of data sets; generated data if omitted")


def pytest_configure(config):
    config.stash[SECONDS] = defaultdict(dict)


@pytest.fixture(scope="session")
def folder(request):
    return request.config.getoption("--data")


@pytest.fixture
def race(request, benchmark):
    """race(job, contender, function) records the best of a few runs."""

    def run(job, contender, function):
        benchmark.group = job
        rounds = {"rbmfast": 5, "reference": 3}.get(contender, 1)
        # The pause lets the last contender's idle threads stop spinning.
        benchmark.pedantic(function, setup=lambda: time.sleep(0.15), rounds=rounds)
        request.config.stash[SECONDS][job][contender] = benchmark.stats["min"]

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    write = terminalreporter.write_line
    cpu = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    with contextlib.redirect_stdout(io.StringIO()) as shown:
        rbmfast.show_config()
    terminalreporter.section("times faster than")
    write(f"CPU: {name[1] if name else platform.machine()}")
    write(shown.getvalue().rstrip())
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    write(f"the opponents' BLAS kernel: {', '.join(map(str, kernels))}\n")
    write(f"{'':44}{'seconds':>9}{'reference':>11}{'scikit-learn':>14}")
    for job, seconds in config.stash[SECONDS].items():
        if ours := seconds.get("rbmfast"):
            reference, sklearn = (
                f"{seconds[name] / ours:.1f}x" if name in seconds else ""
                for name in ("reference", "scikit-learn")
            )
            write(f"{job:44}{ours:9.3f}{reference:>11}{sklearn:>14}")
