"""From the slices of one run: all the work of each loop, and the time that its own code takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakline.model.grouping import grouped
from peakline.workloads.native.counting import registers
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Block, Ledger, Slice
from peakline.workloads.native.counting.listing import is_call
from peakline.workloads.native.loops.finding import Loop

Series = NDArray[np.float64]  # a value, or a row, for each slice

_WORST_FIT = 0.25  # of work against ticks
_INFERRED_BIAS = 0.008  # a register or a blend of paces errs by so much more than its fit shows
_SLICES_TO_BLEND = 8
_LEAST_COVERED = 0.3  # of the work: a register that moved in less did so by chance
_SLOWDOWNS = (0.5, 8)  # of a copy: a pace that implies another is wrong
_ENOUGH_SECONDS = 0.01  # to judge a slowdown
_LEAST_PACED = 0.15  # of a loop's work, for that part's time to stand for the whole
_LEAST_SECONDS = 0.002  # or else so much time
_TICK_IN_INCREMENTS = 1.5  # as a tick also takes two jumps
_DEAREST_TICK, _MOST_FOR_PACES = 1.5e-9, 0.25  # in seconds, and of a function's time
_STRETCH_SECONDS = 0.08  # of own code, to give a rate
_ALIKE = 0.15
_TIMED = (Mode.COUNTED, Mode.PACED)
_MODELS_SLOWDOWN = 3  # without the time in the simulator


class Estimate(NamedTuple):
    counted: float  # instructions
    work: float  # instructions, with those that were not counted
    seconds: float  # of CPU time, as without peakline
    own_time: bool  # whether that is from the loop's own code, and not from a copy
    timed: float  # the seconds of samples that it rests on


class _Paced(NamedTuple):
    """The slices of a loop's own code in which a pace followed it."""

    work: float = 0
    seconds: float = 0
    for_copies: float = 0  # the seconds that it would have taken for the work of its copies


def estimate(ledger: Ledger, tried: Mapping[Loop, set[Block]]) -> dict[Loop, Estimate]:
    """`tried` are the blocks that have been each loop's pace."""
    paces = _Paces(ledger.slices, tried)
    ever_paced = frozenset().union(*(each.paced for each in ledger.slices))
    found = {
        loop: _join(ledger, loop, paces.follow(loop) if loop.function in ever_paced else _Paced())
        for loop in dict.fromkeys(loop for loop, _ in (*ledger.work, *ledger.seconds))
    }
    increments = ledger.counters.increments(ledger.counts)
    for loops in grouped((e for e in found if found[e].own_time), lambda e: e.function).values():
        kept = 1 - _share_of_paces(ledger, increments, {loop: found[loop] for loop in loops})
        found |= {loop: found[loop]._replace(seconds=kept * found[loop].seconds) for loop in loops}
    return found


def _share_of_paces(
    ledger: Ledger, increments: Mapping[tuple[Loop, Mode], float], found: Mapping[Loop, Estimate]
) -> float:
    """Of one function's own time. What each increment costs its copy tells what a tick costs."""

    def total(amounts: Mapping[tuple[Loop, Mode], float], mode: Mode) -> float:
        return sum(amounts.get((loop, mode), 0) for loop in found)

    if not (ticks := total(increments, Mode.PACED)) or not total(ledger.seconds, Mode.PACED):
        return 0
    ticks_a_second = ticks / total(ledger.seconds, Mode.PACED)
    # What the copy's work would have taken with only the paces.
    paced = sum(
        ledger.work.get((loop, Mode.COUNTED), 0) * each.seconds / each.work
        for loop, each in found.items()
    )
    more_ticks = total(increments, Mode.COUNTED) / _TICK_IN_INCREMENTS - ticks_a_second * paced
    cost = (total(ledger.seconds, Mode.COUNTED) - paced) / max(1, more_ticks)
    return min(max(0, min(cost, _DEAREST_TICK)) * ticks_a_second, _MOST_FOR_PACES)


