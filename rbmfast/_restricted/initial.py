"""The RBM from which training starts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import choice, finite_array, integer, is_auto
from .._core import streams
from .._core.layer import Layer
from .._model import Key
from .._table import Table
from .coding import HIDDEN_TYPES, MOST_CATEGORIES, VISIBLE_TYPES, Coding, column_types
from .dataset import Dataset, summarise
from .parameters import Parameters, Shape

MOST_HIDDEN = 1 << 20
WEIGHT_SPREAD = 0.01


def hidden_coding(setting: Any, n_hidden: Any) -> Coding:
    count = integer("n_hidden", n_hidden, 1, MOST_HIDDEN)
    return Coding([choice("hidden", setting, HIDDEN_TYPES)] * count)


def visible_coding(setting: Any, n_categories: Any, table: Table) -> Coding:
    types = column_types("visible", setting, table.n_columns, VISIBLE_TYPES)
    if "categorical" not in types:
        return Coding(types)
    if not is_auto(n_categories):
        return Coding(types, category_counts(types, n_categories))
    largest = np.zeros(table.n_columns)
    for _, block in table.dense_blocks():
        largest = np.fmax(largest, np.fmax.reduce(block))
    # A code past the limit is refused when the data are read, with its place.
    return Coding(
        types, category_counts(types, np.minimum(largest + 1, MOST_CATEGORIES).astype(int))
    )


def coding_of_units(setting: Any, n_categories: Any, n_units: int) -> Coding:
    """The visible coding of a model that is given as parameters, with no data."""
    if not n_units:
        raise ValueError("weights must have at least one row")
    if isinstance(setting, str) and setting == "categorical" and not is_auto(n_categories):
        n_columns = (
            len(n_categories)
            if np.ndim(n_categories)
            else max(1, n_units // integer("n_categories", n_categories, 1))
        )
    else:
        n_columns = len(setting) if np.ndim(setting) == 1 else n_units
    types = column_types("visible", setting, n_columns, VISIBLE_TYPES)
    return Coding(types, category_counts(types, n_categories) if "categorical" in types else None)


def category_counts(types: list[str], n_categories: Any) -> NDArray[np.int64]:
    """Units per column, from one number of categories or one for each column."""
    counts = [n_categories] * len(types) if np.ndim(n_categories) == 0 else n_categories
    if len(counts) != len(types):
        raise ValueError(f"n_categories has {len(counts)} entries for {len(types)} columns")
    return np.array(
        [
            integer("n_categories", count, 1, MOST_CATEGORIES) if name == "categorical" else 1
            for name, count in zip(types, counts, strict=True)
        ]
    )


def learns_sigma(sigma: Any) -> bool:
    return isinstance(sigma, str) and bool(
        choice("sigma, if it is not a number,", sigma, ["learn"])
    )


def fixed_sigma(sigma: Any, coding: Coding) -> NDArray[np.float64]:
    """For each Gaussian column, from one number or one for each column."""
    if np.ndim(sigma) == 0:
        sigma = np.full(coding.n_columns, sigma)
    if np.shape(sigma) != (coding.n_columns,):
        raise ValueError(f"sigma must be one number or {coding.n_columns}, one for each column")
    values = finite_array("sigma", np.asarray(sigma)[coding.gaussian_columns], (None,))
    if not ((values > 1e-30) & (values < 1e30)).all():
        raise ValueError("sigma must be positive, from 1e-30 to 1e30")
    return values


def visible_layer(
    coding: Coding, sigma: Any, table: Table, weights: NDArray[np.float32] | None
) -> Layer:
    """Gaussian columns are centred on their means. A learned sigma starts at their spread."""
    mean, spread = summarise(table, coding.gaussian_columns, weights)
    return coding.layer(mean, spread if learns_sigma(sigma) else fixed_sigma(sigma, coding))


def independent_bias(coding: Coding, means: NDArray[Any]) -> NDArray[np.float64]:
    """Per slot, the bias with which unconnected visible units have these means."""
    bias = np.zeros(coding.n_slots)
    unit_types = np.repeat(np.array(coding.types), coding.sizes)
    for name in coding.columns_of:
        slots = coding.slots[unit_types == name]
        p = means[slots]
        bias[slots] = (
            p if name == "gaussian" else np.log(p if name == "categorical" else p / (1 - p))
        )
    return bias


def initial_parameters(shape: Shape, layer: Layer, data: Dataset, key: Key) -> Parameters:
    """Small random weights, and biases that fit each column by itself."""
    visible = shape.visible
    means = (data.unit_sums + 0.5) / (data.unit_counts + 1)
    bias = independent_bias(visible, np.clip(means, 1e-9, 1 - 1e-9))
    bias[visible.gaussian_slots] = 0
    weights = streams.normals(key, visible.n_units * shape.hidden.n_units)
    weights *= WEIGHT_SPREAD
    return Parameters(
        shape,
        layer,
        shape.pack("weights", weights.reshape(visible.n_units, -1)),
        shape.pack("visible_bias", bias[visible.slots]),
        shape.zeros("hidden_bias"),
    )
