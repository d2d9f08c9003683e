"""Fast Boltzmann machines on the CPU."""

from ._config import get_include, show_config
from ._estimate import LogPartition, MixingWarning
from ._model import NotFittedError, load
from ._ranks import RankError
from ._restricted.model import RBM
from ._restricted.sampling import Mixing

__all__ = [
    "RBM",
    "LogPartition",
    "Mixing",
    "MixingWarning",
    "NotFittedError",
    "RankError",
    "get_include",
    "load",
    "show_config",
]
