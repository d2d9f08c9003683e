"""Compute and message costs of training over MPI. Run it with `mpiexec -n 2`."""

import time

import numpy as np
import public_data as data
from mpi4py import MPI

from rbmfast import RBM

comm = MPI.COMM_WORLD
X = data.binary(data.arguments(__doc__).parse_args().data, "mnist")[:20_000]


def seconds(job) -> float:
    comm.barrier()
    start = time.perf_counter()
    job()
    return comm.allreduce(time.perf_counter() - start, MPI.MAX)


def report(line: str) -> None:
    if comm.rank == 0:
        print(line, flush=True)


message = np.zeros(832 * 512, np.float32)  # 784 by 500, in whole panels
exchange = min(seconds(lambda: comm.Allreduce(MPI.IN_PLACE, message)) for _ in range(50))
report(f"one exchange of {message.nbytes / 1e6:.1f} MB: {1e3 * exchange:.2f} ms")
for k, batch_size in ((1, 100), (5, 100), (1, 1000), (5, 1000)):
    rbm = RBM(500, k=k, batch_size=batch_size, n_epochs=2, n_threads=1)
    alone = seconds(lambda rbm=rbm: comm.rank or rbm.fit(X))
    shared = seconds(lambda rbm=rbm: rbm.fit(X[comm.rank :: comm.size], comm=comm))
    each = 1e3 * alone * batch_size / (2 * len(X))
    report(f"k={k}, batch {batch_size}: {each:.2f} ms a batch alone; {alone / shared:.2f}x shared")
