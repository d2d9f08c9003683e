"""Fast Boltzmann machines on the CPU."""

from ._config import show_config
from ._model import NotFittedError, load
from ._restricted.model import RBM

__all__ = ["RBM", "NotFittedError", "load", "show_config"]
