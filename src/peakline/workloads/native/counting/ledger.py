"""What was sampled and counted in each slice of the run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from peakline.workloads.native.counting.counters import Counters, Counts, Mode, added
from peakline.workloads.native.counting.registers import Move, Speeds, speeds_of
from peakline.workloads.native.counting.versions import Body
from peakline.workloads.native.functions import Function
from peakline.workloads.native.loops.finding import Loop

Block = tuple[Loop, int]  # with its address
Amounts = defaultdict[tuple[Loop, Mode], float]


def _no_counts() -> Counts:
    return np.zeros(0, "i8")


def _no_amounts() -> Amounts:
    return defaultdict(float)


@dataclass(eq=False)
class Slice:
    """A stretch of the run in which no function changes its version."""

    mode: Mode = Mode.COUNTED
    paced: frozenset[Function] = frozenset()  # these run their own code
    ticks: dict[Block, int] = field(default_factory=dict)  # of the paces that can be seen in it
    seconds: Amounts = field(default_factory=_no_amounts)  # of CPU time
    work: Amounts = field(default_factory=_no_amounts)  # in the program's own instructions
    speeds: dict[Loop, Speeds] = field(default_factory=dict)
    # Only while it is the latest:
    moves: defaultdict[Loop, list[Move]] = field(default_factory=lambda: defaultdict(list))
    counts: Counts = field(default_factory=_no_counts)
    tallies: Counts = field(default_factory=_no_counts)


class Ledger:
    def __init__(self) -> None:
        self.counters = Counters()
        self.bodies: dict[Function, Body] = {}
        self.slices = [Slice()]
        self.counts = _no_counts()
        self.seconds, self.work = _no_amounts(), _no_amounts()  # over all slices
        self.speeds: dict[Loop, Speeds] = {}  # the latest of each register that has been steady
        # The time of functions that have no Body yet, by address.
        self.early: dict[Function, defaultdict[int, float]] = {}
        self.samples: Counter[Function] = Counter()  # in those that can be counted
        # What the model of the caches saw while it was warm.
        self.tally_words = 0
        self.tallies = _no_counts()
        self.modelled: defaultdict[Loop, float] = defaultdict(float)  # instructions

    @property
    def latest(self) -> Slice:
        return self.slices[-1]

    def end_latest(self) -> None:
        last = self.latest
        while last.moves:
            loop, moves = last.moves.popitem()
            if (speeds := speeds_of(moves, self.speeds.get(loop))) is not None:
                last.speeds[loop] = speeds
                known = self.speeds.get(loop, speeds)
                self.speeds[loop] = np.where(np.isnan(speeds), known, speeds)

    def begin(self, new: Slice) -> None:
        self.latest.counts = self.latest.tallies = _no_counts()
        self.slices.append(new)

    def aside(self) -> Slice:
        """One for a process that starts in its counting copies while others are not in theirs."""
        self.slices.insert(-1, Slice())
        return self.slices[-2]

    def add_body(self, body: Body) -> None:
        self.bodies[body.function] = body
        for address, seconds in self.early.pop(body.function, {}).items():
            self.add_time(None, body.function, address, Mode.PLAIN, seconds)

    def add_time(
        self,
        to: Slice | None,
        function: Function,
        address: int,
        mode: Mode,
        seconds: float,
        move: Move | None = None,
    ) -> None:
        if body := self.bodies.get(function):
            key = body.loops.get(address, body.outside), mode
            self.seconds[key] += seconds
            if to:
                to.seconds[key] += seconds
            if move and to is self.latest and mode in (Mode.COUNTED, Mode.PACED):
                to.moves[key[0]].append(move)
        else:
            self.early.setdefault(function, defaultdict(float))[address] += seconds

    def add_counts(self, to: Slice, counts: Counts, tallies: Counts) -> None:
        self.counts = added(self.counts, counts)
        for key, instructions in self.counters.instructions(counts).items():
            to.work[key] += instructions
            self.work[key] += instructions
        for block in to.ticks:
            to.ticks[block] += self.counters.runs(counts, block)
        if to is self.latest:
            to.counts, to.tallies = added(to.counts, counts), added(to.tallies, tallies)

    def believe_model(self) -> None:
        """The model of the caches was warm throughout the latest slice."""
        self.tallies = added(self.tallies, self.latest.tallies)
        for (loop, mode), instructions in self.latest.work.items():
            if mode is Mode.MODELLED:
                self.modelled[loop] += instructions