def _join(ledger: Ledger, loop: Loop, followed: _Paced) -> Estimate:
    paced_work, paced, for_copies = followed
    work = {mode: ledger.work.get((loop, mode), 0) for mode in Mode}
    seconds = {mode: ledger.seconds.get((loop, mode), 0) for mode in Mode}
    copy_work, copy = work[Mode.COUNTED], seconds[Mode.COUNTED]
    counted = copy_work + work[Mode.MODELLED]
    own = seconds[Mode.PLAIN] + seconds[Mode.PACED]
    unknown = max(own - paced, 0)
    enough = paced_work >= _LEAST_PACED * copy_work or paced > _LEAST_SECONDS
    if enough and paced_work > 0 and (paced or not copy):
        unseen = unknown * paced_work / paced if paced else 0
        return Estimate(counted, counted + paced_work + unseen, own + for_copies, True, paced)
    if copy_work > 0 and copy > 0:
        total = counted + paced_work + unknown * copy_work / copy
        return Estimate(counted, total, own + counted * copy / copy_work, False, copy)
    guess = own + copy + seconds[Mode.MODELLED] / _MODELS_SLOWDOWN
    return Estimate(counted, counted + paced_work, guess, False, 0)


class _Paces:
    def __init__(self, slices: Sequence[Slice], tried: Mapping[Loop, set[Block]]) -> None:
        self._slices, self._tried = slices, tried
        self._nests: dict[Loop, set[Loop]] = defaultdict(set)  # each with those inside it
        for loop in {loop for each in slices for loop, _ in (*each.seconds, *each.work)}:
            for outer in loop.outwards():
                self._nests[outer].add(loop)
        # A function's loops share their blocks, and a loop's registers share its few teams.
        self._ticks, self._speeds = cache(self._read_ticks), lru_cache(16)(self._read_speeds)
        self._unmodelled_seconds = lru_cache(16)(self._read_unmodelled_seconds)

    def follow(self, loop: Loop) -> _Paced:
        in_copy = self._series(each.work.get((loop, Mode.COUNTED), 0) for each in self._slices)
        work = in_copy + [each.work.get((loop, Mode.MODELLED), 0) for each in self._slices]
        copy, seconds = (self._seconds(loop, mode) for mode in (Mode.COUNTED, Mode.PACED))
        paced = np.array([loop.function in each.paced for each in self._slices])
        if not (in_copy.any() and paced.any()):
            return _Paced()
        taught = ~paced & (np.cumsum(np.append(work[1:], 0) + work) > 0)
        ticks = {block: self._ticks(block) for block in self._blocks(loop)}
        pairs = product(map(ticks.__getitem__, self._tried.get(loop, ())), ticks.values())
        inferred = [*self._register_ticks(loop, paced), *_blends(work, taught, pairs)]
        done = _follow_best(work, taught, seconds, paced, [*ticks.values()], inferred)
        done, spent = np.nan_to_num(done), seconds * ~np.isnan(done)
        if not done.any():
            return _Paced()
        if min(copy.sum(), spent.sum()) > _ENOUGH_SECONDS and not _has_neighbours(loop):
            slowdown = done.sum() / spent.sum() / (in_copy.sum() / copy.sum())
            if not _SLOWDOWNS[0] < slowdown < _SLOWDOWNS[1]:
                return _Paced()
        return _Paced(float(done.sum()), float(spent.sum()), _time_for(work, done, spent))

    def _blocks(self, loop: Loop) -> set[Block]:
        """The pace of another of its function's loops may suit it better than its own."""
        kin = (blocks for other, blocks in self._tried.items() if other.function is loop.function)
        return set().union(*kin)

    def _read_ticks(self, block: Block) -> Series:
        return self._series(each.ticks.get(block, np.nan) for each in self._slices)

    def _register_ticks(self, loop: Loop, paced: NDArray[np.bool_]) -> Iterator[Series]:
        """How far each steady register went, in the time of each team of loops that it may serve.

        Samples shift between a short loop and those around it, or its callers and callees.
        """
        speeds = self._speeds(frozenset(self._nests[loop] if loop.parent else {loop}))
        for register in np.flatnonzero(~np.isnan(speeds[paced]).all(0)):
            teams = [{loop}, *(self._nests[each] for each in loop.outwards())]
            if _has_neighbours(loop):
                teams = [{loop} | self._alike(speeds[:, register], register)]
            for team in dict.fromkeys(map(frozenset, teams)):
                seconds = self._unmodelled_seconds(team)
                ticks = self._speeds(team)[:, register] * seconds
                yield np.where(seconds == 0, 0, ticks) if len(team) > 1 else ticks

    def _read_unmodelled_seconds(self, team: frozenset[Loop]) -> Series:
        return self._series(
            np.nan if each.mode is Mode.MODELLED else _seconds_in(each, team)
            for each in self._slices
        )

    def _alike(self, speed: Series, register: np.intp) -> set[Loop]:
        """The loops in which the register mostly moved as fast, in the same slices."""
        votes: Counter[Loop] = Counter()
        for each, own in zip(self._slices, speed, strict=True):
            for other, speeds in each.speeds.items() if not np.isnan(own) else ():
                votes[other] += 1 if abs(abs(speeds[register]) - own) < _ALIKE * own else -1
        return {loop for loop in +votes if _has_neighbours(loop)}

    def _read_speeds(self, team: frozenset[Loop]) -> Series:
        """In each slice, those of the loop that had most of the team's samples."""
        speeds = np.full((len(self._slices), len(registers.NAMES)), np.nan)
        for row, each in enumerate(self._slices):
            if steady := team & each.speeds.keys():
                main = max(steady, key=lambda loop: _seconds_in(each, {loop}))
                speeds[row] = abs(each.speeds[main])
        return speeds

    def _seconds(self, loop: Loop, mode: Mode) -> Series:
        return self._series(each.seconds.get((loop, mode), 0) for each in self._slices)

    def _series(self, values: Iterable[float]) -> Series:
        return np.fromiter(values, float, len(self._slices))


