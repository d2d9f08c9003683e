"""A general machine's parameters, in the form that they were given."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import finite_array, flag, number
from .._core.graph import FixedGraph, Graph
from .._core.graph_states import evaluate
from .._storage import Tree

States = NDArray[np.int8]
"""Rows in which positive is on. Results hold the machine's own two values. In rows that start or
clamp chains, negative is off and zero is not given."""

LARGEST_ENERGY = 1e300


@dataclass(frozen=True, eq=False)
class Network:
    """E = offset + linear . s + the sum over edges of couplings * s[left] * s[right].

    States are -1 and 1 if `spin`, else 0 and 1. Each pair is listed once, in either order.
    """

    linear: NDArray[np.float64]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    couplings: NDArray[np.float64]
    offset: float = 0.0
    spin: bool = False

    def __post_init__(self) -> None:
        with np.errstate(over="ignore"):
            reach = np.abs(self.linear).sum() + np.abs(self.couplings).sum() + abs(self.offset)
        if not reach < LARGEST_ENERGY:
            raise ValueError(f"the parameters' sizes must add up to less than {LARGEST_ENERGY:g}")

    @property
    def n_units(self) -> int:
        return len(self.linear)

    @property
    def low(self) -> int:
        return -1 if self.spin else 0

    @property
    def sweep_cost(self) -> int:
        """Roughly, the processor cycles that one sweep of 32 chains takes."""
        return 4 * len(self.couplings) + 50 * self.n_units + 200

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.linear, self.left, self.right, self.couplings, self.spin)

    @cached_property
    def largest_gap(self) -> float:
        return float(self.graph.largest_gaps().max(initial=0))

    def step(self, bits: int) -> float:
        """The energy that 1 stands for in fixed point of 16 or 32 bits."""
        return math.ldexp(1, math.frexp(self.largest_gap)[1] + 3 - bits)

    def fixed_point(self, resolution: float) -> FixedGraph:
        """In 32 bits if those can tell apart energies that differ by this much."""
        return FixedGraph(self.graph, 32 if self.step(32) <= resolution else 64)

    def energies(self, states: States, n_threads: int, settle: bool = False) -> NDArray[np.float64]:
        """With `settle`, the states first descend to local minima, in place."""
        out = np.empty(len(states))
        evaluate(self.graph, states, n_threads, settle, energies=out)
        return out + self.offset

    def gaps(self, states: States, n_threads: int) -> NDArray[np.float64]:
        out = np.empty(states.shape)
        evaluate(self.graph, states, n_threads, gaps=out)
        return out

    def in_form(self, spin: bool) -> "Network":
        """The same energies over the other kind of state, with s = 2x - 1."""
        if spin == self.spin:
            return self
        scale, shift = (0.5, 0.5) if spin else (2.0, -1.0)  # old state = scale * new + shift
        totals = np.bincount(self.left, self.couplings, self.n_units)
        totals = totals + np.bincount(self.right, self.couplings, self.n_units)
        offset = math.fsum(
            (self.offset, shift * self.linear.sum(), shift**2 * self.couplings.sum())
        )
        linear = scale * (self.linear + shift * totals)
        return Network(linear, self.left, self.right, scale**2 * self.couplings, offset, spin)

    def coupling_matrix(self, units: NDArray[np.intp]) -> NDArray[np.float64]:
        """Symmetric, among these units."""
        places = np.full(self.n_units, -1)
        places[units] = np.arange(len(units))
        rows, columns = places[self.left], places[self.right]
        kept = (rows >= 0) & (columns >= 0)
        matrix = np.zeros((len(units), len(units)))
        matrix[rows[kept], columns[kept]] = matrix[columns[kept], rows[kept]] = self.couplings[kept]
        return matrix

    def to_tree(self) -> Tree:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        linear = finite_array("linear", tree["linear"], (None,))
        couplings = finite_array("couplings", tree["couplings"], (None,))
        left, right = (finite_array(end, tree[end], couplings.shape) for end in ("left", "right"))
        low, high = np.minimum(left, right), np.maximum(left, right)
        if ((low < 0) | (low == high) | (high >= len(linear)) | (low % 1 + high % 1 > 0)).any():
            raise ValueError("an edge does not join two of the units")
        if len(np.unique(low.astype(np.int64) * len(linear) + high.astype(np.int64))) < len(low):
            raise ValueError("an edge is listed twice")
        offset = number("offset", tree["offset"], least=-math.inf)
        ends: list[Any] = [end.astype(np.int32) for end in (left, right)]
        return cls(linear, ends[0], ends[1], couplings, offset, flag("spin", tree["spin"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.to_tree().values())
