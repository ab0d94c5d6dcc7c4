"""The cache-aware roofline on logarithmic axes."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from peakline.analysis.place.placement import Placement
from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.formatting import format_number
from peakline.model.text import counted, printable, shorten
from peakline.report.figures import any_glyph
from peakline.report.roofline.axes import FONT, INK, Legend, draw_legend, lay_out, log_frame
from peakline.report.roofline.geometry import Line, Point, Scene, between, build_scene
from peakline.report.roofline.kernel_names import short_names
from peakline.report.roofline.labels import Labeller
from peakline.report.roofline.summary import what_if_of

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_LEVEL_COLOURS = {"l1": "#b0558a", "l2": "#00875f", "l3": "#b97a00", "dram": "#0072b2"}
_FAINT, _ALARM = "#6b6b6b", "#d53e00"
_MARKERS = "osDvP<hX"
_DASHES = ((7, 2), (3, 2), (7, 2, 1, 2), (1, 2), (7, 2, 1, 2, 1, 2), (12, 3), (3, 5))
_SLOPE_STYLES = {
    "faster pattern": ":",
    "reported": ":",
    "specification": "-.",
    "before": "--",
    "threads": "--",
}
_LABELLED = 12
_NAME_LENGTH = 34
_CROWD = 60  # above so many dots, those without a label fade
_RASTER = 2000  # above so many, an SVG or a PDF holds them as an image
_FADED = {"markersize": 3, "alpha": 0.4, "zorder": 1.8}
_RING: dict[str, Any] = {"linestyle": "", "marker": "o", "markerfacecolor": "none", "zorder": 6.5}
_RING_SIZES = {"l1": 13, "l2": 10.5, "l3": 8, "dram": 5.5}
_EARLIER: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": 4, "color": "0.65"}
_ARROW: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "shrinkA": 2, "shrinkB": 4}
_OTHER_LEVELS = "at a level that does not bind it"
_LEVEL_UNKNOWN = "limiting level unknown"
_UNJUDGED = "no roof, or counts incomplete"

Named = dict[int, Point]  # the dots that get a label, by row


def plot_roofline(roofline: RooflineAnalysis, axes: Axes, *, own_figure: bool) -> Scene:
    """Only on a figure of its own does it set the margins."""
    scene = build_scene(roofline)
    legend: Legend = {}
    few = len(scene.dots) <= _LABELLED
    named = scene.dots if few else scene.dots_of(roofline.notable(_LABELLED))
    with any_glyph():
        log_frame(axes, scene.x_limits, scene.y_limits, roofline.roofs.peak.unit, _title(roofline))
        _draw_roofs(axes, scene, legend)
        _draw_dots(axes, roofline, scene, named, legend)
        dots = [
            *scene.dots.values(),
            *_draw_levels(axes, scene, named, legend),
            *_draw_arrows(axes, scene, named, legend),
        ]
        legend |= dict.fromkeys(scene.remarks, Line2D([], [], linestyle=""))
        # A roof whose label finds no room goes into the legend, which then takes room itself.
        while True:
            legend_rows = draw_legend(axes, legend) if legend else 0
            lay_out(axes, legend_rows, own_figure)
            earlier = set(axes.texts)
            labeller = Labeller(axes, scene.lines, dots, named.values())
            unlabelled = _label_roofs(labeller, scene, legend)
            if not unlabelled:
                break
            legend.update(unlabelled)
            for text in set(axes.texts) - earlier:
                text.remove()
        _label_kernels(labeller, roofline, named)
        ridge = f"ridge {format_number(roofline.ridge)}"
        labeller.label_point(ridge, scene.outline[1], fontsize=FONT - 1, color=_FAINT)
    return scene


def _title(roofline: RooflineAnalysis) -> list[str]:
    peak, memory = roofline.roofs.peak, roofline.roofs.memory
    basis = f"{peak.basis} peak, {memory.basis} bandwidth"
    facts = [f"{peak.basis} roofs" if peak.basis == memory.basis else basis]
    facts += [counted(peak.threads, "thread")] if peak.threads else []
    facts += [f"{memory.pattern} bandwidths"] if memory.pattern else []
    facts += [f"with {what_if_of(roofline.what_if)}"] if roofline.what_if else []
    facts += ["example kernels"] if roofline.examples else []
    name = [printable(roofline.roofs.machine.name)] if roofline.roofs.machine.ceilings else []
    return [*name, ", ".join(facts).capitalize()]


def _draw_roofs(axes: Axes, scene: Scene, legend: Legend) -> None:
    for line in scene.lines:
        axes.plot(*zip(line.start, line.end, strict=True), **_line_style(line, scene))
        # Variants lie where the dots are, whose labels matter more.
        crowded = line.role == "variant" and scene.dots
        if crowded or line.role in ("faster pattern", "kernel pattern", "threads", "reported"):
            legend[line.caption] = Line2D([], [], **_line_style(line, scene))
    left, ridge, right = scene.outline
    outermost = [line for line in scene.lines if line.roof.level and line.role == "roof"][-1]
    for ends, colour in (((left, ridge), _colour(outermost)), ((ridge, right), INK)):
        axes.plot(*zip(*ends, strict=True), color=colour, linewidth=2.2, solid_capstyle="round")
    axes.plot([ridge[0]] * 2, [scene.y_limits[0], ridge[1]], color="0.75", linewidth=0.6, zorder=1)


def _draw_dots(
    axes: Axes, roofline: RooflineAnalysis, scene: Scene, named: Named, legend: Legend
) -> None:
    """The colour is that of a kernel's level, and the shape tells its dtype and engine."""
    groups: dict[tuple[str, str | None, str | None, str | None, bool], list[Point]] = {}
    for row, point in scene.dots.items():
        kernel = roofline.kernels[row]
        faded = len(scene.dots) > _CROWD and row not in named
        key = (dot_state(kernel), kernel.level, kernel.dtype, kernel.engine, faded)
        groups.setdefault(key, []).append(point)
    kinds = dict.fromkeys(key[2:4] for key in groups if key[0] != _UNJUDGED)
    markers = dict(zip(kinds, cycle(_MARKERS), strict=False))
    for (state, level, dtype, engine, faded), members in groups.items():
        style = _dot_style(state, _LEVEL_COLOURS[str(level)], markers.get((dtype, engine), "o"))
        style |= _FADED if faded else {}
        many = len(members) > _RASTER
        axes.plot(*np.transpose(members), rasterized=many, in_layout=False, **style)
        if state != "timed":
            legend[state] = Line2D([], [], **_dot_style(state, INK, "o"))
    for kind, marker in markers.items() if len(markers) > 1 else []:
        name = shorten(printable(" ".join(filter(None, kind))), 20)
        legend[f"{name} kernel".strip()] = Line2D([], [], **_dot_style("timed", INK, marker))


