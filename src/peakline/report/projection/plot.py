"""All machines' roofs in one plot, with each kernel where it is predicted to run on each."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from peakline.analysis.predict import Projection
from peakline.analysis.roofs.roof import Roof
from peakline.model.formatting import format_quantity
from peakline.report.figures import any_glyph
from peakline.report.roofline.axes import FONT, INK, Legend, draw_legend, lay_out, log_frame
from peakline.report.roofline.geometry import Line, Point
from peakline.report.roofline.kernel_names import short_names
from peakline.report.roofline.labels import Labeller

# Okabe and Ito's colours, each with a shape of its own for print.
_COLOURS = (INK, "#0072b2", "#d55e00", "#00875f", "#b0558a", "#b97a00", "#56b4e9")
_MARKERS = "osD^vPX<"
_DRAWN = 12
_ROUNDING = 1.05
_NAME_LENGTH = 30


def plot_projection(
    projection: Projection, headings: Sequence[str], axes: Axes, *, own_figure: bool
) -> None:
    dots = _dots(projection)
    points = [point for each in dots.values() for point in each.values()]
    x_limits, y_limits = _limits(projection, points)
    unit = next((peak.unit for peak, _ in projection.roofs if peak), "FLOP/s")
    lines: list[Line] = []
    legend: Legend = {}
    styles = zip(cycle(_COLOURS), cycle(_MARKERS), strict=False)
    with any_glyph():
        log_frame(axes, x_limits, y_limits, unit, _title(projection, dots))
        for column, name in enumerate(short_names(headings, _NAME_LENGTH)):
            colour, marker = next(styles)
            own = _outline(*projection.roofs[column], x_limits)
            for line in own:
                axes.plot(*zip(line.start, line.end, strict=True), color=colour, linewidth=1.8)
            size = 5 if column else 9  # the first shows behind a target that is no faster
            style: dict[str, Any] = {"color": colour, "marker": marker if dots else "", "ms": size}
            if spots := [each[column] for each in dots.values() if column in each]:
                axes.plot(*zip(*spots, strict=True), linestyle="", zorder=7, **style)
            legend[f"{name}: {_figures(*projection.roofs[column])}"] = Line2D([], [], **style)
            lines += own
        for each in dots.values():
            axes.plot(*zip(*each.values(), strict=True), color="0.75", linewidth=0.7, zorder=1)
        lay_out(axes, draw_legend(axes, legend), own_figure)
        labeller = Labeller(axes, lines, points, points)
        names = short_names(
            [projection.forecasts[0].kernels[row].name for row in dots], _NAME_LENGTH
        )
        for name, each in zip(names, dots.values(), strict=True):
            labeller.label_point(name, min(each.values()), fontsize=FONT - 0.5, color=INK)


def _dots(projection: Projection) -> dict[int, dict[int, Point]]:
    """Of the longest kernels that logarithmic axes have a place for: by row, then by machine."""
    dots: dict[int, dict[int, Point]] = {}
    by_kernel = zip(*(forecast.kernels for forecast in projection.forecasts), strict=True)
    for row, kernels in enumerate(by_kernel):
        if own := {
            c: (k.intensity, k.rate) for c, k in enumerate(kernels) if k.intensity and k.rate
        }:
            dots[row] = own
        if len(dots) == _DRAWN:
            break
    return dots


def _limits(projection: Projection, points: list[Point]) -> tuple[Point, Point]:
    peaks = [peak.value for peak, _ in projection.roofs if peak]
    xs = [peak.value / memory.value for peak, memory in projection.roofs if peak]
    left = min([min(xs) / 20, *(x / 2 for x, _ in points)])
    right = max([max(xs) * 10, *(x * 2.5 for x, _ in points)])
    slowest = min(memory.value for _, memory in projection.roofs) * left
    ys = [y for _, y in points]
    return (left, right), (min([slowest, *ys]) / 3, max([*peaks, *ys]) * 2.5)


def _outline(peak: Roof | None, memory: Roof, x_limits: Point) -> list[Line]:
    if peak is None:
        return []
    (left, right), ridge = x_limits, (peak.value / memory.value, peak.value)
    return [
        Line(memory, "roof", (left, left * memory.value), ridge),
        Line(peak, "roof", ridge, (right, peak.value)),
    ]


def _figures(peak: Roof | None, memory: Roof) -> str:
    if peak is None:
        return "no such peak"
    rates = format_quantity(peak.value, peak.unit), format_quantity(memory.value, memory.unit)
    bases = " and ".join(dict.fromkeys((peak.basis, memory.basis)))
    return f"{rates[0]} {peak.dtype}, {rates[1]}, {bases}"


def _title(projection: Projection, dots: dict[int, dict[int, Point]]) -> list[str]:
    count = len(projection.forecasts[0].kernels)
    if not count:
        return ["Roofs of each machine"]
    remarks = [f"{len(dots)} of {count:,} kernels are drawn."] if len(dots) < count else []
    if any(
        rate > _ROUNDING * intensity * projection.roofs[column][1].value
        for each in dots.values()
        for column, (intensity, rate) in each.items()
    ):
        remarks.append("The slopes are DRAM's, and caches are faster.")
    title = ["Roofs within reach, and each kernel's predicted rate"]
    return [*title, " ".join(remarks)] if remarks else title
