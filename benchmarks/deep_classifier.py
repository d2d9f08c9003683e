"""The 784-500-500-2000 classifier of Hinton, Osindero and Teh (2006), with no augmentation."""

import deep_digits as digits
import numpy as np

from rbmfast import DBNClassifier

PRETRAINING = {
    "optimizer": "sgd",
    "learning_rate": digits.falling(0.2, 25),
    "weight_decay": 2e-5,
}


def main() -> None:
    parser = digits.parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=50)
    options = parser.parse_args()
    data, errors = digits.load(options), []
    for seed in options.seeds:
        net = DBNClassifier(
            [500, 500, 2000],
            rbm_settings=PRETRAINING,
            n_epochs=options.epochs,
            input_dropout=0.2,
            dropout=[0.2, 0.2, 0.3],
            label_smoothing=0.1,
            random_state=seed,
            n_threads=options.threads,
            verbose=True,
        )
        with digits.timed(f"seed {seed}"):
            net.fit(data.X, data.y)
        errors.append(100 * (1 - net.score(data.X_scored, data.y_scored)))
        print(f"  error {errors[-1]:.2f}%", flush=True)
    print(f"mean error {np.mean(errors):.3f}%")


if __name__ == "__main__":
    main()
