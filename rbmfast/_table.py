"""The one input check: data as users hold it, read in blocks that the engine can load."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core.rows import Rows

Index = slice | NDArray[np.int64]

BLOCK_VALUES = 1 << 18
"""How many values are converted at a time, when the data cannot be read where they lie."""

BLOCK_ROWS = 256
"""Jobs on independent rows give the same result whole or in multiples of this."""

_READABLE = (np.dtype(np.float32), np.dtype(np.uint8), np.dtype(np.float64))


def _is(X: Any, module: str, name: str) -> bool:
    """isinstance, for a library that only the user may have imported."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


class Table:
    """A two-dimensional array, list, pandas or polars frame, or SciPy sparse matrix."""

    column_names: list[str] | None = None
    is_sparse = False
    is_computed = False
    """Its rows are made at each reading, perhaps differently, and must not be kept."""

    def __init__(self, X: Any, name: str = "X") -> None:
        self.name = name
        self.data: Any = X if type(X) is np.ndarray else self._unwrap(X)
        if len(self.data.shape) != 2:
            hint = "; reshape a single row with [None, :]" if len(self.data.shape) == 1 else ""
            raise ValueError(
                f"{name} must have two dimensions, rows and columns, not shape"
                f" {self.data.shape}{hint}"
            )
        self.n_rows: int = self.data.shape[0]
        self.n_columns: int = self.data.shape[1]
        self.in_place = type(self.data) is np.ndarray and _readable(self.data)
        if self.in_place:
            return
        if self.column_names is None and self.data.dtype.kind not in "biufO":
            raise ValueError(f"{name} must hold real numbers, not {self.data.dtype}")
        if self.is_sparse:
            self.data = self._checked_csr(X.tocsr())
        elif self.n_rows * self.n_columns <= BLOCK_VALUES:
            self.data, self.in_place = self.dense(slice(None)), True

    @staticmethod
    def of(X: Any, name: str = "X") -> "Table":
        """Lets one model hand another a table that it has checked, or whose rows it computes."""
        return X if isinstance(X, Table) else Table(X, name)

    def _unwrap(self, X: Any) -> Any:
        pandas = _is(X, "pandas", "DataFrame")
        if pandas or _is(X, "polars", "DataFrame"):
            self.column_names = [str(label) for label in X.columns]
            for label, dtype in zip(self.column_names, X.dtypes, strict=True):
                if not (
                    dtype.kind in "biuf" or dtype == np.dtype(object)
                    if pandas
                    else dtype.is_numeric() or dtype.to_python() is bool
                ):
                    raise ValueError(
                        f"{self.name} must hold real numbers, but column {label!r} is {dtype}"
                    )
            return X
        if _is(X, "scipy.sparse", "sparray") or _is(X, "scipy.sparse", "spmatrix"):
            self.is_sparse = True
            return X
        if _is(X, "numpy.ma", "MaskedArray"):
            return X
        try:
            array = np.asarray(X)
        except ValueError as error:
            raise ValueError(f"{self.name} must have rows of equal length") from error
        return array.view(np.uint8) if array.dtype == bool else array

    def _checked_csr(self, X: Any) -> Any:
        # SciPy's own routines trust these arrays, and its check would change the user's.
        starts, columns = X.indptr, X.indices[: X.indptr[-1]]
        if (
            len(starts) != self.n_rows + 1
            or starts[0] != 0
            or (np.diff(starts) < 0).any()
            or starts[-1] > min(len(X.indices), len(X.data))
            or (len(columns) and not 0 <= columns.min() <= columns.max() < self.n_columns)
        ):
            raise ValueError(f"{self.name} is a sparse matrix with invalid indices")
        return X

    def require_columns(self, n_columns: int, names: list[str] | None = None) -> None:
        """Refuses columns other than the model's. Plain arrays are taken by position."""
        if names and self.column_names is not None and self.column_names != names:
            missing = sorted(set(names) - set(self.column_names))[:5]
            unexpected = sorted(set(self.column_names) - set(names))[:5]
            raise ValueError(
                f"{self.name} must have the columns that the model was fitted on, in the same"
                f" order; missing: {missing}, unexpected: {unexpected}"
            )
        if self.n_columns != n_columns:
            raise ValueError(
                f"{self.name} has {self.n_columns} columns, but the model expects {n_columns}"
            )

    def require_data(self) -> None:
        if not (self.n_rows and self.n_columns):
            raise ValueError(
                f"{self.name} needs at least one row and one column, not shape {self.data.shape}"
            )

    def column_label(self, column: int) -> str:
        return f"column {self.column_names[column]!r}" if self.column_names else f"column {column}"

    def dense(self, rows: Index) -> NDArray[Any]:
        """Some rows, in a dtype that the engine reads and that loses nothing it would use."""
        X = self.data
        try:
            if self.is_sparse:
                block = X[rows].toarray()
            elif _is(X, "pandas", "DataFrame"):
                block = X.iloc[rows].to_numpy(np.float64, na_value=np.nan)
            elif _is(X, "polars", "DataFrame"):
                block = X[rows, :].cast(sys.modules["polars"].Float64).to_numpy()
            elif _is(X, "numpy.ma", "MaskedArray"):
                block = X[rows].astype(np.float64).filled(np.nan)
            else:
                block = X[rows]
            if block.dtype in _READABLE:
                return np.require(block, requirements=("C", "A"))
            if block.dtype == bool:
                return np.ascontiguousarray(block, np.uint8)
            return np.ascontiguousarray(block, np.float32 if block.itemsize <= 2 else np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{self.name} must hold real numbers: {error}") from error

    def dense_blocks(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Each block's first row, and its values."""
        length = max(1, BLOCK_VALUES // max(1, self.n_columns))
        for first in range(0, self.n_rows, length):
            yield first, self.dense(slice(first, first + length)).astype(np.float64, copy=False)

    def blocks(
        self,
        columns: NDArray[np.int64] | None = None,
        keep_sparse: bool = False,
        order: NDArray[np.int64] | None = None,
        multiple: int = BLOCK_ROWS,
    ) -> Iterator[Rows]:
        """The rows in `order`, with their `columns` rearranged, in blocks of `multiple` rows.

        Only layers of plain Bernoulli units can `keep_sparse`.
        """
        if self.in_place and columns is None:
            yield Rows(self.data, order)
            return
        sparse = self.is_sparse and keep_sparse
        total = self.n_rows if order is None else len(order)
        per_row = 1 + (4 * self.data.nnz // max(1, self.n_rows) if sparse else self.n_columns)
        length = multiple * max(1, BLOCK_VALUES // per_row // multiple)
        for first in range(0, total, length):
            rows = slice(first, first + length) if order is None else order[first : first + length]
            if sparse:
                yield _sparse_rows(self.data[rows]).placed(first, total)
            else:
                block = self.dense(rows)
                yield Rows(block if columns is None else block.take(columns, 1)).placed(
                    first, total
                )


def _readable(X: NDArray[Any]) -> bool:
    return X.dtype in _READABLE and X.strides[1] == X.itemsize and X.flags.aligned


def _sparse_rows(block: Any) -> Rows:
    block = block.copy()
    block.sum_duplicates()
    with np.errstate(over="ignore"):  # the engine refuses the infinity
        values = block.data.astype(np.float32)
    return Rows.sparse(
        values, block.indices.astype(np.int64), block.indptr.astype(np.int64), block.shape[1]
    )
