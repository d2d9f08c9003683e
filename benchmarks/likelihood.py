"""Exact test log-likelihoods of RBM(16) with every other setting at its default."""

import time

import public_data as data

from rbmfast import RBM

parser = data.arguments(__doc__)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--threads", type=int)
options = parser.parse_args()

for name in [*data.BINARY, "mnist, inverted"]:
    train, test = (
        data.binary(options.data, name.split(",")[0], part) for part in ("train", "test")
    )
    if "inverted" in name:
        train, test = 1 - train, 1 - test
    start = time.perf_counter()
    scores = [
        RBM(16, random_state=seed, n_threads=options.threads).fit(train).log_likelihood(test).mean()
        for seed in range(options.seeds)
    ]
    seconds = (time.perf_counter() - start) / options.seeds
    print(
        f"{name:16}{''.join(f'{score:10.3f}' for score in scores)}   {seconds:.1f} s each",
        flush=True,
    )
