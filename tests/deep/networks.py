"""Small networks and data, and the networks' twins in the reference."""

import numpy as np

from rbmfast import RBM, reference
from rbmfast._deep.pathway import Pathway
from rbmfast.reference import deep, units

QUICK = {"rbm_settings": {"n_epochs": 3}, "random_state": 0}


def random_link(rng, n_visible, n_hidden, visible="bernoulli", hidden="bernoulli"):
    """A categorical layer is one column."""
    weights = rng.normal(0, 1 / np.sqrt(max(n_visible, n_hidden)), (n_visible, n_hidden))
    biases = (rng.normal(0, 0.5, n) for n in (n_visible, n_hidden))
    rbm = RBM.from_parameters(
        weights, *biases, visible=visible, hidden=hidden, n_categories=n_visible
    )
    return rbm._learned.parameters


def random_pathway(rng, widths, output, linear_layer=None):
    """Its links lead down to units of the type `output`, from the linear layer if there is one."""
    last = len(widths) - 1
    turn = min(linear_layer or last, last - 1)
    types = ["bernoulli"] * last + [output]
    if turn == linear_layer:
        types[turn] = "gaussian"
    up = [random_link(rng, *widths[i : i + 2], *types[i : i + 2]) for i in range(turn)]
    down = [
        random_link(rng, widths[i + 1], widths[i], types[i + 1], types[i])
        for i in range(turn, last)
    ]
    return Pathway(up, down)


def twin_links(pathway):
    """In float64. Each layer must have one type of unit, and Gaussian ones a sigma of 1."""
    pathway.network.settle()
    now = pathway.copy()
    layers = [p.hidden for p in now.up] + [p.visible for p in now.down]
    kinds = {"bernoulli": units.Bernoulli(), "gaussian": units.Gaussian()}
    return [
        deep.Link(
            weights.astype(float),
            bias.astype(float),
            kinds.get(layer.types[0], units.Categorical(layer.n_units)),
        )
        for weights, bias, layer in zip(now.weights, now.biases, layers, strict=True)
    ]


def twin_dbn(dbn):
    """The upward links, the downward links and the top RBM, as `deep.log_likelihood` takes them."""
    fitted = dbn._learned
    tuned, tied = fitted.tuned, fitted.parameters[:-1]
    up = tuned.up + tied[len(tuned.up) :] if tuned else tied
    down = tuned.down[::-1] + tied[len(tuned.up) :] if tuned else tied
    top = dbn.rbms_[-1]
    arrays = (np.array(x, float) for x in (top.weights_, top.visible_bias_, top.hidden_bias_))
    return (
        [twin_links(Pathway([p]))[0] for p in up],
        [twin_links(Pathway([], [p]))[0] for p in down],
        reference.RBM(*arrays),
    )


def patterns(n_rows, n_columns=12, n_classes=3, noise=0.1, seed=0):
    """Noisy copies of a few binary prototypes, and which each row is."""
    prototypes = np.random.default_rng(99).random((n_classes, n_columns)) < 0.5
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    return (prototypes[y] ^ (rng.random((n_rows, n_columns)) < noise)).astype(np.uint8), y
