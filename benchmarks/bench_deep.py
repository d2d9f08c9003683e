"""The deep networks' methods. Opponents get float32 data, converted beforehand."""

from functools import cache

import deep_opponents as theirs
import numpy as np
import public_data as data
import pytest
from generated import Case
from sklearn.metrics import accuracy_score, r2_score

import rbmfast
import rbmfast.sklearn
from rbmfast.reference import deep

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def bits(n_rows, n_columns, density):
    return (data.generated(n_rows, n_columns, density, 0) > 127).astype(np.uint8)


def normals(n_rows, n_columns):
    return np.random.default_rng(0).standard_normal((n_rows, n_columns))


TABLES = {
    "784 grey": lambda folder: data.grey(folder)[:12_800] / np.float32(255),
    "784 bits": lambda folder: data.binary(folder, "mnist")[:12_800],
    "6 bits": lambda _: bits(1_000_000, 6, 0.3),
    "613 bits at 95%": lambda _: bits(20_000, 613, 0.95),
    "13 float64": lambda _: normals(100_000, 13),
    "101 float64": lambda _: normals(10_000, 101),
    "49999 sparse at 0.1%": lambda _: Case(5000, 49_999, 0, 0.001, "sparse").rows(),
    # Read at 100 times the scale of the pretraining, so that nearly every unit is 0 or 1.
    "211 saturating": lambda _: normals(10_000, 211).astype(np.float32),
}


@pytest.fixture(scope="module", autouse=True)
def no_denormals():
    """They would slow the opponents a hundredfold."""
    if theirs.torch:
        theirs.torch.set_flush_denormal(True)
    yield
    if theirs.torch:
        theirs.torch.set_flush_denormal(False)


@cache
def table(folder, name):
    return TABLES[name](folder)


def rows_of(folder, name, n_rows):
    """As we get them, and as the opponents do."""
    X = table(folder, name)[:n_rows]
    X = 100 * X if name.endswith("saturating") else X
    return X, X.astype(np.float32)


def targets(model, X):
    index = np.arange(X.shape[0])
    return {"DBNClassifier": index % 10, "DBNRegressor": np.sin(index, dtype="f")}.get(model, X)


def network(folder, model, name, layers, interface=rbmfast):
    """Briefly trained: speed does not depend on how well."""
    X = table(folder, name)[:200]
    settings = {"rbm_settings": {"n_epochs": 1, "k": 1}, "random_state": 0}
    settings |= {} if model == "DBN" else {"n_epochs": 1, "early_stopping": False}
    net = getattr(interface, model)(layers, **settings)
    return net.pretrain(X).fit(X, targets(model, X))


def cases(*rows):
    """Names each by its values."""
    return [
        pytest.param(*row, id=", ".join(str(value).replace(", ", "-") for value in row))
        for row in rows
    ]


BIG, CODER = [500, 500, 2000], [1000, 500, 250, 30]


