"""The 784-1000-500-250-30 autoencoder of Hinton and Salakhutdinov (2006), beside PCA."""

import deep_digits as digits
import numpy as np

from rbmfast import DeepAutoencoder

LAYERS = [1000, 500, 250, 30]
PRETRAINING = [
    {"learning_rate": digits.falling(rate, 10), "weight_decay": 4e-5}
    for rate in (0.01, 0.01, 0.01, 0.003)
]


def pca_error(data: digits.Digits) -> float:
    axes = np.linalg.eigh(np.cov(data.X.T)).eigenvectors[:, -LAYERS[-1] :]
    centred = data.X_scored - data.X.mean(0)
    return ((centred - centred @ axes @ axes.T) ** 2).sum(1).mean()


def main() -> None:
    parser = digits.parser(__doc__)
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args()
    data = digits.load(options)
    net = DeepAutoencoder(
        LAYERS,
        rbm_settings=PRETRAINING,
        n_epochs=options.epochs,
        random_state=0,
        n_threads=options.threads,
        verbose=True,
    )
    with digits.timed("pretraining"):
        net.pretrain(data.X)
    before = -net.score(data.X_scored)
    with digits.timed("fine-tuning"):
        net.fit(data.X)
    print(f"squared error per image: {-net.score(data.X_scored):.3f}")
    print(f"  after pretraining alone {before:.2f}; PCA {pca_error(data):.2f}")


if __name__ == "__main__":
    main()