def _draw_levels(axes: Axes, scene: Scene, named: Named, legend: Legend) -> Iterator[Point]:
    """The hierarchical roofline: a small dot for each level that does not bind, on one line."""
    for row in filter(scene.level_dots.get, named):
        points = scene.level_dots[row]
        xs = [named[row][0], *(x for x, _ in points.values())]
        axes.plot([min(xs), max(xs)], [named[row][1]] * 2, color="0.7", linewidth=0.6, zorder=6)
        # Streamed data gives every level one intensity, so the nearer ones are drawn as rings.
        for level, point in points.items():
            size = _RING_SIZES[level]
            axes.plot(*point, color=_LEVEL_COLOURS[level], markersize=size, **_RING)
            yield point
        legend[_OTHER_LEVELS] = Line2D([], [], color=INK, markersize=8, **_RING)


def _draw_arrows(axes: Axes, scene: Scene, named: Named, legend: Legend) -> Iterator[Point]:
    for row in filter(scene.arrows.get, named):
        start, end = scene.arrows[row]
        axes.plot(*start, **_EARLIER)
        axes.add_patch(FancyArrowPatch(start, end, color=_FAINT, linewidth=0.9, zorder=6, **_ARROW))
        legend["earlier run"] = Line2D([], [], **_EARLIER)
        yield from (between(start, end, step / 8) for step in range(8))


def dot_state(kernel: Placement) -> str:
    if kernel.above_roof:
        return "above its roof"
    if kernel.attainable is None:
        return _UNJUDGED
    if kernel.level_unknown:
        return _LEVEL_UNKNOWN
    if kernel.bytes == 0:
        return "moves no bytes"
    return "timed" if kernel.achieved else "attainable (not timed)"


def _dot_style(state: str, colour: str, marker: str) -> dict[str, Any]:
    states: dict[str, dict[str, Any]] = {
        "timed": {"markeredgewidth": 0},
        "attainable (not timed)": {"markerfacecolor": "white", "markeredgewidth": 1.3},
        "above its roof": {"marker": "^", "color": _ALARM},
        _UNJUDGED: {"marker": "x", "color": _FAINT},
        _LEVEL_UNKNOWN: {"fillstyle": "left"},
        "moves no bytes": {"marker": ">"},
    }
    style = {"linestyle": "", "marker": marker, "markersize": 6, "color": colour, "zorder": 7}
    return style | states[state]


def _label_roofs(labeller: Labeller, scene: Scene, legend: Legend) -> Legend:
    """Returns the legend entries of those that found no room."""
    unlabelled = {}
    for line in scene.lines:
        if line.caption not in legend:
            ends = (line.start, line.end) if line.roof.level else (line.end, line.start)
            if not labeller.label_line(line.caption, *ends, fontsize=FONT, color=_colour(line)):
                unlabelled[line.caption] = Line2D([], [], **_line_style(line, scene))
    return unlabelled


def _label_kernels(labeller: Labeller, roofline: RooflineAnalysis, named: Named) -> None:
    shown = short_names([roofline.kernels[row].name for row in named], _NAME_LENGTH)
    names = dict(zip(named, shown, strict=True))
    uses = Counter(names.values())
    for row, name in names.items():
        text = f"{name} #{row + 1}" if uses[name] > 1 or not name.strip() else name
        colour = _ALARM if roofline.kernels[row].above_roof else INK
        labeller.label_point(text, named[row], fontsize=FONT - 0.5, color=colour)


def _colour(line: Line) -> str:
    if line.is_faint:
        return _FAINT
    return _LEVEL_COLOURS.get(str(line.roof.level), INK)


def _line_style(line: Line, scene: Scene) -> dict[str, Any]:
    """Peaks and kernels' patterns differ in their dashes. The main peak, the first, has none."""
    style = {"color": _colour(line), "linewidth": 0.9}
    if line.roof.level and line.role != "kernel pattern":
        return style | {"linestyle": _SLOPE_STYLES.get(line.role, "-")}
    position = scene.lines.index(line)
    return style | {"dashes": _DASHES[(position - 1) % len(_DASHES)]} if position else style
