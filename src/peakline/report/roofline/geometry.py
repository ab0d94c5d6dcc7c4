"""The geometry of a roofline, which the plot, the terminal and the page all draw."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from peakline.analysis.place.placement import Placement
from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.analysis.roofs.roof import Roof
from peakline.model.text import printable, shorten
from peakline.report.roofs import marks_legend, roof_figure

_BEYOND_THE_RIDGE = 100  # times its intensity

Point = tuple[float, float]  # intensity and rate
Role = Literal[
    "roof",
    "variant",
    "faster pattern",
    "kernel pattern",
    "threads",
    "specification",
    "before",
    "reported",
]


class Line(NamedTuple):
    roof: Roof
    role: Role
    start: Point
    end: Point

    @property
    def is_faint(self) -> bool:
        return self.role in ("before", "variant", "specification", "reported")

    @property
    def name(self) -> str:
        if self.roof.level and self.role == "roof":
            return self.roof.level.upper()
        return "before" if self.role == "before" else shorten(printable(self.roof.label), 30)

    @property
    def caption(self) -> str:
        return f"{self.name} {roof_figure(self.roof)}"


class Scene(NamedTuple):
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]
    lines: list[Line]
    outline: list[Point]  # of the main roof: left edge, ridge, right edge
    dots: dict[int, Point]  # by row in the roofline's kernels
    level_dots: dict[int, dict[str, Point]]  # of a kernel's other levels than the binding one
    arrows: dict[int, tuple[Point, Point]]  # from the earlier run's place
    remarks: list[str]  # for the legend

    def dots_of(self, rows: Iterable[int]) -> dict[int, Point]:
        return {row: self.dots[row] for row in rows if row in self.dots}


def build_scene(roofline: RooflineAnalysis) -> Scene:
    """The limits hold every ridge and every dot: nothing is clipped."""
    peaks: list[tuple[Roof, Role]] = [
        (roofline.scaled(peak), "variant" if peak.variant else "roof") for peak in roofline.peaks
    ]
    slopes = _slopes(roofline)
    for roof in roofline.thread_roofs:
        (slopes if roof.level else peaks).append((roofline.scaled(roof), "threads"))
    for roof in roofline.reported_roofs:
        (slopes if roof.level else peaks).append((roofline.scaled(roof), "reported"))
    if roofline.what_if:
        real = [roofline.roofs.peak, roofline.roofs.memory]
        for roof, group in zip(real, (peaks, slopes), strict=True):
            group += [(roof, "before")] if roofline.scaled(roof) != roof else []
    rates, bandwidths = [p.value for p, _ in peaks], [s.value for s, _ in slopes]

    # A kernel that was not timed sits on its roof. Logarithmic axes have no place for zero.
    kernels = roofline.kernels
    dots = {
        row: (kernel.intensity or 0.0, height)
        for row, kernel in enumerate(kernels)
        if (height := kernel.achieved or kernel.attainable)
        and (kernel.intensity or kernel.bytes == 0)
        and not (kernel.given.is_native and kernel.only_moves_data)
    }
    level_dots = {
        row: _level_dots(kernels[row], dots[row][1], roofline.ridge)
        for row in dots
        if kernels[row].levels
    }
    earlier = {
        row: ((then.intensity, height), str(then.level))
        for row in (dots if roofline.previous else ())
        if (then := kernels[row].previous) and then.intensity
        if (height := then.achieved or then.attainable)
    }
    points = [*dots.values(), *(start for start, _ in earlier.values())]
    points += [dot for each in level_dots.values() for dot in each.values()]
    finite = [x for x, _ in points if x] or [roofline.ridge]
    heights = [y for _, y in points]
    left = min(min(rates) / max(bandwidths) / 4, roofline.ridge / 20, min(finite)) / 2
    last_ridge = max(rates) / min(bandwidths)
    # The flat part takes nearly a third of the width, which its label needs.
    right = max(last_ridge * (last_ridge / left) ** 0.42, 2.5 * max(finite))
    far_right = right / (right / left) ** 0.015
    dots |= {row: (far_right, y) for row, (x, y) in dots.items() if not x}
    bottom = min(min(bandwidths) * left, min(heights, default=math.inf) / 2)
    top = max(*rates, max(heights, default=0.0))
    top *= max(2.0, (top / bottom) ** 0.1)  # room for a label

    lines = [
        Line(roof, role, (roof.value / max(bandwidths), roof.value), (right, roof.value))
        for roof, role in peaks
    ] + [
        Line(roof, role, (left, roof.value * left), (max(rates) / roof.value, max(rates)))
        for roof, role in slopes
    ]
    ridge = (roofline.ridge, roofline.peak)
    outline = [(left, roofline.bandwidth * left), ridge, (right, roofline.peak)]
    arrows = {
        row: (start, level_dots.get(row, {}).get(level, dots[row]))
        for row, (start, level) in earlier.items()
    }
    remarks = marks_legend(line.roof for line in lines)
    if absent := len(kernels) - len(dots):
        remarks.append(f"{absent:,} not drawn: no FLOP or no counts")
    return Scene((left, right), (bottom, top), lines, outline, dots, level_dots, arrows, remarks)


def _level_dots(kernel: Placement, height: float, ridge: float) -> dict[str, Point]:
    """One that lies far beyond the ridge would only stretch the axis."""
    furthest = _BEYOND_THE_RIDGE * max(ridge, kernel.intensity or 0.0)
    return {
        each.level: (each.intensity, height)
        for each in kernel.levels or ()
        if each.level != kernel.level and each.intensity and each.intensity < furthest
    }


def between(start: Point, end: Point, share: float) -> Point:
    """The point that lies so far from start to end, on logarithmic axes."""
    return (start[0] * (end[0] / start[0]) ** share, start[1] * (end[1] / start[1]) ** share)


def ticks(limits: tuple[float, float], most: int) -> list[float]:
    """At most so many powers of ten, with 3 × each between them where they are few."""
    low, high = limits
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    step = math.ceil(len(powers) / most)
    factors = (1, 3) if len(powers) <= min(4, most // 2) else (1,)
    values = [factor * 10.0**power for power in powers if power % step == 0 for factor in factors]
    return [value for value in values if low <= value <= high]


def _slopes(roofline: RooflineAnalysis) -> list[tuple[Roof, Role]]:
    slopes: list[tuple[Roof, Role]] = []
    # A program's dots, one for each level, crowd the plot enough.
    crowded = roofline.of_a_program and all((k.share_of_roof or 0) <= 1 for k in roofline.kernels)
    for level in roofline.roofs.levels.values():
        slopes.append((roofline.scaled(level.roof), "roof"))
        if not crowded and level.fastest not in (level.roof, *roofline.pattern_roofs):
            slopes.append((roofline.scaled(level.fastest), "faster pattern"))
    usual = [level.roof for level in roofline.roofs.levels.values()]
    own = (roof for roof in roofline.pattern_roofs if roof not in usual)
    slopes += [(roofline.scaled(roof), "kernel pattern") for roof in own]
    specified = _specified_bandwidth(roofline)
    if specified and specified != roofline.roofs.memory.value:
        label = "memory specification"
        roof = Roof(label=label, value=specified, unit="B/s", basis="derived", level="dram")
        slopes.append((roof, "specification"))
    return slopes


def _specified_bandwidth(roofline: RooflineAnalysis) -> float | None:
    """What `--memory` gave, to this roofline or to the measurement."""
    if roofline.memory:
        return roofline.memory.derived
    machine = roofline.roofs.machine
    if not (machine.provenance and machine.provenance.options.get("memory")):
        return None
    return next(
        (c.derived.value for c in machine.ceilings if c.level == "dram" and c.derived), None
    )
