"""Fast Boltzmann machines on the CPU."""

from ._config import get_include, show_config
from ._deep.autoencoder import DeepAutoencoder
from ._deep.belief import DBN
from ._deep.supervised import DBNClassifier, DBNRegressor
from ._estimate import LogPartition, MixingWarning
from ._general.annealing import Annealed
from ._general.model import BoltzmannMachine
from ._model import NotFittedError, load
from ._ranks import RankError
from ._restricted.model import RBM
from ._restricted.sampling import Mixing

__all__ = [
    "DBN",
    "RBM",
    "Annealed",
    "BoltzmannMachine",
    "DBNClassifier",
    "DBNRegressor",
    "DeepAutoencoder",
    "LogPartition",
    "Mixing",
    "MixingWarning",
    "NotFittedError",
    "RankError",
    "get_include",
    "load",
    "show_config",
]
