"""Greedy training, layer by layer, and what the four deep models share because of it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._checks import flag, integer, is_auto
from .._core import rows as found
from .._core.survey import survey
from .._layers.coding import Coding
from .._layers.parameters import Parameters
from .._model import Model, RandomStream, model_from_tree
from .._restricted.initial import MOST_HIDDEN
from .._restricted.model import RBM
from .._storage import Tree
from .._table import BLOCK_VALUES, Table
from .pathway import Activities, Pathway

MOST_LAYERS = 100
SET_BY_THE_STACK = ("n_hidden", "visible", "hidden", "random_state", "n_threads")

LEAST_CONTRAST = 0.1
"""Data in [0, 1] with less than this share of a Bernoulli unit's variance are taken as real."""


@dataclass(frozen=True)
class FittedStack:
    rbms: list[RBM]
    pretrained: bool
    """By the user's own call, so that `fit` starts from these RBMs."""
    tuned: Pathway | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    """Of the fine-tuning."""
    targets: Tree = field(default_factory=dict)
    """What it takes to return predictions in the form in which the targets came."""

    @property
    def parameters(self) -> list[Parameters]:
        return [rbm._learned.parameters for rbm in self.rbms]

    def to_tree(self) -> Tree:
        return vars(self) | {
            "rbms": [rbm._to_tree() for rbm in self.rbms],
            "tuned": self.tuned and self.tuned.to_tree(),
        }

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        rbms = [rbm for rbm in map(model_from_tree, tree["rbms"]) if isinstance(rbm, RBM)]
        if not rbms or len(rbms) != len(tree["rbms"]):
            raise ValueError("its layers are not RBMs")
        fitted = cls(
            rbms,
            flag("pretrained", tree["pretrained"]),
            None if tree["tuned"] is None else Pathway.from_tree(tree["tuned"]),
            [dict(record) for record in tree["history"]],
            dict(tree["targets"]),
        )
        _ = Pathway(fitted.parameters).network  # refuses layers that do not fit
        if fitted.tuned:
            pairs = zip(fitted.tuned.up, fitted.parameters, strict=False)
            if len(fitted.tuned.up) > len(rbms) or not (
                fitted.tuned.up and fitted.tuned.down and all(same_units(*pair) for pair in pairs)
            ):
                raise ValueError("its fine-tuned layers do not match its RBMs")
        return fitted

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_tree, (self.to_tree(),)


