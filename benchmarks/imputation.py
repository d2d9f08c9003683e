"""Half of each binary MNIST test image is hidden at random. Both methods learn from 10,000 rows."""

import time

import numpy as np
import public_data as data
from sklearn.impute import KNNImputer

from rbmfast import RBM

parser = data.arguments(__doc__)
parser.add_argument("--rows", type=int, default=10_000, help="test images")
options = parser.parse_args()

train = data.binary(options.data, "mnist")[:10_000].astype(np.float32)
test = data.binary(options.data, "mnist", "test")[: options.rows]
hidden = np.random.default_rng(0).random(test.shape) < 0.5
holes = np.where(hidden, np.float32("nan"), test)

for model, method in ((RBM(random_state=0), "impute"), (KNNImputer(), "transform")):
    start = time.perf_counter()
    model.fit(train)
    fitted = time.perf_counter()
    wrong = ((getattr(model, method)(holes) > 0.5) != test)[hidden].mean()
    print(
        f"{type(model).__name__:11} {wrong:.2%} of hidden pixels wrong;"
        f" {fitted - start:.1f} s to fit, {time.perf_counter() - fitted:.1f} s to impute"
    )
