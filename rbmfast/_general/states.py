"""Rows of states as users hold them, checked and read into int8."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._checks import integer
from .._table import BLOCK_VALUES, Table
from .network import Network, States


def read_table(table: Table, low: int, gaps_allowed: bool = False) -> States:
    """1 for on, -1 for off, and 0 for NaN if that is allowed."""
    out = np.empty((table.n_rows, table.n_columns), np.int8)
    length = max(1, BLOCK_VALUES // max(1, table.n_columns))
    for first in range(0, table.n_rows, length):
        block = table.dense(slice(first, first + length))
        part = out[first : first + length]
        np.subtract((block == 1).view(np.int8), (block == low).view(np.int8), out=part)
        if np.count_nonzero(part) == part.size:
            continue
        wrong = (part == 0) & ~(gaps_allowed & np.isnan(block))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"{table.name} must hold only {low} and 1{', or NaN' * gaps_allowed}, but row"
                f" {first + row}, {table.column_label(column)} is {block[row, column]}"
            )
    return out


def read_either(table: Table) -> tuple[States, bool]:
    """Rows of 0 and 1, or else of spins. Also says whether they are spins."""
    try:
        return read_table(table, low=0), False
    except ValueError as error:
        try:
            return read_table(table, low=-1), True
        except ValueError:
            raise ValueError(f"{error}; rows of only -1 and 1 are also taken") from None


def as_table(name: str, rows: Any) -> tuple[Table, bool]:
    """Also says whether it was one bare row."""
    shape = getattr(rows, "shape", None)
    single = len(shape) == 1 if shape else isinstance(rows, list | tuple) and np.ndim(rows[:1]) == 1
    return Table(np.asanyarray(rows)[None] if single else rows, name), single


def read_states(name: str, rows: Any, network: Network) -> tuple[States, bool]:
    """Whole states, and whether they were one bare row."""
    table, single = as_table(name, rows)
    table.require_columns(network.n_units)
    return read_table(table, network.low), single


def read_partial(name: str, rows: Any, network: Network, n_visible: int, n_rows: int) -> Any:
    """One row or `n_rows`, over the visible units or all, with NaN for a unit that is not given.

    A dict from units to values is one row. None stays None.
    """
    if rows is None:
        return None
    if isinstance(rows, Mapping):
        row = np.full(network.n_units, np.nan, object)
        for unit, value in rows.items():
            row[integer(f"each key of {name}", unit, most=network.n_units - 1)] = value
        rows = row
    table, _ = as_table(name, rows)
    if table.n_columns != n_visible:
        table.require_columns(network.n_units)
    if table.n_rows not in (1, n_rows):
        raise ValueError(f"{name} must have one row or {n_rows}, not {table.n_rows}")
    return padded(read_table(table, network.low, gaps_allowed=True), network.n_units)


def padded(rows: States, n_units: int) -> States:
    """With the later units not given."""
    return np.pad(rows, ((0, 0), (0, n_units - rows.shape[1])))


def distinct_rows(rows: States) -> tuple[States, Any]:
    """Each once, with its share of them all."""
    packed = np.packbits(rows > 0, axis=1)
    _, first, counts = np.unique(
        packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_counts=True
    )
    return rows[first], counts / len(rows)