def _blends(
    work: Series, taught: NDArray[np.bool_], pairs: Iterable[tuple[Series, Series]]
) -> Iterator[Series]:
    """Where calls of two sizes alternate, as in an FFT, only two paces together give the work."""
    for ticks in map(np.column_stack, pairs):
        seen = taught & ~np.isnan(ticks).any(1)
        if np.count_nonzero(work[seen]) >= _SLICES_TO_BLEND:
            yield np.maximum(0, ticks @ np.linalg.lstsq(ticks[seen], work[seen], rcond=None)[0])


def _seconds_in(one: Slice, team: Set[Loop]) -> float:
    return sum(n for (loop, mode), n in one.seconds.items() if loop in team and mode in _TIMED)


def _time_for(work: Series, done: Series, spent: Series) -> float:
    """At the rate of the own code that ran near it, as a loop's rate changes during a run."""
    stretches = max(1, int(spent.sum() / _STRETCH_SECONDS))
    stretch = np.minimum(np.cumsum(done) / done.sum() * stretches, stretches - 1).astype(int)
    copied, near, seconds = (np.bincount(stretch, each) for each in (work, done, spent))
    usual = np.full(len(near), spent.sum() / done.sum())
    return float(copied @ np.divide(seconds, near, usual, where=near > 0))


def _has_neighbours(loop: Loop) -> bool:
    """Whether it shares each millisecond with callers or callees, among which samples shift."""
    return loop.parent is None or any(map(is_call, loop.instructions))


def _follow_best(
    work: Series,
    taught: NDArray[np.bool_],
    seconds: Series,
    paced: NDArray[np.bool_],
    counted: Sequence[Series],
    inferred: Sequence[Series],
) -> Series:
    """Each paced slice's work, by whichever of its paces best matched the work of the `taught`.

    Ticks and work are NaN in the slices in which they are unknown.
    """
    paces = [*counted, *inferred]
    ticks = np.array(paces).reshape(len(paces), len(work)).T
    seen = ~np.isnan(ticks)
    learning, followed = seen & taught[:, None], seen & paced[:, None]
    known, done = np.where(learning, ticks, 0), work[:, None] * learning
    with np.errstate(all="ignore"):
        ratio = done.sum(0) / known.sum(0)
        misfit = np.sqrt(((done - ratio * known) ** 2).sum(0)) / done.sum(0) + 1 / known.sum(0)
        covered = done.sum(0) / work[taught].sum()
        fewness = (done**2).sum(0) / done.sum(0) ** 2  # anything fits a single slice
    score = misfit + 0.05 * (1 - covered) + 0.2 * fewness
    score[len(counted) :] += _INFERRED_BIAS
    usable = misfit < _WORST_FIT
    usable[len(counted) :] &= covered[len(counted) :] >= _LEAST_COVERED
    found = np.full(len(work), np.nan)
    for rank, pace in enumerate(sorted(np.flatnonzero(usable), key=score.__getitem__)):
        # A lesser pace may go on ticking in another phase, so the loop must have been seen.
        fills = followed[:, pace] & np.isnan(found) & ((seconds > 0) | (rank == 0))
        found[fills] = ratio[pace] * ticks[fills, pace]
    return found
