"""500 hidden units on stochastically binarised MNIST.

Salakhutdinov and Murray (2008) report -86.34 nats. The pixels here are drawn in the same way,
but the draw is not theirs, and by default the training rows are drawn afresh in each epoch.
"""

import time

import numpy as np
import public_data as data

from rbmfast import RBM

parser = data.arguments(__doc__)
parser.add_argument("--validate", action="store_true", help="score 10,000 held-out training rows")
parser.add_argument("--one-draw", action="store_true", help="binarise the training rows only once")
parser.add_argument("--epochs", type=int, default=300)
parser.add_argument("--k", type=int, default=5)
parser.add_argument("--rate", type=float, default=0.003)
parser.add_argument("--decay", type=float, default=2e-5)
parser.add_argument("--ais-steps", type=int, default=20_000)
options = parser.parse_args()

rng, start = np.random.default_rng(0), time.perf_counter()


def binarised(pixels: np.ndarray) -> np.ndarray:
    return rng.integers(255, size=pixels.shape, dtype=np.uint8) < pixels


grey, grey_test = data.grey(options.data, "train"), data.grey(options.data, "test")
if options.validate:
    grey, grey_test = grey[:50_000], grey[50_000:]
train, test = binarised(grey), binarised(grey_test)

rates = options.rate * np.cos(np.pi / 2 * (np.arange(options.epochs) + 0.5) / options.epochs) ** 2
settings = {"k": options.k, "learning_rate": rates, "weight_decay": options.decay}
rbm = RBM(500, algorithm="pcd", random_state=0, **settings)
for _ in range(options.epochs):
    rbm.partial_fit(train if options.one_draw else binarised(grey))

log_z = rbm.log_partition(n_steps=options.ais_steps)
for name, rows in (("training", train), ("held-out", test)):
    weight = -rbm.free_energy(rows).mean()
    print(f"{name}: {weight - log_z.forward:.2f} by AIS, {weight - log_z.reverse:.2f} in reverse")
print(f"{time.perf_counter() - start:.0f} s, and {time.process_time():.0f} s of CPU")
