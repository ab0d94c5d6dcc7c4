"""The places where a program's time goes, as the screen and the page list them."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from peakline.analysis.limits import NOTABLE_IMBALANCE, PAGE_FAULTS, UNKNOWN
from peakline.analysis.place.placement import Placement
from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.kernel import LoopProfile
from peakline.report.roofline.advice import loop_advice

LIBRARY = "(library)"
_NEARLY_ALL = 0.9
_LIMITS = {"l1": "L1", "l2": "L2", "l3": "L3", "dram": "DRAM", PAGE_FAULTS: "faults"}


class Spot(NamedTuple):
    function: str
    where: str  # within it, or who calls it
    seconds: float
    limit: str = ""
    saveable: float | None = None
    advice: str = ""
    loop: LoopProfile | None = None
    previous_seconds: float | None = None


def spots_of(roofline: RooflineAnalysis) -> list[Spot]:
    """The longest first. Page faults have one cause as a rule, so they are one."""
    spots = [spot for kernel in roofline.kernels for spot in _spots(kernel)]
    faults = {kernel.name: _fault_seconds(kernel) for kernel in roofline.kernels}
    if seconds := sum(faults.values()):
        name, advice = max(faults, key=faults.__getitem__), loop_advice(PAGE_FAULTS, {})
        where = "page faults" if faults[name] > _NEARLY_ALL * seconds else "etc. page faults"
        spots.append(Spot(name, where, seconds, limit_word(PAGE_FAULTS), seconds, advice))
    return sorted(spots, key=lambda spot: -spot.seconds)


def imbalances(roofline: RooflineAnalysis) -> Iterator[Spot]:
    for kernel in roofline.kernels:
        if (factor := kernel.imbalance or 1) >= NOTABLE_IMBALANCE and kernel.seconds:
            advice = loop_advice("imbalance", {"factor": factor, "count": kernel.threads})
            saving = kernel.seconds * (1 - 1 / factor)
            yield Spot(kernel.name, "", kernel.seconds, saveable=saving, advice=advice)


def limit_word(limit: str | None) -> str:
    return _LIMITS.get(limit or "", limit or UNKNOWN)


def _fault_seconds(kernel: Placement) -> float:
    """Those of a runtime or of the loader are not the user's to avoid."""
    return (kernel.page_fault_seconds or 0) if kernel.threads else 0


def _spots(kernel: Placement) -> Iterator[Spot]:
    own = (kernel.seconds or 0) - _fault_seconds(kernel)
    if not kernel.loops:
        earlier = kernel.previous.seconds if kernel.previous and not kernel.idle else None
        why = kernel.incomplete and f"Only its time is known: {kernel.incomplete}."
        yield Spot(kernel.name, "", own, advice=why or "", previous_seconds=earlier)
    for loop in kernel.loops or ():
        yield Spot(
            loop.function or kernel.name,
            _where(loop, kernel),
            loop.seconds,
            limit_word(loop.limit),
            loop.saveable,
            loop.advice,
            loop,
            loop.previous_seconds,
        )


def _where(loop: LoopProfile, kernel: Placement) -> str:
    if loop.file and loop.lines:
        first, last = loop.lines
        return f"{PurePath(loop.file).name}:{first}" + f"-{last}" * (last != first)
    return LIBRARY if kernel.callers is not None else "+" + loop.address.rpartition("+")[2]
