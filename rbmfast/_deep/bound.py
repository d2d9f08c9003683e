"""A lower bound on a deep belief network's log-likelihood.

With q the upward pass, and the top RBM's visible layer h_n:

    log p(v) >= E_q[ log p(v | h_1) + ... + log p(h_(n-1) | h_n) + log p_top(h_n) - log q(h | v) ]

The gap is the divergence of q from the true posterior. The expectation is a mean over draws.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import streams
from .._layers.coding import Coding
from .._layers.parameters import Parameters, Shape
from .._model import Key, RandomStream
from .._restricted.initial import WEIGHT_SPREAD
from .._restricted.model import RBM
from .._table import BLOCK_ROWS, Table
from .pathway import STREAMED_VALUES, Pathway


def unnormalised_bound(
    table: Table,
    recognition: list[Parameters],
    generation: list[Parameters],
    top: RBM,
    n_draws: int,
    seed: int,
    n_threads: int,
) -> NDArray[np.float64]:
    """Of each row, plus the top RBM's log Z. The links are listed from the data up."""
    links = [(Pathway([r]), Pathway([], [g])) for r, g in zip(recognition, generation, strict=True)]
    widest = max(table.n_columns, *(p.hidden.n_units for p in recognition))
    length, n_pairs = max(BLOCK_ROWS, STREAMED_VALUES // widest), table.n_rows * n_draws
    bound = np.zeros(table.n_rows)
    for first in range(0, n_pairs, length):
        rows, draws = np.divmod(np.arange(first, min(first + length, n_pairs)), n_draws)
        data = table.dense(slice(rows[0], rows[-1] + 1))
        places = (fingerprints(data)[rows - rows[0]] + draws).astype(np.uint32)
        below, terms = data[rows - rows[0]], np.zeros(len(rows))
        for depth, (up, down) in enumerate(links):
            key = seed, RandomStream.SCORING + depth
            above = up.outputs(Table(below), n_threads, key=key, places=places)
            terms += up.losses(Table(below), above, n_threads)
            terms -= down.losses(Table(above), down.in_engine_order(below), n_threads)
            below = above
        bound[rows[0] : rows[-1] + 1] += np.bincount(rows - rows[0], terms - top.free_energy(below))
    log_sigma = generation[0].log_sigma
    return bound / n_draws - (log_sigma + math.log(2 * math.pi) / 2).sum()


def upside_down(lower: Parameters, n_hidden: int, key: Key) -> Parameters:
    """An RBM whose visible states have the distribution of `lower`'s hidden ones.

    On top of `lower` it leaves the likelihood as it was, and the bound equal to it, so whatever
    it then learns from samples raises both. Units past `lower`'s number start nearly unconnected.
    """
    weights, visible_bias, hidden_bias, _ = lower.reported
    n_spare = n_hidden - len(weights)
    shape = Shape(lower.hidden, Coding(["bernoulli"] * n_hidden))
    spare = streams.normals(key, len(hidden_bias) * n_spare).reshape(len(hidden_bias), n_spare)
    spare *= WEIGHT_SPREAD
    return Parameters.from_reported(
        shape,
        np.hstack([weights.T, spare]),
        hidden_bias - spare.sum(1) / 2,
        np.pad(visible_bias, (0, n_spare)),
        np.empty(0),
    )


def fingerprints(rows: NDArray[Any]) -> NDArray[np.int64]:
    """32 bits from each row's values. They pick its noise, so that equal rows score the same."""
    words = (rows.astype(np.float64) + 0.0).view(np.uint64)  # adding zero turns -0 into 0
    words ^= words >> np.uint64(32)
    factors = streams.normals((0, 0), 2 * rows.shape[1]).view(np.uint64) | np.uint64(1)
    return ((words * factors).sum(1) >> np.uint64(32)).astype(np.int64)
