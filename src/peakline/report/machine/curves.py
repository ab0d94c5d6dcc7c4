"""Plots of a measurement: its roofline, bandwidth against working set, and rate over time."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.errors import PeaklineError
from peakline.model.formatting import format_quantity, prefixed, usual_power
from peakline.model.hardware import cache_bytes, read_hardware
from peakline.model.machine import Machine
from peakline.model.text import printable, shorten
from peakline.report.figures import COLOURS, FIGURE_INCHES, HEADING, frame, new_figure
from peakline.report.machine.facts import curves, label_and_unit
from peakline.report.roofline.plot import plot_roofline


def machine_figure(machine: Machine, roofline: RooflineAnalysis | None) -> Figure:
    """One panel for each kind of result that the machine has."""
    extras = [
        plot
        for plot, points in ((_plot_curve, machine.curve), (_plot_sustained, machine.sustained))
        if points
    ]
    heights = [FIGURE_INCHES[1]] * bool(roofline) + [3.4] * len(extras)
    if not heights:
        raise PeaklineError("there is nothing to plot without a peak and a bandwidth: measure both")
    figure = new_figure(sum(heights))
    panels = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for plot, axes in zip(extras, panels[bool(roofline) :], strict=True):
        plot(machine, axes)
    if roofline:  # last, as its labels are placed for the final layout
        plot_roofline(roofline, panels[0], own_figure=False)
    return figure


def _plot_curve(machine: Machine, axes: Axes) -> None:
    for (label, points), colour in zip(curves(machine), COLOURS[:4], strict=False):
        axes.plot(*zip(*points, strict=True), "o-", color=colour, markersize=3, label=label)
    axes.set(xscale="log", yscale="log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_quantity(size, "B")))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate / 1e9:g}"))
    axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))  # type: ignore[call-arg]
    axes.yaxis.set_minor_formatter(NullFormatter())
    sizes = cache_bytes(read_hardware(machine.hardware))
    for size in sizes.values():
        axes.axvline(size, color="0.6", linestyle=":", linewidth=1)
    top = axes.secondary_xaxis("top")
    top.set_xticks(list(sizes.values()), [level.upper() for level in sizes], fontsize=9)
    top.minorticks_off()
    axes.legend(fontsize=8, loc="lower left")
    title = "Bandwidth by working set (dotted: reported cache, all cores)"
    frame(axes, title, "Working set over all cores", "Bandwidth (GB/s)")


def _plot_sustained(machine: Machine, axes: Axes) -> None:
    points = machine.sustained
    label, unit = label_and_unit(machine, points[0].ceiling)
    power = usual_power(unit) if points[0].value >= 1e13 else 3
    rates = [point.value / 1000**power for point in points]
    axes.plot([point.seconds for point in points], rates, color=COLOURS[0])
    axes.set(xlim=(0, None), ylim=(0, 1.1 * max(rates)))
    title = f"{shorten(printable(label), 40)} under sustained load"
    frame(axes, title, "Time (s)", f"Rate ({prefixed(unit, power)})")
    axes.yaxis.label.set_color(COLOURS[0])
    if clocks := {point.seconds: point.clock / 1e9 for point in points if point.clock}:
        twin = axes.twinx()
        twin.plot(list(clocks), list(clocks.values()), "--", color=COLOURS[1])
        twin.set_ylim(0, 1.5 * max(clocks.values()))
        twin.tick_params(labelsize=9)
        twin.set_ylabel("Clock (GHz), dashed", color=COLOURS[1], **HEADING)
