"""Decides which functions get slices of their own code, and how their progress is followed there.

A copy can be twice as slow as the original, so its time would give a wrong rate. In the original,
progress shows in a pace: a block that runs seldom enough to be counted at no cost, or else a
register that moves steadily. The copy tells how much work belongs to one tick of it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from peakline.workloads.native.binaries import Binary
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Block, Ledger, Slice
from peakline.workloads.native.counting.listing import is_call
from peakline.workloads.native.functions import Function
from peakline.workloads.native.loops.finding import Loop

# A copy is as fast as the original if it has fewer increments than either of these.
_INCREMENTS_A_SECOND, _INCREMENTS_AN_INSTRUCTION = 0.03e9, 1 / 40
_MUCH_SLOWER = 0.5e9  # increments a second
_WORK_FOR_A_TICK = 400  # instructions, so that a pace costs about 2%
_FREE_TICKS = 4e6  # a second: after a mispredicted branch, a tick can cost 5 ns
_DEAR_PACE = 1 / 4  # of the copy's increments: for want of any other, that is still a gain
_FINE_TICKS, _FEWEST_TICKS = 20, 6  # in a slice
_NOTABLE_SHARE, _NOTABLE_WORK = 0.01, 100_000
_EXACT_SECONDS = 0.05  # a shorter run has too few samples for a rate, and keeps exact counts
_COVERED = 0.85
_GLIMPSE = 0.1  # of a slice's work: less says nothing against a pace
# A register is a rough pace, and so are ticks that stray from the work. The copies then do most of
# the work, unless they are much slower and have had time enough to teach the pace.
_STRAYING = 0.02
_FIRST_SECONDS, _ROUGH_SHARE, _SHARE_A_SECOND = 0.02, 0.2, 0.4  # of the copies' time
_AFFORDABLE_SECONDS, _TEACHING_SECONDS = 0.8, 0.3  # in all copies, and in one


@dataclass
class _Record:
    """How a loop's work went with the ticks of its pace, in its copy."""

    work: float
    ticks: int
    strayed: float = 0  # instructions

    def add(self, work: float, ticks: int) -> None:
        self.strayed += abs(work - ticks * self.work / self.ticks)
        self.work, self.ticks = self.work + work, self.ticks + ticks

    @property
    def is_rough(self) -> bool:
        return self.strayed / self.work + 1 / self.ticks > _STRAYING