@dataclass(eq=False, repr=False)
class Stack(Model[FittedStack]):
    """Settings are dataclass fields, so that subclasses add theirs without repeating these."""

    layers: Sequence[int] = (256, 256)
    _: KW_ONLY
    visible: str | Sequence[str] = "auto"
    rbm_settings: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    random_state: Any = None
    n_threads: int | None = None
    verbose: bool = False

    _TOP_UNITS: ClassVar[str] = "bernoulli"

    @property
    def rbms_(self) -> list[RBM]:
        """One for each layer, from the data up."""
        return list(self._learned.rbms)

    @property
    def history_(self) -> list[dict[str, float]]:
        """One record for each epoch of fine-tuning. Each of `rbms_` has its own."""
        return self._learned.history

    @property
    def n_features_in_(self) -> int:
        return self._learned.rbms[0].n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return self._learned.rbms[0].feature_names_in_

    def pretrain(self, X: Any) -> Self:
        """Trains the RBMs on unlabelled rows. Every later `fit` starts from them."""
        with self._fitting():
            self._replace_stack(Table.of(X), pretrained=True)
        return self

    def _pretrained(self, table: Table) -> list[RBM]:
        """The RBMs that `pretrain` left, if any, checked against the settings and the data."""
        if self._fitted is None or not self._fitted.pretrained:
            return []
        if [rbm.n_hidden for rbm in self._fitted.rbms] != self._sizes():
            raise ValueError(
                "layers has changed since pretrain, or pretrain was interrupted: call it again"
            )
        self._read(table).require_data()
        return self._fitted.rbms

    def _replace_stack(self, table: Table, pretrained: bool) -> None:
        rbms: list[RBM] = []
        stream = RandomStream.seeded(self.random_state)
        try:
            self._train_stack(table, rbms, stream)
        finally:  # Ctrl-C keeps the layers so far
            if rbms := [rbm for rbm in rbms if rbm._fitted]:
                self._stream, self._fitted = stream, FittedStack(rbms, pretrained)

    def _train_stack(self, table: Table, rbms: list[RBM], stream: RandomStream) -> None:
        """Appends each RBM to `rbms` as its training starts."""
        table.require_data()
        sizes = self._sizes()
        settings = layer_settings(self.rbm_settings, len(sizes))
        flags = survey_complete(table, self._threads)
        visible = visible_type(table, flags) if is_auto(self.visible) else self.visible
        for depth, size in enumerate(sizes):
            rbm = self._new_rbm(size, depth, stream).set_params(
                visible="bernoulli" if depth else visible,
                hidden=self._TOP_UNITS if depth == len(sizes) - 1 else "bernoulli",
                **settings[depth],
            )
            rbm.set_params(**self._rbm_defaults(rbm, table) | settings[depth])
            below = [lower._learned.parameters for lower in rbms]
            rbms.append(rbm)
            if below:
                self._train_upper_layer(rbm, table, below)
            else:
                rbm.fit(table)

    def _train_upper_layer(self, rbm: RBM, table: Table, below: list[Parameters]) -> None:
        rbm.fit(Activities(table, Pathway(below), self._threads))

    def _new_rbm(self, n_hidden: int, depth: int, stream: RandomStream) -> RBM:
        return RBM(
            n_hidden,
            random_state=stream.seed + depth,
            n_threads=self.n_threads,
            verbose=self.verbose,
        )

    def _rbm_defaults(self, rbm: RBM, table: Table) -> dict[str, Any]:
        """Where this model wants something other than the RBM's own."""
        return {}

    def _sizes(self) -> list[int]:
        if np.ndim(self.layers) != 1 or not 1 <= len(self.layers) <= MOST_LAYERS:
            raise ValueError(
                f"layers must list the sizes of 1 to {MOST_LAYERS} hidden layers, not"
                f" {self.layers!r}"
            )
        return [integer("each of layers", size, 1, MOST_HIDDEN) for size in self.layers]

    def _read(self, X: Any, name: str = "X") -> Table:
        table, first = Table.of(X, name), self._learned.rbms[0]._learned
        table.require_columns(first.parameters.visible.n_columns, first.column_names)
        return table

    def _fitted_to_tree(self, fitted: FittedStack) -> Tree:
        return fitted.to_tree()

    def _fitted_from_tree(self, tree: Tree) -> FittedStack:
        return FittedStack.from_tree(tree)


def same_units(one: Parameters, other: Parameters) -> bool:
    return all(
        (a.types, a.n_units) == (b.types, b.n_units)
        for a, b in ((one.visible, other.visible), (one.hidden, other.hidden))
    )


def layer_settings(setting: Any, n_layers: int) -> list[dict[str, Any]]:
    """One dict for each layer, from None, one dict or a list of them."""
    if setting is None or isinstance(setting, Mapping):
        setting = [setting or {}] * n_layers
    if not (
        isinstance(setting, Sequence)
        and len(setting) == n_layers
        and all(isinstance(each, Mapping) for each in setting)
    ):
        raise ValueError(
            f"rbm_settings must be a dict, or a list of one for each of the {n_layers} layers,"
            f" not {setting!r}"
        )
    for each in setting:
        RBM().set_params(**each)  # refuses unknown names before any layer is trained
        if taken := [name for name in SET_BY_THE_STACK if name in each]:
            raise ValueError(f"a layer's settings cannot include {taken[0]!r}: the network sets it")
    return [dict(each) for each in setting]


def survey_complete(table: Table, n_threads: int) -> int:
    """The engine's flags for the table, read as Bernoulli units. Refuses missing values."""
    coding, flags = Coding(["bernoulli"] * table.n_columns), 0
    layer = coding.layer()
    for block in coding.blocks(table):
        flags |= survey(layer, block, None, None, n_threads)[0]
    if flags & found.MISSING:
        coding.refuse(table, found.MISSING)
    return flags


def visible_type(table: Table, flags: int) -> str:
    """Bernoulli if the table holds bits or probabilities, and otherwise Gaussian."""
    if flags & (found.OUTSIDE | found.INVALID):
        return "gaussian"
    if not flags & found.REAL:
        return "bernoulli"
    count = min(table.n_rows, max(100, BLOCK_VALUES // table.n_columns))
    some = table.dense(np.arange(count) * table.n_rows // count)
    means = some.mean(0)
    is_faint = some.var(0).sum() < LEAST_CONTRAST * (means * (1 - means)).sum()
    return "gaussian" if is_faint else "bernoulli"
