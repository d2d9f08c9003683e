"""Public data sets from a folder, or generated ones of the same shape and density.

docs/benchmarks.md lists the files.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

# name: (file, training rows, columns, share of entries that are on)
BINARY = {
    "mnist": ("mnist.npz", 60_000, 784, 0.13),
    "nltcs": ("density/nltcs.npz", 16_181, 16, 0.33),
    "plants": ("density/plants.npz", 17_412, 69, 0.18),
    "mushrooms": ("density/mushrooms.npz", 2000, 112, 0.19),
    "dna": ("density/dna.npz", 1600, 180, 0.25),
    "nips": ("density/nips.npz", 400, 500, 0.37),
    "caltech": ("caltech101_silhouettes.npz", 4100, 784, 0.55),
}


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="folder of data sets; generated data if omitted")
    return parser


def generated(n_rows: int, n_columns: int, density: float, seed: int) -> np.ndarray:
    """Bytes from ten latent factors, of which `density` are above 127."""
    loadings = np.random.default_rng(0).standard_normal((10, n_columns), np.float32)
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, 10), np.float32) @ loadings
    x += rng.standard_normal(x.shape, np.float32)
    return np.clip(128 + 150 * (x - np.quantile(x[:400], 1 - density)), 0, 255).astype(np.uint8)


@cache
def grey(folder: Path | None, part: str = "train") -> np.ndarray:
    """MNIST, from 0 to 255."""
    if folder:
        return np.load(folder / "mnist.npz")[f"x_{part}"]
    return generated(60_000 if part == "train" else 10_000, 784, 0.13, seed=len(part))


@cache
def binary(folder: Path | None, name: str, part: str = "train") -> np.ndarray:
    file, n_rows, n_columns, density = BINARY[name]
    if name == "mnist":
        return (grey(folder, part) > 127).astype(np.uint8)
    if folder:
        return np.load(folder / file)[f"x_{part}"]
    return (generated(n_rows, n_columns, density, seed=len(part)) > 127).astype(np.uint8)


def faces(folder: Path | None) -> np.ndarray:
    return np.load(folder / "frey_faces.npz")["x"] if folder else generated(1965, 560, 0.5, 1)


def proteins(folder: Path | None) -> np.ndarray:
    """Aligned sequences, as codes from 0 to 20."""
    if folder:
        return np.load(folder / "pf00014_kunitz.npz")["x"]
    return generated(11_819, 53, 0.3, 1) // 13