class Pacer:
    def __init__(self, ledger: Ledger) -> None:
        self.paces: dict[Loop, Block] = {}
        self.tried: dict[Loop, set[Block]] = defaultdict(set)
        self._ledger = ledger
        self._followed: dict[Function, bool] = {}  # and whether roughly
        self._records: dict[Loop, _Record] = {}
        self._increments: defaultdict[Function, float] = defaultdict(float)
        self._work: defaultdict[Function, float] = defaultdict(float)
        self._learnt_from: defaultdict[Function, float] = defaultdict(float)  # their seconds
        self._seconds: defaultdict[tuple[Function, Mode], float] = defaultdict(float)

    @property
    def rough(self) -> list[Function]:
        """Those that are followed by a rough pace."""
        return [function for function, is_rough in self._followed.items() if is_rough]

    def slows_much(self, function: Function) -> bool:
        return self._increments[function] > _MUCH_SLOWER * self._learnt_from[function]

    def blocks(self) -> dict[Function, frozenset[int]]:
        """The functions that are to run their own code next, and where each needs a counter."""
        if sum(self._learnt_from.values()) < _EXACT_SECONDS:
            return {}
        resting = self._resting()
        found: dict[Function, set[int]] = {f: set() for f in self._followed if f not in resting}
        for loop, (owner, address) in self.paces.items():
            if loop.function in found and owner.function in found:
                found[owner.function].add(address)
        return {function: frozenset(addresses) for function, addresses in found.items()}

    def _resting(self) -> list[Function]:
        """They rest together, as a caller and its callee share their samples."""

        def seconds(functions: Iterable[Function], mode: Mode = Mode.COUNTED) -> float:
            return sum(self._seconds[function, mode] for function in functions)

        rough = self.rough
        if seconds(rough) > _AFFORDABLE_SECONDS:
            rough = [f for f in rough if not self.slows_much(f) or seconds([f]) < _TEACHING_SECONDS]
        counted = seconds(rough)
        share = min(_ROUGH_SHARE, _SHARE_A_SECOND * counted)
        had_enough = counted < _FIRST_SECONDS or seconds(rough, Mode.PACED) > share * counted
        return rough if had_enough else []

    def learn(self, last: Slice) -> None:
        for (loop, mode), seconds in last.seconds.items():
            self._seconds[loop.function, mode] += seconds
            self._learnt_from[loop.function] += seconds * (mode is last.mode is Mode.COUNTED)
        if last.mode is not Mode.COUNTED:
            return
        increments: defaultdict[Function, float] = defaultdict(float)
        for (loop, _), amount in self._ledger.counters.increments(last.counts).items():
            increments[loop.function] += amount
        work: dict[Function, dict[Loop, float]] = defaultdict(dict)
        for (loop, _), instructions in last.work.items():
            work[loop.function][loop] = instructions
        total, runs = sum(last.work.values()), _Runs(self._ledger, last)
        for function, loops in work.items():
            own = sum(loops.values())
            self._increments[function] += increments[function]
            self._work[function] += own
            if own >= max(_NOTABLE_WORK, _NOTABLE_SHARE * total) and self._slows(function):
                notable = (loop for loop, n in loops.items() if n >= _NOTABLE_SHARE * own)
                followed = [each for each in notable if self._follow(each, runs, increments)]
                if sum(map(loops.__getitem__, followed)) >= _COVERED * own:
                    rough = sum(loops[each] for each in followed if self._is_rough(each))
                    self._followed[function] = rough > (1 - _COVERED) * own
                elif own >= _GLIMPSE * total:
                    self._followed.pop(function, None)

    def _is_rough(self, loop: Loop) -> bool:
        return loop not in self.paces or self._records[loop].is_rough

    def _slows(self, function: Function) -> bool:
        return self._increments[function] > max(
            _INCREMENTS_A_SECOND * self._learnt_from[function],
            _INCREMENTS_AN_INSTRUCTION * self._work[function],
        )

    def _follow(self, loop: Loop, runs: "_Runs", increments: Mapping[Function, float]) -> bool:
        """Whether the loop has a pace, which is chosen if need be."""
        last = runs.slice
        work = last.work[loop, Mode.COUNTED]
        cheap, dear = work / _WORK_FOR_A_TICK, _DEAR_PACE * increments[loop.function]
        if has_register := self._has_register(loop):
            cheap = dear = min(cheap, _FREE_TICKS * sum(last.seconds.values()))
        glimpsed = work < _GLIMPSE * sum(last.work.values())
        if block := self.paces.get(loop):
            record = self._records[loop]
            too_short = not last.ticks[block] and work < 2 * record.work / record.ticks
            record.add(work, last.ticks[block])
            if glimpsed or too_short or 0 < last.ticks[block] <= 2 * dear:
                return True
        self.paces.pop(loop, None)
        choices = sorted(runs.around(loop), key=runs.of.__getitem__)
        block = self._with_room(b for b in reversed(choices) if _FINE_TICKS <= runs.of[b] <= cheap)
        if block is None and has_register:
            return True
        block = block or self._with_room(b for b in choices if _FEWEST_TICKS <= runs.of[b] <= dear)
        if block and (runs.of[block] <= cheap or self.slows_much(loop.function)):
            self.paces[loop], last.ticks[block] = block, runs.of[block]
            self._records[loop] = _Record(work, runs.of[block])
            self.tried[loop].add(block)
        return loop in self.paces

    def _has_register(self, loop: Loop) -> bool:
        """A loop around a short one gets few samples, but the register that they share is seen."""
        steady = self._ledger.speeds
        return loop in steady or bool(loop.parent and any(e.parent is loop for e in steady))

    def _with_room(self, blocks: Iterator[Block]) -> Block | None:
        bodies = self._ledger.bodies
        return next((b for b in blocks if bodies[b[0].function].room_for_pace(b[1])), None)


class _Runs:
    """How often each block ran in a slice. It is worked out only if a pace must be chosen."""

    def __init__(self, ledger: Ledger, last: Slice) -> None:
        self.slice, self._counters = last, ledger.counters
        self.of: defaultdict[Block, int] = defaultdict(int)
        self._by_loop: dict[Loop, set[Block]] = defaultdict(set)
        self._calls: dict[Block, int] = {}  # and their targets, where those are given
        self._leaves: dict[tuple[Binary | None, int], Function] = {}  # call nothing; by their start

    def around(self, loop: Loop) -> set[Block]:
        """The blocks of the loop, of those around it, and of any that seem to call its function."""
        if not self.of:
            self._count()
        loops = set(loop.outwards())
        *_, outside = loop.outwards()
        calls = max((self.of[each] for each in self._by_loop[outside]), default=0)
        for block, target in self._calls.items() if calls >= _FINE_TICKS else ():
            leaf = self._leaves.get((block[0].function.binary, target))
            may_lead_here = leaf in (None, loop.function)
            if may_lead_here and 0.3 * calls <= self.of[block] <= 1.05 * calls:
                loops.update(block[0].outwards())
        return {block for each in loops for block in self._by_loop[each]}

    def _count(self) -> None:
        counts = self.slice.counts
        for number in np.flatnonzero(counts).tolist():
            if (meaning := self._counters.meanings[number]).is_block:
                loop, instructions = meaning.loop, meaning.instructions
                block = loop, instructions[0].ip
                self.of[block] += int(counts[number])
                self._by_loop[loop].add(block)
                if is_call(instructions[-1]):
                    self._calls[block] = instructions[-1].near_branch_target
        ran, calling = {e.function for e in self._by_loop}, {e.function for e, _ in self._calls}
        self._leaves = {(each.binary, each.spans[0].start): each for each in ran - calling}
