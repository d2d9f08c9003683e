"""The processes that share a job over MPI, or this one alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")

_FAILED = "failed"


class RankError(RuntimeError):
    """Another rank failed, or the ranks were not given the same job."""


class Ranks:
    """Every exchange begins with the same collective call. So a rank that fails can always
    meet the others in their next one, whichever it is, and nobody waits for ever."""

    def __init__(self, comm: Any = None) -> None:
        """`comm` is an mpi4py communicator."""
        if not (comm is None or hasattr(comm, "allgather")):
            raise ValueError(f"comm must be an mpi4py communicator, not {comm!r}")
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()

    def gather(self, topic: str, value: T) -> list[T]:
        """Every rank's value."""
        if self.size == 1:
            return [value]
        topics, values = zip(*self.comm.allgather((topic, value)), strict=True)
        if _FAILED in topics:
            raise RankError(f"rank {topics.index(_FAILED)} failed: {values[topics.index(_FAILED)]}")
        if len(set(topics)) > 1:
            raise RankError(f"the ranks were not given the same job: they are at {topics}")
        return list(values)

    def total(self, topic: str, value: T) -> T:
        values: list[Any] = self.gather(topic, value)
        return sum(values[1:], values[0])

    def agree(self, topic: str, value: object) -> None:
        if any(other != value for other in self.gather(topic, value)):
            raise RankError(f"every rank must have the same {topic}")

    def add_in_place(self, topic: str, array: NDArray[Any]) -> None:
        from mpi4py import MPI

        self.gather(topic, None)
        self.comm.Allreduce(MPI.IN_PLACE, array)

    def share(self, count: int) -> int:
        """This rank's part of a count."""
        return count // self.size + (self.rank < count % self.size)

    def own_seed(self, seed: int) -> int:
        """A different seed for each rank. Rank 0 keeps the one given."""
        return (seed + self.rank * 0x9E3779B97F4A7C15) % 2**64

    def own_keys(self, keys: Callable[[], tuple[int, int]]) -> Callable[[], tuple[int, int]]:
        def own_key() -> tuple[int, int]:
            seed, call = keys()
            return self.own_seed(seed), call

        return own_key

    @contextmanager
    def together(self) -> Iterator["Ranks"]:
        """Ends on all ranks or on none. The others get a RankError with this rank's message."""
        try:
            yield self
        except RankError:  # which every rank is raising
            raise
        except BaseException as error:
            if self.size > 1:
                self.comm.allgather((_FAILED, f"{type(error).__name__}: {error}"))
            raise
        self.gather("the end", None)


ALONE = Ranks()
