"""Does a second layer raise the log-likelihood? On pixels drawn as Bernoulli(grey level).

An RBM's log-likelihood is set beside the lower bound of the network that grows from it.
"""

import copy

import deep_digits as digits
import numpy as np

from rbmfast import DBN


def report(label: str, net: DBN, X: np.ndarray, n_steps: int) -> None:
    """AIS tends to flatter a model, and reverse AIS to wrong it."""
    top = net.rbms_[-1]
    forward, reverse = (top.log_partition(way, n_steps=n_steps) for way in ("ais", "reverse_ais"))
    score = net.lower_bound(X, log_partition=forward).mean()
    print(
        f"{label}: {score:.2f} +- {forward.stderr:.2f} nats by AIS,"
        f" {score + forward.value - reverse.value:.2f} by reverse AIS",
        flush=True,
    )


def main() -> None:
    parser = digits.parser(__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--steps", type=int, default=5000, help="of each annealing run")
    options = parser.parse_args()
    data, rng = digits.load(options), np.random.default_rng(0)
    X, X_scored = (rng.random(rows.shape, np.float32) < rows for rows in (data.X, data.X_scored))
    settings = {"algorithm": "pcd", "k": 2, "momentum": 0.9, "n_epochs": options.epochs}
    first = DBN([500], rbm_settings=settings, random_state=0, n_threads=options.threads)
    with digits.timed("all"):
        report("784-500", first.fit(X), X_scored, options.steps)
        for stacking in "variational", "means":
            net = copy.deepcopy(first).set_params(stacking=stacking).add_layer(X, 1000)
            report(f"784-500-1000, stacking={stacking}", net, X_scored, options.steps)
            report(
                "  after up-down", net.fine_tune(X, options.epochs // 2), X_scored, options.steps
            )


if __name__ == "__main__":
    main()
