"""Sets kernels beside those of an earlier run."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from peakline.analysis.place.placement import Placement, Previous
from peakline.model.kernel import LoopProfile

_CLEARLY_HOT = 0.02  # of a program's time: a function with less may only have dropped below 1%
_SAME_WORK = 1.05
_LINES_FOR_A_FACTOR = 10  # so many lines away is as unlike as e times the FLOP


class PreviousRun(NamedTuple):
    seconds: float | None
    speedup: float | None  # of all kernels together, matched or not
    matched: int
    gone: list[str]  # its kernels that this run lacks, the longest first
    seconds_now: float | None
    work_ratio: float | None  # this run's FLOP over its, where they differ


def match_previous(kernels: Sequence[Placement], earlier: Sequence[Placement]) -> PreviousRun:
    """Kernels of one name, as a profile has them, pair off by dtype and then in their order."""
    left = list(earlier)
    for key in (attrgetter("given.name", "dtype"), attrgetter("given.name")):
        waiting: dict[object, deque[Placement]] = defaultdict(deque)
        for each in left:
            waiting[key(each)].append(each)
        for kernel in kernels:
            if not kernel.previous and (namesakes := waiting.get(key(kernel))):
                kernel.previous = _previous(kernel, namesakes.popleft())
        left = [each for namesakes in waiting.values() for each in namesakes]
    _match_loops(kernels, earlier)
    # An earlier release did not tell waiting from the system's work.
    tells_waiting = any(each.given.loops for each in earlier)
    then, now = (
        sum(each.own_seconds for each in run if not (each.idle and tells_waiting))
        for run in (earlier, kernels)
    )
    least = _CLEARLY_HOT * then if any(each.is_native for each in earlier) else 0
    lost = (each for each in left if each.own_seconds >= least and not (least and not each.threads))
    gone = [each.name for each in sorted(lost, key=attrgetter("own_seconds"), reverse=True)]
    work = _ratio(*(sum(each.flops or 0 for each in run) for run in (kernels, earlier)))
    changed = work if work and not 1 / _SAME_WORK < work < _SAME_WORK else None
    matched = len(earlier) - len(left)
    return PreviousRun(then or None, _ratio(then, now), matched, gone, now or None, changed)


def _match_loops(kernels: Sequence[Placement], earlier: Sequence[Placement]) -> None:
    """Within a function of the source, the most alike first. An edit moves lines and addresses."""
    ours = [(_function_of(loop, k), loop) for k in kernels for loop in k.loops or ()]
    theirs = [(_function_of(loop, k), loop) for k in earlier for loop in k.given.loops or ()]
    pairs = [(new, old) for name, new in ours for other, old in theirs if name == other]
    taken = set()
    for new, old in sorted(pairs, key=lambda pair: _unlikeness(*pair)):
        if new.previous_seconds is None and id(old) not in taken:
            new.previous_seconds = old.seconds
            taken.add(id(old))


def _function_of(loop: LoopProfile, kernel: Placement) -> str:
    return (loop.function or kernel.given.name).partition("(")[0]


def _unlikeness(new: LoopProfile, old: LoopProfile) -> float:
    apart = abs(new.lines[0] - old.lines[0]) if new.lines and old.lines else 0
    return apart / _LINES_FOR_A_FACTOR + abs(math.log((new.flops + 1) / (old.flops + 1)))


def _previous(kernel: Placement, earlier: Placement) -> Previous:
    """Its intensity is taken at a level that both runs know, the binding one if it can be."""
    level, intensity = earlier.level, earlier.intensity
    known = {place.level: place.intensity for place in earlier.levels or []}
    for each in (kernel.level, *(place.level for place in kernel.levels or [])):
        if each and known.get(each):
            level, intensity = each, known[each]
            break
    return Previous(
        seconds=earlier.seconds,
        speedup=_ratio(earlier.seconds, kernel.seconds),
        flops=earlier.flops,
        level=level,
        intensity=intensity,
        achieved=earlier.achieved,
        attainable=earlier.attainable,
    )


def _ratio(then: float | None, now: float | None) -> float | None:
    return then / now if then and now else None
