"""Rows and models of any shape, for the sweeps."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

from rbmfast import RBM

FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "float64": lambda X: X.astype(np.float64),
    "int64": lambda X: X.astype(np.int64),
    "Fortran": lambda X: np.asfortranarray(X, np.float32),
    "grey": lambda X: X * np.random.default_rng(1).random(X.shape, np.float32),
    "pandas": lambda X: pd.DataFrame(X.astype(np.float64)),
    "polars": lambda X: pl.DataFrame(X.astype(np.uint8), orient="row"),
}


class Case(NamedTuple):
    n_rows: int
    n_columns: int
    n_hidden: int
    density: float
    form: str = "float32"
    saturated: bool = False

    def __str__(self) -> str:
        shape = f"{self.n_rows}x{self.n_columns}x{self.n_hidden}"
        return f"{shape}-{100 * self.density:g}%-{self.form}" + "-saturated" * self.saturated

    def rows(self):
        rng, shape = np.random.default_rng(0), (self.n_rows, self.n_columns)
        if self.form not in ("sparse", "tfidf"):
            return FORMS[self.form](rng.random(shape, np.float32) < self.density)
        X = sparse.random_array(shape, density=self.density, format="csr", dtype="f4", rng=rng)
        return X.sign() if self.form == "sparse" else X

    def hidden_rows(self):
        return Case(self.n_rows, self.n_hidden, 0, 0.5).rows()

    def model(self, kind=RBM):
        """Its samples have about the rows' density. Saturated fields are around ±100."""
        rng = np.random.default_rng(2)
        spread = (100 if self.saturated else 1) / max(1, self.density * self.n_columns) ** 0.5
        weights = rng.standard_normal((self.n_columns, self.n_hidden), np.float32) * spread
        if not self.saturated:
            weights /= max(1, spread * (self.n_hidden / 4) ** 0.5)
        visible_bias = np.log(self.density / (1 - self.density)) - weights.sum(1) / 2
        return kind.from_parameters(weights, visible_bias, -self.density * weights.sum(0))
