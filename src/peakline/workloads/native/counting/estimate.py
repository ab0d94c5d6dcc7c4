"""From the slices of one run: all the work of each loop, and the time that its own code takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakline.workloads.native.counting import registers
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Block, Ledger, Slice
from peakline.workloads.native.counting.listing import is_call
from peakline.workloads.native.loops.finding import Loop

Series = NDArray[np.float64]  # a value, or a row, for each slice

_WORST_FIT = 0.25  # of work against ticks
_SAMPLED_BIAS = 0.03  # a register's pace errs so much between versions, which no fit shows
_SLOWDOWNS = (0.5, 8)  # of a copy: a pace that implies another is wrong
_ENOUGH_SECONDS = 0.01  # to judge a slowdown
_LEAST_PACED = 0.15  # of a loop's work, for that part's time to stand for the whole
_LEAST_SECONDS = 0.002  # or else so much time
_ALIKE = 0.15
_MODELS_SLOWDOWN = 3  # without the time in the simulator


class Estimate(NamedTuple):
    counted: float  # instructions
    work: float  # instructions, with those that were not counted
    seconds: float  # of CPU time, as without peakline
    own_time: bool  # whether that is from the loop's own code, and not from a copy
    timed: float  # the seconds of samples that it rests on


def estimate(ledger: Ledger, tried: Mapping[Loop, set[Block]]) -> dict[Loop, Estimate]:
    """`tried` are the blocks that have been each loop's pace."""
    paces = _Paces(ledger.slices, tried)
    ever_paced = frozenset().union(*(each.paced for each in ledger.slices))
    return {
        loop: _join(ledger, loop, *(paces.follow(loop) if loop.function in ever_paced else (0, 0)))
        for loop in dict.fromkeys(loop for loop, _ in (*ledger.work, *ledger.seconds))
    }


def _join(ledger: Ledger, loop: Loop, paced_work: float, paced: float) -> Estimate:
    """`paced_work` was done in `paced` of the seconds in which the loop ran its own code."""
    work = {mode: ledger.work.get((loop, mode), 0) for mode in Mode}
    seconds = {mode: ledger.seconds.get((loop, mode), 0) for mode in Mode}
    copy_work, copy = work[Mode.COUNTED], seconds[Mode.COUNTED]
    counted = copy_work + work[Mode.MODELLED]
    own = seconds[Mode.PLAIN] + seconds[Mode.PACED]
    unknown = max(own - paced, 0)
    enough = paced_work >= _LEAST_PACED * copy_work or paced > _LEAST_SECONDS
    if enough and paced_work > 0 and (paced or not copy):
        unseen = unknown * paced_work / paced if paced else 0
        return Estimate(
            counted, counted + paced_work + unseen, own + counted * paced / paced_work, True, paced
        )
    if copy_work > 0 and copy > 0:
        total = counted + paced_work + unknown * copy_work / copy
        return Estimate(counted, total, own + counted * copy / copy_work, False, copy)
    guess = own + copy + seconds[Mode.MODELLED] / _MODELS_SLOWDOWN
    return Estimate(counted, counted + paced_work, guess, False, 0)


