"""The axes, legend and margins of a roofline's plot."""

import math

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from peakline.model.formatting import format_number, format_quantity
from peakline.model.text import shorten
from peakline.report.figures import figure_of, frame
from peakline.report.roofline.geometry import Point, ticks

FONT = 8
INK = "#222222"
_X_AXIS_INCHES = 0.44  # its tick labels and its name

Legend = dict[str, Line2D]


def log_frame(axes: Axes, x_limits: Point, y_limits: Point, unit: str, title: list[str]) -> None:
    axes.set(xscale="log", yscale="log", xlim=x_limits, ylim=y_limits)
    inches = axes.bbox.width / axes.figure.dpi
    intensities, rates = ticks(x_limits, int(1.6 * inches) + 1), ticks(y_limits, 9)
    axes.set_xticks(intensities, [format_number(tick, 3) for tick in intensities])
    axes.set_yticks(rates, [format_quantity(tick, "", 3) for tick in rates])
    axes.minorticks_off()
    axes.set_axisbelow(True)
    heading = "\n".join(shorten(line, int(13 * inches)) for line in title)
    intensity = f"Arithmetic intensity ({unit.replace('/s', '/B')})"
    frame(axes, heading, intensity, f"Performance ({unit})", y=1)


def draw_legend(axes: Axes, legend: Legend) -> int:
    """Below the axes, where it hides nothing. Returns its number of rows."""
    inches = axes.bbox.width / axes.figure.dpi
    columns = max(int(inches * 19 / (max(map(len, legend)) + 7)), 1)
    below = ScaledTranslation(0, -_X_AXIS_INCHES, axes.figure.dpi_scale_trans)
    key = axes.legend(
        legend.values(),
        ["-"] * len(legend),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + below,
        ncols=columns,
        fontsize=FONT - 1,
        frameon=False,
        columnspacing=1.2,
        handlelength=2.6,
    )
    for text, name in zip(key.get_texts(), legend, strict=True):
        text.set(text=name, parse_math=False, usetex=False)
    return math.ceil(len(legend) / columns)


def lay_out(axes: Axes, legend_rows: int, own_figure: bool) -> None:
    """Labels are placed on the final layout. Fixed margins are faster, and stay when saving."""
    figure = figure_of(axes)
    if own_figure:
        figure.set_layout_engine(None)
        width, height = figure.get_size_inches()
        bottom = min(_X_AXIS_INCHES + 0.12 + 0.155 * legend_rows, height / 2)
        figure.subplots_adjust(0.8 / width, bottom / height, 1 - 0.25 / width, 1 - 0.5 / height)
    elif engine := figure.get_layout_engine():
        engine.execute(figure)
