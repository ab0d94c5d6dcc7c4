"""How many devices of each kind are needed."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from peakline.analysis.llm.result import ModelAnalysis
from peakline.analysis.llm.sizing import Sized
from peakline.model.formatting import UNAVAILABLE
from peakline.report.llm import words
from peakline.report.llm.words import figures, rate, rough
from peakline.report.terminal import column, headed, plain


def sizing_blocks(analysis: ModelAnalysis) -> Iterator[RenderableType]:
    users, choices = max(analysis.batches), analysis.choices
    each = "one user" if users == 1 else f"{users:,} users"
    aim = f"{each} at {rate(choices.min_rate)} tokens/s"
    counts = [f"{s.count:,} × {s.machine}" for s in analysis.sizing if s.count]
    answer = [plain(f"You need {', or '.join(counts)}, for {aim}.", "bold")] * bool(counts)
    others = [_unsized(sized, aim) for sized in analysis.sized if not sized.sizing.count]
    yield Group(*answer, *(plain(text, "" if counts else "bold") for text in others))
    if counts:
        yield _table(analysis)


def _unsized(sized: Sized, aim: str) -> str:
    name, least = sized.sizing.machine, sized.sizing.count_at_ceiling
    if not sized.serving:
        return f"The model fits no number of {name}."
    if sized.fastest:
        fastest = rough(sized.fastest)
        return f"No number of {name} is expected to serve {aim}: a lone user gets about {fastest}."
    if least:
        return (
            f"Even at the ceiling, {aim} would take {least:,} × {name}. A real server needs more, "
            "but no measurement says how many."
        )
    return f"No number of {name} can serve {aim}: that is above the ceiling."


def _table(analysis: ModelAnalysis) -> RenderableType:
    priced = any(each.price for each in analysis.devices)
    rows = [
        [
            each.machine,
            f"{each.count:,}",
            words.short_layout(each.layout),
            *words.expected_cells(each.expected, priced),
            f"{each.safe_count:,}" if each.safe_count else UNAVAILABLE,
        ]
        for each in analysis.sizing
        if each.layout
    ]
    columns = [column(), figures("devices"), column("layout"), figures("tokens/s", "per user")]
    columns += [figures("in all"), *[figures("cost per", "million")] * priced]
    columns.append(figures("safe", "count"))
    legend = (
        '"3 × TP 2" is 3 replicas, each tensor-parallel over 2 devices. The safe count reaches the '
        "rate at the slow end of the range too."
    )
    return Group(
        plain(f"Expected with {words.lengths(analysis.choices)}", "bold"),
        headed(rows, *columns),
        plain(legend, "dim"),
    )
