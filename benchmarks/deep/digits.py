"""The scripts' data and command line."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Digits(NamedTuple):
    """Pixels are from 0 to 1."""

    X: np.ndarray
    y: np.ndarray
    X_scored: np.ndarray
    y_scored: np.ndarray


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--data", type=Path, help="a folder with mnist.npz; else data are generated"
    )
    result.add_argument(
        "--validate",
        action="store_true",
        help="train on the first 50,000 training rows and score the rest, to choose settings",
    )
    result.add_argument("--threads", type=int, help="default: all")
    return result


def load(options: argparse.Namespace) -> Digits:
    if options.data:
        with np.load(options.data / "mnist.npz") as file:
            pixels = np.concatenate([file["x_train"], file["x_test"]])
            y = np.concatenate([file["y_train"], file["y_test"]])
    else:
        pixels, y = generated(70_000)
    X = pixels / np.float32(255)
    split, stop = (50_000, 60_000) if options.validate else (60_000, 70_000)
    return Digits(X[:split], y[:split], X[split:stop], y[split:stop])


def generated(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Grey images of MNIST's shape and density, from ten overlapping classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=n_rows)
    causes = 0.7 * rng.normal(size=(10, 40))[y] + rng.normal(size=(n_rows, 40))
    ink = causes.astype(np.float32) @ rng.standard_normal((40, 784), np.float32)
    ink -= np.quantile(ink[:1000], 0.81)
    return np.clip(60 * ink, 0, 255).astype(np.uint8), y


def falling(rate: float, n_epochs: int) -> np.ndarray:
    return np.linspace(rate, 0, n_epochs, endpoint=False)


@contextmanager
def timed(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.0f} s, {cpu:.0f} CPU s", flush=True)
