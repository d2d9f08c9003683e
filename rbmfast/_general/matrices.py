"""Couplings as users hold them, to and from edge lists: arrays, sparse matrices and dicts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._checks import LARGEST_COUNT, finite_array, number
from .._table import Table
from .network import Network

CONTAINERS = ("dense", "sparse", "dict")


class Entries(NamedTuple):
    """The nonzero entries of a square matrix. Those in one place add up."""

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    values: NDArray[np.float64]
    size: int
    container: str

    def merged(self) -> "Entries":
        """In row-major order, with one entry for each place."""
        places, values = self.rows * self.size + self.columns, self.values
        if (places[1:] <= places[:-1]).any():
            places, index = np.unique(places, return_inverse=True)
            values = np.bincount(index, values).astype(np.float64)
        rows, columns = np.divmod(places[values != 0], max(self.size, 1))
        return Entries(rows, columns, values[values != 0], self.size, self.container)

    def where(self, kept: NDArray[np.bool_]) -> "Entries":
        return Entries(self.rows[kept], self.columns[kept], self.values[kept], *self[3:])

    def folded(self) -> "Entries":
        """Those below the diagonal are added to their mirror images."""
        low, high = np.minimum(self.rows, self.columns), np.maximum(self.rows, self.columns)
        return self._replace(rows=low, columns=high).merged()

    def edges(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]:
        above = self.where(self.rows < self.columns)
        return above.rows.astype(np.int32), above.columns.astype(np.int32), above.values


def _read_dict(name: str, mapping: Mapping[Any, Any], key_shape: tuple[int, ...]) -> Any:
    """Its keys, which are numbers of units, and its values."""
    if not mapping:
        return np.empty((0, *key_shape), np.int64), np.empty(0)
    try:
        keys = np.array(list(mapping))
    except ValueError:
        keys = np.empty(0)
    if (
        keys.dtype.kind not in "iu"
        or keys.shape[1:] != key_shape
        or not 0 <= keys.min() <= keys.max() < LARGEST_COUNT
    ):
        raise ValueError(
            f"the keys of {name} must be {'pairs of ' * len(key_shape)}unit numbers, from 0;"
            " rbmfast.dimod takes other labels"
        )
    values = np.array(list(mapping.values()))
    if values.dtype.kind not in "biuf" or values.ndim != 1 or not np.isfinite(values).all():
        values = np.array(
            [number(f"{name}[{key}]", value, least=-math.inf) for key, value in mapping.items()]
        )
    return keys.astype(np.int64), values.astype(np.float64)


def read_matrix(name: str, matrix: Any) -> Entries:
    if isinstance(matrix, Entries):
        return matrix
    if isinstance(matrix, Mapping):
        keys, values = _read_dict(name, matrix, (2,))
        return Entries(keys[:, 0], keys[:, 1], values, int(keys.max(initial=-1)) + 1, "dict")
    table = Table(matrix, name)
    if table.n_rows != table.n_columns:
        raise ValueError(f"{name} must be square, not of shape {table.data.shape}")
    if table.is_sparse:
        listed = table.data.tocoo()
        rows, columns, values = listed.row, listed.col, listed.data
    else:
        dense = table.dense(slice(None))
        rows, columns = np.nonzero(dense)
        values = dense[rows, columns]
    if not np.isfinite(values).all():
        k = np.argmin(np.isfinite(values))
        raise ValueError(
            f"{name} must be finite, but {name}[{rows[k]}, {columns[k]}] is {values[k]}"
        )
    ends = rows.astype(np.int64, copy=False), columns.astype(np.int64, copy=False)
    container = "sparse" if table.is_sparse else "dense"
    return Entries(*ends, values.astype(np.float64, copy=False), table.n_rows, container)


def from_weights(weights: Any, thresholds: Any) -> tuple[Network, str]:
    """The network, and the kind of container that its couplings came in."""
    entries = read_matrix("weights", weights).merged()
    if (entries.rows == entries.columns).any():
        k = np.argmax(entries.rows == entries.columns)
        i = entries.rows[k]
        raise ValueError(
            f"weights must have a zero diagonal, but weights[{i}, {i}] is {entries.values[k]}"
        )
    halves = entries._replace(values=entries.values / 2)
    means = halves.folded()
    sides = np.sign(entries.columns - entries.rows)
    skew = halves._replace(values=halves.values * sides).folded()
    if len(skew.values):
        _require_rounding_only(skew, means)
    left, right, values = means.edges()
    linear = _read_vector("thresholds", thresholds, entries)
    return Network(linear, left, right, -values), entries.container


def _require_rounding_only(skew: Entries, means: Entries) -> None:
    """Products and inverses of matrices come out symmetric only to their last digits."""
    places = means.rows * means.size + means.columns
    wanted = skew.rows * skew.size + skew.columns
    at = np.searchsorted(places, wanted)
    mean = np.where(np.append(places, -1)[at] == wanted, np.append(means.values, 0)[at], 0)
    allowed = 1e-6 * np.abs(mean) + 1e-14 * np.abs(means.values).max(initial=0)
    if (wrong := np.abs(skew.values) > allowed).any():
        k = np.argmax(wrong)
        i, j = skew.rows[k], skew.columns[k]
        raise ValueError(
            f"weights must be symmetric, but weights[{i}, {j}] is {mean[k] + skew.values[k]:.9g}"
            f" and weights[{j}, {i}] is {mean[k] - skew.values[k]:.9g}"
        )


def _read_vector(name: str, vector: Any, entries: Entries) -> NDArray[np.float64]:
    """One value per unit. A dict of couplings need not mention the last units."""
    open_ended = entries.container == "dict"
    if vector is None:
        return np.zeros(entries.size)
    if isinstance(vector, Mapping):
        units, values = _read_dict(name, vector, ())
        linear = np.bincount(units, values, entries.size).astype(np.float64)
    else:
        linear = finite_array(name, vector, (None,))
    if len(linear) < entries.size or (len(linear) > entries.size and not open_ended):
        raise ValueError(f"{name} covers {len(linear)} units, but the couplings {entries.size}")
    return linear


def from_quadratic(name: str, matrix: Any, h: Any, offset: Any, spin: bool) -> tuple[Network, str]:
    """The network whose energy is offset + h.s + s'Ms. Every entry of the matrix counts."""
    entries = read_matrix(name, matrix).folded()
    linear, offset = _read_vector("h", h, entries), number("offset", offset, least=-math.inf)
    diagonal = entries.where(entries.rows == entries.columns)
    if spin:
        offset += float(diagonal.values.sum())
    else:
        linear[diagonal.rows] += diagonal.values
    return Network(linear, *entries.edges(), offset, spin), entries.container


def write_matrix(
    container: str, size: int, rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any]
) -> Any:
    if container == "dict":
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return dict(zip(pairs, values.tolist(), strict=True))
    if container == "sparse":
        from scipy.sparse import csr_array

        return csr_array((values, (rows, columns)), shape=(size, size))
    matrix = np.zeros((size, size))
    matrix[rows, columns] = values
    return matrix
