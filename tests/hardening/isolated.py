"""Runs a test's body in a process of its own, where it may fork, exit or run out of memory."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

RUNNER = """
import importlib, inspect, sys
sys.path.insert(0, {folder!r})
inspect.unwrap(getattr(importlib.import_module({module!r}), {name!r}))(**{arguments!r})
"""


def isolated(test):
    """The test passes if the process ends well and says nothing. Its arguments must be literals."""

    @functools.wraps(test)
    def run(**arguments):
        source = Path(inspect.getfile(test))
        arguments = {name: str(a) if isinstance(a, Path) else a for name, a in arguments.items()}
        code = RUNNER.format(
            folder=str(source.parent), module=source.stem, name=test.__name__, arguments=arguments
        )
        result = subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's, whose threads are not ours
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr

    return run
