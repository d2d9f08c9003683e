"""The data and command line of the deep networks' quality scripts."""

import argparse
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import public_data


class Digits(NamedTuple):
    """Pixels are from 0 to 1."""

    X: np.ndarray
    y: np.ndarray
    X_scored: np.ndarray
    y_scored: np.ndarray


def parser(description: str) -> argparse.ArgumentParser:
    result = public_data.arguments(description)
    result.add_argument(
        "--validate",
        action="store_true",
        help="train on the first 50,000 training rows and score the rest, to choose settings",
    )
    result.add_argument("--threads", type=int, help="default: all")
    return result


def load(options: argparse.Namespace) -> Digits:
    pixels = np.concatenate([public_data.grey(options.data, part) for part in ("train", "test")])
    X = pixels / np.float32(255)
    if options.data:
        with np.load(options.data / "mnist.npz") as file:
            y = np.concatenate([file["y_train"], file["y_test"]])
    else:  # the tenth of the image with the most ink, for its usual amount
        ink = X[:, :780].reshape(len(X), 10, -1).sum(2)
        y = (ink - ink.mean(0)).argmax(1)
    split, stop = (50_000, 60_000) if options.validate else (60_000, 70_000)
    return Digits(X[:split], y[:split], X[split:stop], y[split:stop])


def falling(rate: float, n_epochs: int) -> np.ndarray:
    return np.linspace(rate, 0, n_epochs, endpoint=False)


@contextmanager
def timed(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.0f} s, {cpu:.0f} CPU s", flush=True)
