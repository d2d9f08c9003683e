"""The setting-up behind the C interface, which needs the GIL."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import integer
from ._core.training import Trainer
from ._restricted.model import RBM
from ._restricted.parameters import Parameters
from ._ranks import ALONE
from ._restricted.recipe import PLAIN_RULE


def cd_trainer(
    weights: NDArray[Any],
    visible_bias: NDArray[Any],
    hidden_bias: NDArray[Any],
    largest_batch: int,
    seed: int,
) -> tuple[Parameters, Trainer]:
    """Parameters, and the trainer that changes them by plain CD."""
    size = integer("largest_batch", largest_batch, 1)
    settings = PLAIN_RULE | {"algorithm": "cd", "batch_size": size, "n_threads": 1}
    rbm = RBM.from_parameters(weights, visible_bias, hidden_bias, random_state=seed, **settings)
    blank_batch = np.broadcast_to(np.zeros(len(weights), np.uint8), (size, len(weights)))
    learner, _ = rbm._learner(blank_batch, None, False, True, ALONE)
    return learner.fitted.parameters, learner.trainer