class _Paces:
    def __init__(self, slices: Sequence[Slice], tried: Mapping[Loop, set[Block]]) -> None:
        self._slices, self._tried = slices, tried

    def follow(self, loop: Loop) -> tuple[float, float]:
        """The work of the slices of its own code in which a pace followed it, and their time."""
        in_copy = self._series(each.work.get((loop, Mode.COUNTED), 0) for each in self._slices)
        work = in_copy + [each.work.get((loop, Mode.MODELLED), 0) for each in self._slices]
        copy, seconds = (self._seconds(loop, mode) for mode in (Mode.COUNTED, Mode.PACED))
        paced = np.array([loop.function in each.paced for each in self._slices])
        if not (in_copy.any() and paced.any()):
            return 0, 0
        taught = ~paced & (np.cumsum(np.append(work[1:], 0) + work) > 0)
        counted = [*map(self._ticks, self._blocks(loop))]
        sampled = [*self._register_ticks(loop, paced)]
        done, spent = follow_best(work, taught, seconds, paced, counted, sampled)
        if min(copy.sum(), spent) > _ENOUGH_SECONDS and not _has_neighbours(loop):
            slowdown = done / spent / (in_copy.sum() / copy.sum())
            return (done, spent) if _SLOWDOWNS[0] < slowdown < _SLOWDOWNS[1] else (0, 0)
        return done, spent

    def _blocks(self, loop: Loop) -> set[Block]:
        """A loop that was too small for a pace of its own may go by one of its function's."""
        return self._tried.get(loop) or {
            block
            for other, blocks in self._tried.items()
            for block in (blocks if other.function is loop.function else ())
        }

    def _ticks(self, block: Block) -> Series:
        return self._series(each.ticks.get(block, np.nan) for each in self._slices)

    def _register_ticks(self, loop: Loop, paced: NDArray[np.bool_]) -> Iterator[Series]:
        """How far each steady register went. Calls and returns do not interrupt that."""
        speeds = self._speeds(loop)
        for register in np.flatnonzero(~np.isnan(speeds[paced]).all(0)):
            own = speeds[:, register]
            together = [
                loop,
                *(self._alike(own, register) - {loop} if _has_neighbours(loop) else ()),
            ]
            speed = np.fmax.reduce([self._speeds(each)[:, register] for each in together])
            modes = (Mode.COUNTED, Mode.PACED)
            seconds = sum(self._seconds(each, mode) for each in together for mode in modes)
            unmodelled = np.array([each.mode is not Mode.MODELLED for each in self._slices])
            ticks = np.where(unmodelled & (seconds > 0), speed * seconds, np.nan)
            yield np.where(unmodelled & (seconds == 0), 0, ticks) if len(together) > 1 else ticks

    def _alike(self, speed: Series, register: np.intp) -> set[Loop]:
        """The loops in which the register mostly moved as fast, in the same slices."""
        votes: Counter[Loop] = Counter()
        for each, own in zip(self._slices, speed, strict=True):
            for other, speeds in each.speeds.items() if not np.isnan(own) else ():
                votes[other] += 1 if abs(speeds[register] - own) < _ALIKE * own else -1
        return {loop for loop in +votes if _has_neighbours(loop)}

    def _speeds(self, loop: Loop) -> Series:
        unknown = np.full(len(registers.NAMES), np.nan)
        return np.array([each.speeds.get(loop, unknown) for each in self._slices])

    def _seconds(self, loop: Loop, mode: Mode) -> Series:
        return self._series(each.seconds.get((loop, mode), 0) for each in self._slices)

    def _series(self, values: Iterable[float]) -> Series:
        return np.fromiter(values, float, len(self._slices))


def _has_neighbours(loop: Loop) -> bool:
    """Whether it shares each millisecond with callers or callees, among which samples shift."""
    return loop.parent is None or any(map(is_call, loop.instructions))


def follow_best(
    work: Series,
    taught: NDArray[np.bool_],
    seconds: Series,
    paced: NDArray[np.bool_],
    counted: Sequence[Series],
    sampled: Sequence[Series] = (),
) -> tuple[float, float]:
    """By the pace whose ticks were most nearly in proportion to the work, in the `taught` slices.

    A pace's ticks are NaN in the slices in which they are unknown.
    """
    paces = [*counted, *sampled]
    ticks = np.array(paces).reshape(len(paces), len(work)).T
    seen = ~np.isnan(ticks)
    learning, followed = seen & taught[:, None], seen & paced[:, None]
    known, done = np.where(learning, ticks, 0), work[:, None] * learning
    with np.errstate(all="ignore"):
        ratio = done.sum(0) / known.sum(0)
        misfit = np.sqrt(((done - ratio * known) ** 2).sum(0)) / done.sum(0) + 1 / known.sum(0)
        missed = 1 - (seconds @ followed + 1e-9) / (seconds.sum() + 1e-9)
        score = misfit + 0.1 * missed + 0.05 * (1 - done.sum(0) / work.sum())
    score[len(counted) :] += _SAMPLED_BIAS
    usable = np.flatnonzero((misfit < _WORST_FIT) & followed.any(0))
    if not len(usable):
        return 0, 0
    best = usable[score[usable].argmin()]
    slices = followed[:, best]
    return float(ratio[best] * ticks[slices, best].sum()), float(seconds[slices].sum())