@pytest.mark.parametrize(
    ("model", "name", "layers", "n_rows", "batch_size", "dropout"),
    cases(
        ("DBNClassifier", "784 grey", BIG, 5120, 128, 0),
        ("DBNClassifier", "784 grey", BIG, 5120, 128, 0.2),
        ("DBNClassifier", "784 grey", BIG, 6000, 2000, 0),
        ("DBNClassifier", "784 grey", [256, 256], 6400, 32, 0.2),
        ("DBNClassifier", "784 bits", [256, 256], 300, 1, 0),
        ("DBNClassifier", "613 bits at 95%", [331, 97], 20_000, 1009, 0),
        ("DBNClassifier", "6 bits", [2], 1_000_000, 2000, 0),
        ("DBNClassifier", "13 float64", [64, 64], 10, 10, 0),
        ("DBNClassifier", "49999 sparse at 0.1%", [127], 2000, 128, 0),
        ("DBNClassifier", "211 saturating", [256, 256], 10_000, 128, 0),
        ("DBNRegressor", "13 float64", [64, 64], 20_000, 32, 0),
        ("DBNRegressor", "13 float64", [64, 64], 100_000, 2000, 0),
        ("DBNRegressor", "101 float64", [4096], 5000, 73, 0),
        ("DeepAutoencoder", "784 grey", CODER, 2560, 128, 0),
        ("DeepAutoencoder", "613 bits at 95%", [97, 2], 10_000, 257, 0),
        ("DeepAutoencoder", "101 float64", [256, 32], 10_000, 128, 0),
    ),
)
def test_fit(race, folder, model, name, layers, n_rows, batch_size, dropout):
    """One epoch of Adam. Ours is a whole call of `fit`, with its checks and copies."""
    net, (X, X32) = network(folder, model, name, layers), rows_of(folder, name, n_rows)
    net.set_params(batch_size=batch_size, dropout=dropout, input_dropout=dropout)
    net.set_params(learning_rate=theirs.RATE, weight_decay=theirs.DECAY)
    y, links = targets(model, X32), theirs.links_of(net)
    peers = {"PyTorch": theirs.torch_epoch(links, X32, y, batch_size, dropout)}
    if not dropout:  # which the others lack
        states = np.eye(10, dtype="f")[y] if y.dtype.kind == "i" else y.reshape(n_rows, -1)
        squared = model == "DeepAutoencoder"
        if not squared:
            mlp = theirs.fitted_mlp(links, X32, y, batch_size)
            peers["scikit-learn"] = lambda: mlp.fit(X32, y)
        peers["reference"] = theirs.reference_epoch(links, X32, states, batch_size, squared)
    race(lambda: net.fit(X, y), **peers)


PRETRAINING = {
    "CD and Adam": {"algorithm": "cd", "optimizer": "adam", "centered": False},
    "centred CD": {"algorithm": "cd", "optimizer": "adam", "centered": True},
    "centred PCD": {"algorithm": "pcd", "optimizer": "adam", "centered": True},
    "CD and SGD": {"algorithm": "cd", "optimizer": "sgd", "centered": False},
}


@pytest.mark.parametrize(
    ("rule", "name", "layers", "n_rows", "batch_size", "n_epochs"),
    cases(
        ("CD and Adam", "784 grey", BIG, 6400, 100, 3),
        ("centred CD", "784 grey", [1000, 500, 250], 6400, 100, 3),
        ("centred PCD", "784 grey", [256, 256], 9000, 100, 3),
        ("CD and SGD", "784 bits", [500, 500], 5000, 100, 2),
        ("centred CD", "613 bits at 95%", [331, 97, 2], 20_000, 1009, 2),
        ("CD and SGD", "6 bits", [17, 5], 1000, 7, 2),
    ),
)
def test_pretrain(race, folder, rule, name, layers, n_rows, batch_size, n_epochs):
    settings = PRETRAINING[rule] | {"k": 1, "learning_rate": 0.005, "momentum": 0.9}
    settings |= {"weight_decay": 1e-4, "batch_size": batch_size, "n_epochs": n_epochs}
    X, X32 = rows_of(folder, name, n_rows)
    net = rbmfast.DBN(layers, stacking="means", rbm_settings=settings)
    race(
        lambda: net.pretrain(X),
        reference=theirs.reference_pretraining(X32, layers, settings),
        learnergy=theirs.learnergy_pretraining(X32, layers, settings),
    )


