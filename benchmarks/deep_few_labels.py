"""A 784-256-256 classifier on default settings, given every image but only 1,000 labels."""

import deep_digits as digits
import numpy as np

from rbmfast import DBNClassifier

N_LABELS = 1000


def main() -> None:
    parser = digits.parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    data, errors = digits.load(options), []
    for seed in options.seeds:
        labelled = np.random.default_rng(seed).choice(len(data.X), N_LABELS, replace=False)
        net = DBNClassifier([256, 256], random_state=seed, n_threads=options.threads)
        with digits.timed(f"seed {seed}"):
            net.pretrain(data.X).fit(data.X[labelled], data.y[labelled])
        errors.append(100 * (1 - net.score(data.X_scored, data.y_scored)))
        print(f"  error {errors[-1]:.2f}%", flush=True)
    print(f"mean error {np.mean(errors):.2f}%")


if __name__ == "__main__":
    main()
