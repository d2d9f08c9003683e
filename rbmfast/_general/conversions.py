"""General machines made from other things: an RBM, or patterns to remember."""

from typing import Any

import numpy as np

from .._restricted.model import RBM
from .._table import Table
from .matrices import from_quadratic
from .network import Network
from .states import read_either


def from_rbm(rbm: RBM) -> Network:
    if not isinstance(rbm, RBM):
        raise ValueError(f"rbm must be an rbmfast.RBM, not {type(rbm).__name__}")
    parameters = rbm._learned.parameters
    types = {*parameters.visible.types, *parameters.hidden.types}
    if types not in ({"bernoulli"}, {"spin"}):
        raise ValueError(
            f"the RBM's units must be all 'bernoulli' or all 'spin', not {sorted(types)}"
        )
    n_visible, n_hidden = rbm.weights_.shape
    left, right = np.indices((n_visible, n_hidden), np.int32).reshape(2, -1)
    linear = -np.append(rbm.visible_bias_, rbm.hidden_bias_).astype(np.float64)
    couplings = -rbm.weights_.astype(np.float64).ravel()
    return Network(linear, left, right + np.int32(n_visible), couplings, spin=types == {"spin"})


def from_patterns(patterns: Any) -> Network:
    """Hebb's rule over spins, w = the patterns' summed products over the number of units."""
    table = Table(patterns, "patterns")
    table.require_data()
    rows, spin = read_either(table)
    spins = rows.astype(np.float64)
    couplings = -np.triu(spins.T @ spins, 1) / table.n_columns
    return from_quadratic("J", couplings, None, 0, spin=True)[0].in_form(spin)
