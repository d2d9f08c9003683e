"""The temperatures and replicas of parallel tempering, and how they adapt."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import finite_array, integer
from .._core.ladders import Ladders
from .._core.path import Path
from .._core.rows import Rows
from .._layers.parameters import Parameters
from .._storage import Tree

MOST_RUNGS = 256


@dataclass(frozen=True)
class Ladder:
    n_copies: int
    betas: NDArray[np.float32]
    states: NDArray[Any] | None = None
    """Of the layer that the engine holds: [copy][rung][column]."""
    rejections: NDArray[np.float64] | float = 0.0
    """Per pair of rungs, summed over `n_sweeps` and averaged over the copies."""
    n_sweeps: int = 0

    @classmethod
    def new(cls, n_copies: int, states: NDArray[Any] | None = None) -> Self:
        """Every rung of a copy starts from the same one of `states`."""
        betas = np.linspace(0, 1, 8, dtype=np.float32)
        if states is not None:
            states = np.repeat(states[np.arange(n_copies) % len(states), None], len(betas), 1)
        return cls(n_copies, betas, states)

    def engine(self, path: Path, n_sweeps: float, n_threads: int) -> Ladders:
        engine = Ladders(path, self.betas, self.n_copies, n_sweeps, n_threads)
        if self.states is not None:
            engine.load_states(Rows(self.states.reshape(-1, self.states.shape[2])))
        return engine

    def after(self, engine: Ladders, n_sweeps: int, p: Parameters) -> Self:
        """As the engine has left it."""
        states = np.empty((self.n_copies, len(self.betas), p.held.n_columns), p.dtype)
        engine.store_states(Rows(states.reshape(-1, p.held.n_columns)))
        rejections = self.rejections + engine.rejections.mean(0)
        return type(self)(self.n_copies, self.betas, states, rejections, self.n_sweeps + n_sweeps)

    @property
    def swap_rates(self) -> NDArray[np.float64]:
        return np.clip(1 - 2 * np.asarray(self.rejections) / self.n_sweeps, 0, 1)

    def retuned(self) -> Self:
        """Spaced so that every pair refuses about half its swaps, which makes most round trips."""
        assert self.states is not None
        barrier = np.concatenate([[0], np.cumsum(1.001 - self.swap_rates)])
        n_rungs = min(math.ceil(2 * barrier[-1]) + 2, MOST_RUNGS)
        betas = np.interp(np.linspace(0, barrier[-1], n_rungs), barrier, self.betas)
        nearest = np.interp(betas, self.betas, np.arange(len(self.betas))).round().astype(int)
        return type(self)(self.n_copies, betas.astype(np.float32), self.states.take(nearest, 1))

    @classmethod
    def from_tree(cls, tree: Tree, p: Parameters) -> Self:
        n_copies = integer("n_copies", tree["n_copies"], 1)
        n_rungs = integer("the number of rungs", len(tree["betas"]), 2, MOST_RUNGS)
        states = finite_array("states", tree["states"], (n_copies, n_rungs, p.held.n_columns))
        return cls(
            n_copies,
            finite_array("betas", tree["betas"], (n_rungs,)).astype(np.float32),
            states.astype(p.dtype, order="C"),
            finite_array("rejections", tree["rejections"] + np.zeros(n_rungs - 1), (n_rungs - 1,)),
            integer("n_sweeps", tree["n_sweeps"], most=2**60),
        )
