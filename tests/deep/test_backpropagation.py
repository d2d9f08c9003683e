"""The engine's forward pass, losses, gradients and optimisers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import random_pathway, twin_links
from numpy.testing import assert_allclose

from rbmfast._core.backprop import Backpropagation
from rbmfast._core.rows import Rows
from rbmfast._deep.plan import Plan
from rbmfast._table import Table
from rbmfast.reference import deep

OUTPUTS = [("categorical", False), ("gaussian", False), ("bernoulli", False), ("bernoulli", True)]
SIZES = st.sampled_from([1, 2, 7, 17, 40, 64, 65, 100, 129, 200])


def examples(rng, n_rows, widths, output, inputs="grey"):
    """Inputs, and targets for the engine and for the reference."""
    X = rng.random((n_rows, widths[0]))
    X = {"grey": X, "sparse": X * (X < 0.2), "binary": X < 0.5}[inputs].astype(np.float32)
    if output == "categorical":
        codes = rng.integers(widths[-1], size=n_rows)
        return X, codes[:, None].astype(float), np.eye(widths[-1])[codes]
    targets = rng.random((n_rows, widths[-1]))
    targets = targets.round() if inputs == "binary" else targets
    return X, targets, targets


def arrays_of(links):
    return [array for link in links for array in (link.weights, link.bias)]


def engine_gradients(pathway, X, targets, n_threads=1, **settings):
    """From one plain step at a rate of 1. Also returns the sum of the losses."""
    before = arrays_of(twin_links(pathway))
    plan = Plan((1,), False, len(X), 1, "sgd", 0, **settings)
    engine = Backpropagation(pathway.network, plan, (1, 2), n_threads)
    loss = engine.run(Rows(X), Rows(targets), 0, 1.0, 0.0)
    after = arrays_of(twin_links(pathway))
    return [(new - old) * len(X) for new, old in zip(after, before, strict=True)], loss


@pytest.mark.parametrize(("output", "squared"), OUTPUTS)
@pytest.mark.parametrize("linear_layer", [None, 2])
def test_gradients_match_finite_differences(rng, output, squared, linear_layer):
    widths = [5, 4, 2, 4, 3]
    pathway = random_pathway(rng, widths, output, linear_layer)
    X, targets, plain = examples(rng, 6, widths, output)
    links = twin_links(pathway)
    gradients, _ = engine_gradients(pathway, X, targets, squared=squared)
    for array, gradient in zip(arrays_of(links), gradients, strict=True):
        for place in np.ndindex(array.shape):
            sides = []
            for step in 1e-5, -1e-5:
                array[place] += step
                sides.append(deep.losses(links, X, plain, squared).sum())
                array[place] -= step
            assert gradient[place] == pytest.approx((sides[1] - sides[0]) / 2e-5, abs=5e-6)


@given(
    widths=st.lists(SIZES, min_size=2, max_size=5),
    n_rows=st.sampled_from([1, 3, 64, 65, 150, 300]),
    kind=st.sampled_from(OUTPUTS),
    inputs=st.sampled_from(["grey", "sparse", "binary"]),
    linear_layer=st.sampled_from([None, 1, 2]),
    n_threads=st.integers(1, 3),
)
def test_engine_matches_reference(isa, widths, n_rows, kind, inputs, linear_layer, n_threads):
    rng, (output, squared) = np.random.default_rng(0), kind
    pathway = random_pathway(rng, widths, output, linear_layer)
    X, targets, plain = examples(rng, n_rows, widths, output, inputs)
    links = twin_links(pathway)

    means = pathway.outputs(Table(X), n_threads, probabilities=output == "categorical")
    assert_allclose(means, deep.forward(links, X), atol=1e-5)
    wanted = deep.losses(links, X, plain, squared or output == "gaussian")
    losses = pathway.losses(Table(X), targets, n_threads, squared=squared)
    assert_allclose(losses, wanted, rtol=1e-5, atol=1e-5)

    gradients, loss = engine_gradients(pathway, X, targets, n_threads, squared=squared)
    assert loss == pytest.approx(wanted.sum(), rel=1e-5, abs=1e-4)
    for ours, theirs in zip(gradients, deep.gradients(links, X, plain, squared), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * n_rows)


@pytest.mark.parametrize(("optimizer", "momentum"), [("adam", 0.9), ("sgd", 0.8), ("sgd", 0)])
def test_optimisers_match_reference(isa, rng, optimizer, momentum):
    widths = [70, 33, 66, 5]
    pathway = random_pathway(rng, widths, "categorical")
    X, targets, plain = examples(rng, 103, widths, "categorical")
    links, order = twin_links(pathway), rng.permutation(103)
    plan = Plan((0.1,), True, 10, 1, optimizer, momentum, weight_decay=0.01)
    rate, change = plan.rate(0, 103)
    engine = Backpropagation(pathway.network, plan, (1, 2), 1)
    for first, rows in (0, order[:40]), (4, order[40:]):
        engine.run(Rows(X, rows), Rows(targets, rows), first, rate, change)

    steps = np.arange(11)
    rates = 0.1 * (1 - steps / 11) * np.minimum(1, (steps + 1) / (plan.n_warm_up + 1))
    batches = np.split(order, range(10, 103, 10))
    settings = {"optimizer": optimizer, "momentum": momentum, "weight_decay": 0.01}
    deep.fine_tune(links, X, plain, batches, rates, **settings)
    for ours, theirs in zip(arrays_of(twin_links(pathway)), arrays_of(links), strict=True):
        assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize("inputs", ["grey", "binary"])
def test_dropout_gradient_is_that_of_the_thinned_network(isa, rng, inputs):
    widths, rates = [900, 700, 800, 3], [0.2, 0.5, 0.3]
    pathway = random_pathway(rng, widths, "gaussian")
    X, targets, _ = examples(rng, 1, widths, "gaussian", inputs)
    links = twin_links(pathway)
    gradients, _ = engine_gradients(pathway, X, targets, dropout=dict(enumerate(rates)))

    # With one row, the weights out of a dropped unit are just those that stay as they were.
    kept = [gradient.any(1) for gradient in gradients[::2]]
    for mask, rate in zip([kept[0][X[0] > 0], *kept[1:]], rates, strict=True):
        assert mask.mean() == pytest.approx(1 - rate, abs=0.06)
    masks = [mask / (1 - rate) for mask, rate in zip(kept, rates, strict=True)]
    for ours, theirs in zip(gradients, deep.gradients(links, X, targets, masks=masks), strict=True):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_dropout_is_independent_across_rows_and_updates(rng):
    pathway = random_pathway(rng, [500, 1], "gaussian")
    plan = Plan((1,), False, 20, 1, "sgd", 0, dropout={0: 0.5})
    before = twin_links(pathway)[0].weights
    # With a target this far off, each weight's step counts the rows that kept its input.
    engine = Backpropagation(pathway.network, plan, (1, 2), 1)
    engine.run(Rows(np.ones((100, 500))), Rows(np.full((100, 1), 1e6)), 0, 1e-7, 0)
    counts = (twin_links(pathway)[0].weights - before) / 0.01
    assert counts.mean() == pytest.approx(50, abs=1)
    assert counts.std() == pytest.approx(5, abs=0.6)