@pytest.mark.parametrize(
    ("method", "name", "layers", "n_rows"),
    cases(
        *(("predict_proba", "784 grey", BIG, n) for n in (1, 10, 100, 5000)),
        ("predict_proba", "784 bits", [256, 256], 1),
        ("predict_proba", "784 bits", [256, 256], 211),
        ("predict_proba", "13 float64", [64, 64], 1),
        ("predict_proba", "6 bits", [2], 1_000_000),
        ("predict_proba", "49999 sparse at 0.1%", [127], 1),
        ("predict_proba", "49999 sparse at 0.1%", [127], 5000),
        ("predict_proba", "211 saturating", [256, 256], 10_000),
        ("predict", "6 bits", [2], 1_000_000),
        ("predict", "613 bits at 95%", [331, 97], 20_000),
        ("score", "6 bits", [2], 1_000_000),
        ("score", "13 float64", [64, 64], 100),
        ("sklearn predict_proba", "13 float64", [64, 64], 1),
        ("sklearn predict", "784 grey", [256, 256], 10_000),
    ),
)
def test_classifier(race, folder, method, name, layers, n_rows):
    *wrapped, method = method.split()
    net = network(folder, "DBNClassifier", name, layers, rbmfast.sklearn if wrapped else rbmfast)
    (X, X32), links = rows_of(folder, name, n_rows), theirs.links_of(net)
    y, known = targets("DBNClassifier", X), rows_of(folder, name, 200)[1]
    mlp = theirs.fitted_mlp(links, known, targets("DBNClassifier", known))
    labels = [y] * (method == "score")
    numpy_finish, torch_finish = {
        "predict_proba": (lambda p: p, lambda x: x.softmax(1)),
        "predict": (lambda p: p.argmax(1),) * 2,
        "score": (lambda p: (p.argmax(1) == y).mean(), None),
    }[method]
    peers = {"scikit-learn": lambda: getattr(mlp, method)(X32, *labels)}
    if not wrapped:  # the others check nothing, and scikit-learn's checks are most of a small call
        peers["reference"] = lambda: numpy_finish(deep.forward(links, X32))
        peers["PyTorch"] = torch_finish and theirs.torch_forward(links, X32, torch_finish)
    if labels:
        assert net.score(X, y) == pytest.approx(accuracy_score(y, mlp.predict(X32)), abs=0.02)
    race(lambda: getattr(net, method)(X, *labels), **peers)


@pytest.mark.parametrize(
    ("method", "name", "layers", "n_rows"),
    cases(
        ("predict", "13 float64", [64, 64], 1),
        ("predict", "13 float64", [64, 64], 100_000),
        ("predict", "101 float64", [4096], 31),
        ("predict", "101 float64", [4096], 5000),
        ("score", "6 bits", [2], 1_000_000),
        ("sklearn score", "13 float64", [64, 64], 1000),
    ),
)
def test_regressor(race, folder, method, name, layers, n_rows):
    *wrapped, method = method.split()
    net = network(folder, "DBNRegressor", name, layers, rbmfast.sklearn if wrapped else rbmfast)
    (X, X32), links = rows_of(folder, name, n_rows), theirs.links_of(net)
    y, known = targets("DBNRegressor", X), rows_of(folder, name, 200)[1]
    mlp = theirs.fitted_mlp(links, known, targets("DBNRegressor", known))
    wanted = [y] * (method == "score")
    peers = {"scikit-learn": lambda: getattr(mlp, method)(X32, *wanted)}
    if wanted:
        assert net.score(X, y) == pytest.approx(r2_score(y, mlp.predict(X32)), abs=0.02)
    else:
        peers["reference"] = lambda: deep.forward(links, X32)
        peers["PyTorch"] = theirs.torch_forward(links, X32)
    race(lambda: getattr(net, method)(X, *wanted), **peers)


