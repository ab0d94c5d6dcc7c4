"""How sizes, rates, layouts and their columns are written."""

from rich.table import Column
from rich.text import Text

from peakline.analysis.llm.choices import Choices
from peakline.analysis.llm.expectation import Expected
from peakline.analysis.llm.layout import Layout
from peakline.model.formatting import UNAVAILABLE, format_number, format_quantity
from peakline.report.terminal import plain

NO_FIT = "does not fit"


def figures(*header: str) -> Column:
    """A column under a header of several lines."""
    return Column(Text("\n").join(map(plain, header)), justify="right", no_wrap=True)


def size(value: float | None) -> str:
    return format_quantity(value, "B")


def rate(value: float | None) -> str:
    return format_number(value, 3)


def rough(value: float) -> str:
    """An expectation has no more than two digits."""
    return format_number(float(f"{value:.2g}"))


def expected_cells(expected: Expected | None, priced: bool) -> list[str]:
    """A user's rate with its range, the throughput and, if priced, the cost of a million tokens."""
    if not expected:
        return [UNAVAILABLE] * (3 if priced else 2)
    likely, least, most = (1 / t for t in (expected.seconds_per_token, expected.high, expected.low))
    cells = [f"{rough(likely)} ({rough(least)}–{rough(most)})", rough(expected.tokens_per_second)]
    cost = rough(expected.cost_per_million) if expected.cost_per_million else UNAVAILABLE
    return [*cells, cost] if priced else cells


def parameter_count(count: float) -> str:
    scale, word = (1e9, "billion") if count >= 1e9 else (1e6, "million")
    return f"{format_number(count / scale)} {word}"


def lengths(choices: Choices) -> str:
    if choices.prompt:
        return f"prompts of {choices.prompt:,} and replies of {choices.generate:,} tokens"
    return f"{choices.context:,} tokens of context"


def short_layout(layout: Layout) -> str:
    """Like "3 × TP 2"."""
    parts = [f"TP {layout.tensor}", *[f"PP {layout.pipeline}"] * (layout.pipeline > 1)]
    return f"{layout.replicas:,} × {', '.join(parts)}"


def layout_words(layout: Layout, count: int, noun: str = "device") -> str:
    """Like "as 3 replicas, each tensor-parallel over 2 devices, with 1 idle"."""
    group = f"tensor-parallel over {layout.tensor} {noun}s"
    if layout.pipeline > 1:
        stage = f"stages, each {group}" if layout.tensor > 1 else f"{noun}s"
        group = f"in a pipeline of {layout.pipeline} {stage}"
    elif layout.tensor == 1:
        group = f"on one {noun}"
    if layout.replicas > 1:
        group = f"as {layout.replicas:,} replicas, each {group}"
    idle = count - layout.devices
    return f"{group}, with {idle:,} idle" if idle else group
