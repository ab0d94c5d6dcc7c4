"""A device's throughput against a user's rate, as the batch grows: one colour for each machine."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from peakline.analysis.llm.result import ModelAnalysis
from peakline.analysis.llm.serving import Serving
from peakline.model.text import printable, shorten
from peakline.report.figures import COLOURS, frame
from peakline.report.llm.words import NO_FIT, lengths, short_layout

_MOST_USERS = 4096  # of a replica
_POINTS = 60


def plot_serving(analysis: ModelAnalysis, axes: Axes) -> None:
    servings = [each.serving for each in analysis.sized if each.serving] or analysis.servings
    for serving, colour in zip(servings, cycle(COLOURS)):
        if serving.largest_batch == 0:
            axes.plot([], [], " ", label=f"{_name(serving.devices.machine.id)} {NO_FIT}")
        else:
            _draw(axes, serving, analysis.batches, colour)
    if all(each.largest_batch == 0 for each in servings):
        axes.set(xlim=(1, 100), ylim=(1, 100))
    axes.plot([], [], ":", color="0.4", label="ceiling")
    if axes.patches:
        axes.plot([], [], color="0.4", label="expected, in its range")
    if rate := analysis.choices.min_rate:
        axes.axvline(rate, color="0.4", linewidth=0.8, linestyle="--", label="least rate")
    if (reached := analysis.choices.tokens_per_second) and len(analysis.servings) == 1:
        throughput = reached / analysis.servings[0].layout.devices
        rates = [reached / batch for batch in analysis.batches]
        axes.plot(rates, [throughput] * len(rates), "kx", label="reached")
    axes.set(xscale="log", yscale="log")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_formatter(NullFormatter())
    for text in axes.legend(fontsize=9, loc="best").get_texts():
        text.set_parse_math(False)
    model = analysis.model
    title = (
        f"{_name(model.architecture.name)}, with {lengths(analysis.choices)}"
        f"\n{' and '.join(model.weight_bytes)} weights, {model.kv.name} KV cache"
    )
    frame(axes, title, "Tokens a second for each user", "Generated tokens a second for each device")


def _draw(axes: Axes, serving: Serving, asked: list[int], colour: str) -> None:
    """From one user on each replica to the largest batch."""
    layout, devices = serving.layout, serving.layout.devices
    last = min(serving.largest_batch or np.inf, max(_MOST_USERS * layout.replicas, *asked))
    spread = np.geomspace(layout.replicas, last, _POINTS).round().astype(int).tolist()
    batches = sorted({*spread, *(batch for batch in asked if batch <= last)})
    rates = np.array([1 / serving.least_token_time(batch).seconds for batch in batches])
    label = f"{_name(serving.devices.kind)} ({short_layout(layout)})"
    axes.plot(rates, rates * batches / devices, ":", color=colour, label=label)
    if not (found := {batch: each for batch in batches if (each := serving.expected(batch))}):
        return
    figures = [(e.seconds_per_token, e.high, e.low, e.tokens_per_second) for e in found.values()]
    times, highs, lows, totals = np.array(figures).T
    marks = [index for index, batch in enumerate(found) if batch in asked or len(found) == 1]
    axes.plot(1 / times, totals / devices, "o-", color=colour, markersize=4, markevery=marks)
    # A slower run has a lower rate and a lower throughput alike.
    edge, around = np.r_[highs, lows[::-1]], np.r_[totals * times, (totals * times)[::-1]]
    axes.fill(1 / edge, around / edge / devices, color=colour, alpha=0.15, linewidth=0)
    for index, batch in enumerate(found):
        if batch in asked:
            point = 1 / times[index], totals[index] / devices
            style = {"xytext": (5, 3), "textcoords": "offset points", "fontsize": 8}
            axes.annotate(f"{batch:,}", point, color=colour, **style)  # type: ignore[arg-type]


def _name(text: str) -> str:
    return shorten(printable(text), 40).lstrip("_")  # a legend skips what begins with one
