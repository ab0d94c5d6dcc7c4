"""A roofline in words and tables, for the terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

from peakline.analysis.place.placement import Placement
from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.findings import Finding
from peakline.model.options import option
from peakline.model.text import counted, shorten
from peakline.report.program.screen import SCREEN_NOTES, program_report
from peakline.report.roofline.advice import advice_text
from peakline.report.roofline.columns import (
    INSTRUCTION_COLUMNS,
    Cells,
    kernel_columns,
    level_columns,
)
from peakline.report.roofline.kernel_names import short_names
from peakline.report.roofline.summary import intensity_unit, roof_facts, title_of, totals
from peakline.report.terminal import as_text, column, grid, headed, number_ranges, plain

ROWS = 20
_SHORTEST_NAME = 18
_LONGEST_ADVICE = 500
_MINOR = 0.05  # of the time: for a counted function, of all such functions'
_HOLDS_OTHERS = "Its time includes regions inside it, which the totals count once."

Row = tuple[int, Placement]  # numbered from 1


def roof_summary(roofline: RooflineAnalysis) -> RenderableType:
    columns = (Column(no_wrap=True), Column(no_wrap=True, style="bold"), Column(overflow="fold"))
    facts = list(roof_facts(roofline))
    if roofline.of_a_program:  # its functions are bound by several levels, and by no one ridge
        facts = [fact for fact in facts if fact[0] not in ("ridge", "GEMM")]
    return Group(plain(title_of(roofline), "bold"), grid(facts, *columns))


def kernel_report(roofline: RooflineAnalysis, width: int, top: int = ROWS) -> RenderableType:
    """The kernels that matter, what would help each, and the totals over all of them."""
    rows = [(row + 1, roofline.kernels[row]) for row in roofline.notable(top)]
    parts: list[RenderableType] = []
    named: set[int] = set()
    for columns, chosen, caption in _tables(roofline, rows):
        if chosen:
            parts += [Text(), _table(columns, chosen, width, again=chosen[0][0] in named)]
            named.update(row for row, _ in chosen)
            parts += [Text(caption, style="dim")] if caption else []
    if left_out := len(roofline.kernels) - len(rows):
        more = f"and {counted(left_out, 'more kernel')}: --top N, --json and --html list them"
        parts.append(Text(more, style="dim"))
    if rows:
        parts += [Text(), _advice_table(rows)]
    if sentences := list(totals(roofline)):
        parts += [Text(), *map(plain, sentences)]
    if roofline.examples:
        parts.append(Text(f"Give your own kernels with {option('kernel')} or {option('kernels')}."))
    return Group(*parts, *_notes(roofline.findings))


def count_tables(roofline: RooflineAnalysis, width: int, top: int = ROWS) -> RenderableType:
    """What follows a program's screen: its functions' counts and traffic, and the other notes."""
    counted_ones = (kernel for kernel in roofline.kernels if kernel.is_native)
    rows = list(enumerate(sorted(counted_ones, key=lambda k: -(k.seconds or 0))[:top], 1))
    parts: list[RenderableType] = [Text(), roof_summary(roofline)]
    for columns, chosen, caption in _count_tables(rows):
        parts += [Text(), _table(columns, chosen, width, again=True)] if chosen else []
        parts += [Text(caption, style="dim")] if chosen and caption else []
    notes = _notes(each for each in roofline.findings if each.rule not in SCREEN_NOTES)
    return Group(*parts, *notes, *(plain(f"{n}: {k.note}.", "dim") for n, k in rows if k.note))


def roofline_text(roofline: RooflineAnalysis) -> str:
    if roofline.has_loops:
        return as_text(program_report(roofline, 80), roofline.findings)
    return as_text(Group(roof_summary(roofline), kernel_report(roofline, 80)), roofline.findings)


def _notes(findings: Iterable[Finding]) -> list[Text]:
    return [plain(f"Note: {each.text}", "dim") for each in findings if each.severity == "note"]


def _tables(roofline: RooflineAnalysis, rows: list[Row]) -> Iterator[tuple[Cells, list[Row], str]]:
    """The columns, rows and caption of each."""
    columns, unit = kernel_columns(roofline), intensity_unit(roofline)

    def pick(*names: str) -> Cells:
        return {name: columns[name] for name in names}

    timed = [row for row in rows if row[1].seconds]
    untimed = [row for row in rows if not row[1].seconds]
    untimed.sort(key=lambda row: row[1].seconds_at_roof or 0.0, reverse=True)
    sized = [row for row in untimed if row[1].seconds_at_roof]
    yield pick(unit, "bound", "achieved", "of roof", "time", "to save"), timed, ""
    if roofline.what_if:
        prediction = pick("predicted rate", "predicted time", "bound after", "speed-up")
        yield prediction, timed + sized, ""
        attainable = pick(unit, "roof before", "roof after", "bound after", "speed-up")
        yield attainable, untimed[len(sized) :], ""
    else:
        at_roof = ["time at roof"] if sized else []
        yield pick(unit, "bound", "attainable", "of peak", *at_roof), untimed, ""
    if roofline.previous and roofline.previous.matched:
        yield pick("time before", "time", "faster by"), timed, ""
    yield from _count_tables(rows)


def _count_tables(rows: list[Row]) -> Iterator[tuple[Cells, list[Row], str]]:
    yield INSTRUCTION_COLUMNS, [row for row in rows if row[1].is_native], ""
    layered = [row for row in rows if len(row[1].levels or ()) > 1]
    traffic = "Modelled traffic" if any(k.is_native for _, k in layered) else "Traffic"
    caption = f"{traffic} without write-allocate, and its share of each level's roof."
    yield level_columns(kernel for _, kernel in layered), layered, caption


def _table(columns: Cells, rows: Sequence[Row], width: int, *, again: bool) -> RenderableType:
    """Names that its column cannot hold follow the first table that has them."""
    cells = [[str(row), *(cell(kernel) for cell in columns.values())] for row, kernel in rows]
    widths = [max(map(len, each)) for each in zip(["#", *columns], *cells, strict=True)]
    room = max(width - sum(widths) - 2 * len(widths), _SHORTEST_NAME)
    whole = [kernel.name for _, kernel in rows]
    names, longer = short_names(whole, room), short_names(whole, max(room, width - widths[0] - 2))
    number, *figures = (column(heading, "right") for heading in ("#", *columns))
    lines = ([row, name, *rest] for name, (row, *rest) in zip(names, cells, strict=True))
    table = headed(lines, number, column("kernel"), *figures)
    for line, (_, kernel) in zip(table.rows, rows, strict=True):
        line.style = "red" if kernel.above_roof else None
    cut = [(row, b) for (row, *_), a, b in zip(cells, names, longer, strict=True) if a != b]
    key = grid(cut, Column(justify="right", width=widths[0]), Column(overflow="fold", style="dim"))
    return Group(table, key) if cut and not again else table


def _advice_table(rows: Sequence[Row]) -> RenderableType:
    """Each text once, after the rows that it is for."""
    sentences = {row: list(map(advice_text, k.reasons)) for row, k in _worth_advice(rows)}
    uses = Counter(each for own in sentences.values() for each in own[1:])
    texts: dict[str, list[int]] = {}
    shared: dict[str, list[int]] = {}
    for row, (first, *others) in sentences.items():
        texts.setdefault(" ".join([first, *(s for s in others if uses[s] == 1)]), []).append(row)
        for sentence in (each for each in others if uses[each] > 1):
            shared.setdefault(sentence, []).append(row)
    for row, kernel in rows:
        if kernel.note and not _has_only_a_note(kernel):
            shared.setdefault(f"Note: {kernel.note}", []).append(row)
        if kernel.self_seconds is not None:
            shared.setdefault(_HOLDS_OTHERS, []).append(row)
    last = {row for row, kernel in rows if _has_only_a_note(kernel)}
    lines = sorted([*texts.items(), *shared.items()], key=lambda line: line[1][0] in last)
    cells = ((number_ranges(each), shorten(text, _LONGEST_ADVICE)) for text, each in lines)
    return grid(cells, Column(max_width=16, style="bold"), Column(overflow="fold"))


def _has_only_a_note(kernel: Placement) -> bool:
    return kernel.reasons[0].rule == "only-timed"


def _worth_advice(rows: Sequence[Row]) -> list[Row]:
    """Of a program's rows, the minor ones have theirs in the JSON and on the page only."""
    times = {row: k.seconds or 0.0 for row, k in rows if k.is_native}
    least = min(_MINOR * sum(times.values()), max(times.values(), default=0.0))
    whole = sum(k.seconds or 0.0 for _, k in rows) if times else 0.0
    minor = {row for row, k in rows if row in times and times[row] < least and not k.above_roof}
    minor |= {row for row, k in rows if _has_only_a_note(k) and k.own_seconds < _MINOR * whole}
    return [(row, kernel) for row, kernel in rows if row not in minor]
