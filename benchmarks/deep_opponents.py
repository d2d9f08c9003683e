"""The deep networks' opponents. Each starts from the weights of one of ours, in float32."""

import importlib.util
import logging
import warnings
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

import rbmfast
from rbmfast import reference
from rbmfast.reference import deep, units

try:
    import torch
except ImportError:
    torch = None

RATE, DECAY = 1e-3, 1e-6


def single(array):
    return np.array(array, np.float32, order="C")


def links_of(net):
    """The reference's twin of a classifier, a regressor or an autoencoder."""
    kinds = [units.Bernoulli() for _ in net.biases_]
    if isinstance(net, rbmfast.DBNClassifier):
        kinds[-1] = units.Categorical(len(net.classes_))
    elif isinstance(net, rbmfast.DBNRegressor) or net.rbms_[0].visible == "gaussian":
        kinds[-1] = units.Gaussian()
    if isinstance(net, rbmfast.DeepAutoencoder):
        kinds[len(net.layers) - 1] = units.Gaussian()
    parts = zip(net.weights_, net.biases_, kinds, strict=True)
    return [deep.Link(single(weights), single(bias), kind) for weights, bias, kind in parts]


def belief_links(dbn):
    """The upward links, the downward ones, both from the data up, and the top RBM."""
    rbms, on = dbn.rbms_, units.Bernoulli()
    up = [deep.Link(single(r.weights_), single(r.hidden_bias_), on) for r in rbms]
    down = [deep.Link(single(r.weights_.T), single(r.visible_bias_), on) for r in rbms]
    return up, down, reference.RBM(up[-1].weights.copy(), down[-1].bias, up[-1].bias)


def shuffled_batches(n_rows, batch_size):
    order = np.random.default_rng(0).permutation(n_rows)
    return [order[first : first + batch_size] for first in range(0, n_rows, batch_size)]


def reference_epoch(links, X, targets, batch_size, squared):
    def epoch():
        batches = shuffled_batches(X.shape[0], batch_size)
        rates = [RATE] * len(batches)
        deep.fine_tune(links, X, targets, batches, rates, weight_decay=DECAY, squared=squared)

    return epoch


def reference_pretraining(X, layers, settings):
    def train():
        rng = np.random.default_rng(0)
        rbms = [
            reference.RBM(
                rng.standard_normal(shape, np.float32) / 100,
                *(np.zeros(n, np.float32) for n in shape),
            )
            for shape in pairwise([X.shape[1], *layers])
        ]
        deep.pretrain(rbms, X, rng, **settings)

    return train


def torch_module(links, dropout=0):
    """A last layer of classes gives its logits."""
    nn, parts = torch.nn, []
    for link in links:
        linear = nn.Linear(*link.weights.shape)
        linear.weight.data, linear.bias.data = torch.tensor(link.weights.T), torch.tensor(link.bias)
        linear.weight.data = linear.weight.data.contiguous()
        parts += [nn.Dropout(dropout)] * bool(dropout) + [linear]
        parts += [nn.Sigmoid()] * (type(link.units) is units.Bernoulli)
    return nn.Sequential(*parts)


def torch_forward(links, X, finish=lambda outputs: outputs):
    if not torch or sparse.issparse(X):
        return None
    module = torch_module(links)
    return torch.inference_mode()(lambda: finish(module(torch.from_numpy(X))).numpy())


def torch_epoch(links, X, y, batch_size, dropout):
    """With the fused Adam, which is PyTorch's faster. Integer targets are classes."""
    if not torch or sparse.issparse(X):
        return None
    module, X, y = torch_module(links, dropout), torch.from_numpy(X), torch.from_numpy(y)
    loss = torch.nn.CrossEntropyLoss()
    if y.is_floating_point():
        loss, y = torch.nn.MSELoss(), y.reshape(len(y), -1)
    optimizer = torch.optim.Adam(module.parameters(), RATE, weight_decay=DECAY, fused=True)

    def epoch():
        for rows in torch.randperm(len(X)).split(batch_size):
            optimizer.zero_grad()
            loss(module(X[rows]), y[rows]).backward()
            optimizer.step()

    return epoch


def fitted_mlp(links, X, y, batch_size="auto"):
    """Its `fit` is one more epoch."""
    mlp = (MLPClassifier if y.dtype.kind == "i" else MLPRegressor)(
        hidden_layer_sizes=[len(link.bias) for link in links[:-1]],
        activation="logistic",
        max_iter=1,
        warm_start=True,
    )
    some = np.r_[np.unique(y, return_index=True)[1][:200], :10] if y.ndim == 1 else np.arange(10)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp.fit(X[some], y[some])
    mlp.coefs_ = [link.weights.copy() for link in links]
    mlp.intercepts_ = [link.bias.copy() for link in links]
    return mlp.set_params(batch_size=batch_size)


def learnergy_pretraining(X, layers, settings):
    """It has only CD with SGD."""
    if not importlib.util.find_spec("learnergy") or settings["optimizer"] != "sgd":
        return None
    logging.disable()  # learnergy would write a log file
    from learnergy.models.deep import DBN

    def each(name):
        return (settings[name],) * len(layers)

    rows = torch.utils.data.TensorDataset(torch.from_numpy(X), torch.zeros(len(X)))
    rule = each("k"), each("learning_rate"), each("momentum"), each("weight_decay")
    net = DBN(("bernoulli",) * len(layers), X.shape[1], layers, *rule, (1.0,) * len(layers))
    return lambda: net.fit(rows, settings["batch_size"], each("n_epochs"))
