"""500 hidden units on stochastically binarised MNIST.

Salakhutdinov and Murray (2008) report -86.34 nats. The pixels here are drawn once in the same
way, but the draw is not theirs.
"""

import time

import numpy as np
import public_data as data

from rbmfast import RBM

parser = data.arguments(__doc__)
parser.add_argument("--validate", action="store_true", help="score 10,000 held-out training rows")
parser.add_argument("--epochs", type=int, default=60)
parser.add_argument("--threads", type=int)
options = parser.parse_args()

rng, start = np.random.default_rng(0), time.perf_counter()
train, test = (
    rng.integers(255, size=pixels.shape, dtype=np.uint8) < pixels
    for pixels in (data.grey(options.data, "train"), data.grey(options.data, "test"))
)
if options.validate:
    train, test = train[:50_000], train[50_000:]

rbm = RBM(500, k=10, n_epochs=options.epochs, random_state=0, n_threads=options.threads).fit(train)
log_z = rbm.log_partition(n_steps=30_000)
weight = -rbm.free_energy(test).mean()
print(f"log-likelihood by AIS: {weight - log_z.forward:.2f}")
print(f"log-likelihood by reverse AIS: {weight - log_z.reverse:.2f}")
print(f"{time.perf_counter() - start:.0f} s, of which {time.process_time():.0f} s of CPU")
