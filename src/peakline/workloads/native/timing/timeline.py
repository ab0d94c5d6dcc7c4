"""Turns samples of CPU time into each function's wall time, in bounded memory.

Each instant is shared among the threads that work in it. Threads that only wait get the instants
in which none works.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from peakline.workloads.native.functions import Function

_BATCH = 20_000
_JITTER = 1.5  # a thread's sample that comes within so many periods of its last adjoins it
_MOST_THREADS = 4096
# To a team: all of it, or nothing if that thread had time to spare. This fits benchmarks/native.py.
_COST_OF_A_DELAY = 1 / 3


@dataclass(slots=True)
class Stint:
    """One thread's time in a function."""

    first: float
    last: float
    cpu_seconds: float = 0.0


@dataclass
class Time:
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    threads: dict[int, Stint] = field(default_factory=dict)
    delays: float = 0.0  # seconds in which one of its threads had lost its CPU

    @property
    def undelayed_seconds(self) -> float:
        """A team waits for its late thread, but is never done before its busiest one."""
        busiest = max((each.cpu_seconds for each in self.threads.values()), default=0)
        return min(self.seconds, max(self.seconds - _COST_OF_A_DELAY * self.delays, busiest))

    def add(self, other: "Time", cpu_seconds: float) -> None:
        """The other, as if it had taken so much CPU time."""
        scale = cpu_seconds / other.cpu_seconds if other.cpu_seconds else 0
        self.cpu_seconds += cpu_seconds
        self.seconds += other.undelayed_seconds * scale if scale else cpu_seconds
        for tid, theirs in other.threads.items():
            ours = self.threads.setdefault(tid, Stint(theirs.first, theirs.last))
            ours.first, ours.last = min(ours.first, theirs.first), max(ours.last, theirs.last)
            ours.cpu_seconds += theirs.cpu_seconds * scale


class Timeline:
    def __init__(self) -> None:
        self._times: dict[Function, Time] = {}
        self._last: dict[int, tuple[float, Function | None]] = {}
        self._batch: list[tuple[float, float, bool]] = []
        self._owners: list[Time] = []

    def add(
        self, function: Function, tid: int, end: float, cpu_seconds: float, *, exactly: bool = False
    ) -> float:
        """A thread was found in a function at `end`, having run about so long since the last.

        Returns how long it is taken to have run.
        """
        (last, _), self._last[tid] = self._last.get(tid, (-np.inf, None)), (end, function)
        adjoins = not exactly and 0 < end - last < _JITTER * cpu_seconds
        start = last if adjoins else end - cpu_seconds
        time = self._times.get(function) or self._times.setdefault(function, Time())
        time.cpu_seconds += end - start
        if tid not in time.threads and len(time.threads) < _MOST_THREADS:
            time.threads[tid] = Stint(start, end)
        if stint := time.threads.get(tid):
            stint.last = end
            stint.cpu_seconds += end - start
        self._batch.append((start, end, function.waiting))
        self._owners.append(time)
        if len(self._batch) >= _BATCH:
            self._share()
        return end - start

    def add_delay(self, tid: int, seconds: float) -> None:
        if function := self.last_function(tid):
            self._times[function].delays += seconds

    def last_function(self, tid: int) -> Function | None:
        return self._last.get(tid, (0, None))[1]

    def forget(self, tid: int) -> None:
        self._last.pop(tid, None)

    def times(self) -> dict[Function, Time]:
        self._share()
        return self._times

    def _share(self) -> None:
        if not self._batch:
            return
        starts, ends, waiting = np.array(self._batch).T
        edges, where = np.unique([starts, ends], return_inverse=True)
        first, last = where.reshape(2, -1)
        lengths, waits = np.diff(edges), waiting.astype(bool)
        workers = _overlaps(first[~waits], last[~waits], len(edges))
        waiters = _overlaps(first[waits], last[waits], len(edges))
        working = np.append(0, np.cumsum(lengths / np.maximum(workers, 1)))
        idling = np.append(0, np.cumsum(lengths * (workers == 0) / np.maximum(waiters, 1)))
        shares = np.where(waits, idling[last] - idling[first], working[last] - working[first])
        for time, share in zip(self._owners, shares.tolist(), strict=True):
            time.seconds += share
        self._batch, self._owners = [], []


def _overlaps(first: NDArray[np.intp], last: NDArray[np.intp], edges: int) -> NDArray[np.intp]:
    """How many samples cover each stretch between two edges."""
    return np.cumsum(np.bincount(first, minlength=edges) - np.bincount(last, minlength=edges))[:-1]