@pytest.mark.parametrize(
    ("model", "method", "name", "layers", "n_rows"),
    cases(
        ("DBN", "transform", "784 bits", [256, 256], 1),
        ("DBN", "transform", "784 bits", [256, 256], 10_000),
        ("DBN", "transform", "6 bits", [17, 5], 1_000_000),
        ("DBN", "transform", "49999 sparse at 0.1%", [127, 31], 5000),
        ("DBN", "inverse_transform", "784 bits", [256, 256], 10_000),
        ("DBN", "reconstruct", "613 bits at 95%", [331, 97], 1),
        ("DBN", "reconstruct", "613 bits at 95%", [331, 97], 10_000),
        ("DeepAutoencoder", "transform", "784 grey", CODER, 100),
        ("DeepAutoencoder", "transform", "101 float64", [256, 32], 1),
        ("DeepAutoencoder", "inverse_transform", "101 float64", [256, 32], 10_000),
        ("DeepAutoencoder", "reconstruct", "784 grey", CODER, 2000),
        ("DeepAutoencoder", "reconstruction_error", "613 bits at 95%", [97, 2], 20_000),
        ("DeepAutoencoder", "reconstruction_error", "101 float64", [256, 32], 1),
        ("DeepAutoencoder", "reconstruction_error", "101 float64", [256, 32], 10_000),
        ("DeepAutoencoder", "score", "6 bits", [5, 2], 1_000_000),
        ("DeepAutoencoder", "sklearn transform", "784 grey", [256, 32], 10_000),
    ),
)
def test_codes(race, folder, model, method, name, layers, n_rows):
    *wrapped, method = method.split()
    net = network(folder, model, name, layers, rbmfast.sklearn if wrapped else rbmfast)
    X, X32 = rows_of(folder, name, n_rows)
    if model == "DBN":
        up, down, _ = theirs.belief_links(net)
        links = up + down[::-1]
    else:
        links = theirs.links_of(net)
    if method == "transform":
        links = links[: len(layers)]
    elif method == "inverse_transform":
        links, X32 = links[len(layers) :], (X := net.transform(X))

    def finish(outputs, wanted=X32):
        if method not in ("reconstruction_error", "score"):
            return outputs
        outputs -= wanted
        outputs *= outputs
        return outputs.sum(1)

    race(
        lambda: getattr(net, method)(X),
        reference=lambda: finish(deep.forward(links, X32)),
        PyTorch=theirs.torch_forward(
            links, X32, lambda outputs: finish(outputs, theirs.torch.from_numpy(X32))
        ),
    )


BELIEFS = cases(
    ("784 bits", [500, 500, 1000], 2000),
    ("613 bits at 95%", [97, 31], 5000),
    ("6 bits", [5, 3], 20_000),
)


@pytest.mark.parametrize(("name", "layers", "n_rows"), BELIEFS)
def test_fine_tune(race, folder, name, layers, n_rows):
    net, (X, X32) = network(folder, "DBN", name, layers), rows_of(folder, name, n_rows)
    (up, down, top), rng = theirs.belief_links(net), np.random.default_rng(0)
    rule = {"algorithm": "pcd", "k": 1, "optimizer": "adam", "centered": True}
    race(
        lambda: net.fine_tune(X, 1),
        reference=lambda: deep.up_down(up[:-1], down[:-1], top, X32, rng, 0.002, 100, 5, **rule),
    )


@pytest.mark.parametrize(
    ("name", "layers", "n_rows"), [*BELIEFS, *cases(("784 bits", [256, 256], 1))]
)
def test_lower_bound(race, folder, name, layers, n_rows):
    net, (X, X32) = network(folder, "DBN", name, layers), rows_of(folder, name, -(-n_rows // 5))
    (up, down, top), rng = theirs.belief_links(net), np.random.default_rng(0)
    race(
        lambda: net.lower_bound(X, 16, log_partition=0.0),
        reference=lambda: deep.sampled_bound(up[:-1], down[:-1], top, X32, 16, rng),
    )


@pytest.mark.parametrize(("name", "layers", "n"), cases(("784 bits", [500, 8], 10_000)))
def test_sample(race, folder, name, layers, n):
    """The top RBM is small enough to enumerate. Tempering is raced with the RBM."""
    net, rng = network(folder, "DBN", name, layers), np.random.default_rng(0)
    _, (down, _), top = theirs.belief_links(net)

    race(lambda: net.sample(n), reference=lambda: down.sample(top.sample(n, rng), rng))
