"""Times fine-tuning and prediction beside PyTorch, and pretraining beside the NumPy reference.

Both sides have the same threads, and take turns. Each time is the best of the repeats.
"""

import time
from collections.abc import Callable
from itertools import pairwise

import digits
import numpy as np
import torch
from torch import nn

import rbmfast
from rbmfast import reference
from rbmfast.reference import deep

Job = Callable[[], object]


def race(label: str, ours: Job, *opponents: Job, repeats: int) -> None:
    """The ratio is to the fastest opponent."""
    best = [np.inf] * (1 + len(opponents))
    for _ in range(repeats):
        for index, job in enumerate([ours, *opponents]):
            start = time.perf_counter()
            job()
            best[index] = min(best[index], time.perf_counter() - start)
            time.sleep(0.15)  # until the opponent's threads have stopped spinning
    others = " ".join(f"{1000 * seconds:9.2f}" for seconds in best[1:])
    print(f"{label:52} {min(best[1:]) / best[0]:5.2f}x {1000 * best[0]:9.2f} ms  {others}")


def torch_classifier(widths: list[int], dropout: float) -> nn.Module:
    parts: list[nn.Module] = []
    for n_in, n_out in pairwise(widths):
        parts += [nn.Dropout(dropout)] * bool(dropout) + [nn.Linear(n_in, n_out), nn.Sigmoid()]
    return nn.Sequential(*parts[:-1])


def torch_autoencoder(widths: list[int]) -> nn.Module:
    encoder, decoder = torch_classifier(widths, 0), torch_classifier(widths[::-1], 0)
    return nn.Sequential(encoder, decoder, nn.Sigmoid())


def torch_epoch(net: nn.Module, loss: Callable, X, y, batch_size: int, fused: bool) -> Job:
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    optimizer = torch.optim.Adam(net.parameters(), 1e-3, weight_decay=1e-6, fused=fused)

    def epoch() -> None:
        for rows in torch.randperm(len(X)).split(batch_size):
            optimizer.zero_grad()
            loss(net(X[rows]), y[rows]).backward()
            optimizer.step()

    return epoch


def fine_tuning(X, y, layers: list[int], batch_size: int, dropout: float, **options) -> None:
    """Our side is a whole call of `fit`, with its checks and copies. No labels: an autoencoder."""
    settings = {"batch_size": batch_size, "n_epochs": 1, "n_threads": torch.get_num_threads()}
    settings |= {"dropout": dropout, "input_dropout": dropout, "rbm_settings": {"n_epochs": 1}}
    if y is None:
        ours, y = rbmfast.DeepAutoencoder(layers, **settings), X
        theirs, loss = torch_autoencoder([X.shape[1], *layers]), nn.MSELoss()
    else:
        ours, y = rbmfast.DBNClassifier(layers, **settings), y.astype(np.int64)
        theirs, loss = torch_classifier([X.shape[1], *layers, 10], dropout), nn.CrossEntropyLoss()
    ours.pretrain(X[:2000])
    race(
        f"{type(ours).__name__} {layers}, {batch_size}, {dropout}",
        lambda: ours.fit(X, y),
        *(torch_epoch(theirs, loss, X, y, batch_size, fused) for fused in (False, True)),
        **options,
    )


def prediction(X, y, layers: list[int], **options) -> None:
    settings = {"n_epochs": 1, "rbm_settings": {"n_epochs": 1}}
    ours = rbmfast.DBNClassifier(layers, n_threads=torch.get_num_threads(), **settings)
    ours.fit(X[:500], y[:500])
    theirs = torch_classifier([X.shape[1], *layers, 10], 0)
    for rows in X[:1], X[:100], X:
        race(
            f"predict_proba {layers}, {len(rows)} rows",
            lambda rows=rows: ours.predict_proba(rows),
            torch.inference_mode()(lambda rows=rows: theirs(torch.from_numpy(rows)).softmax(1)),
            **options,
        )


def pretraining(X, layers: list[int], settings: dict, **options) -> None:
    """The reference holds each layer's activities in memory, and we compute them as we go."""
    settings = settings | {"k": 1, "batch_size": 100, "n_epochs": 10, "learning_rate": 0.005}
    ours = rbmfast.DBN(layers, rbm_settings=settings, n_threads=torch.get_num_threads())

    def theirs() -> None:
        rng, widths = np.random.default_rng(0), [X.shape[1], *layers]
        rbms = [
            reference.RBM(
                rng.normal(0, 0.01, shape).astype(np.float32),
                *(np.zeros(n, np.float32) for n in shape),
            )
            for shape in pairwise(widths)
        ]
        deep.pretrain(rbms, X, rng, **settings)

    label = f"pretrain {layers}, {settings['algorithm']}, {settings['optimizer']}"
    race(label + ", centred" * settings["centered"], lambda: ours.fit(X), theirs, **options)


def main() -> None:
    parser = digits.parser(__doc__)
    parser.add_argument("parts", nargs="*", default=["fine-tuning", "prediction", "pretraining"])
    parser.add_argument("--rows", type=int, default=12_800)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    X, y = (array[: options.rows] for array in digits.load(options)[:2])
    if options.threads:
        torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    rbmfast.show_config()
    repeats = {"repeats": options.repeats}
    if "fine-tuning" in options.parts:
        print("network, batch, dropout; ratio; rbmfast; PyTorch with its default and fused Adam")
        fine_tuning(X, y, [500, 500, 2000], 128, 0.2, **repeats)
        fine_tuning(X, y, [500, 500, 2000], 128, 0, **repeats)
        fine_tuning(X, None, [1000, 500, 250, 30], 128, 0, **repeats)
        fine_tuning(X, y, [256, 256], 32, 0.2, **repeats)
        fine_tuning(X, y, [331, 97], 1000, 0, **repeats)
        fine_tuning(X[:, 400:413].copy(), y, [64, 64], 32, 0, **repeats)
    if "prediction" in options.parts:
        prediction(X, y, [500, 500, 2000], repeats=3 * options.repeats)
    if "pretraining" in options.parts:
        adam = {"optimizer": "adam", "momentum": 0.9, "weight_decay": 1e-4}
        sgd = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 1e-4}
        for layers, settings in (
            ([500, 500, 2000], adam | {"algorithm": "cd", "centered": False}),
            ([1000, 500, 250], adam | {"algorithm": "cd", "centered": True}),
            ([256, 256], adam | {"algorithm": "pcd", "centered": True}),
            ([500, 500], sgd | {"algorithm": "cd", "centered": False}),
        ):
            pretraining(X, layers, settings, **repeats)


if __name__ == "__main__":
    main()
