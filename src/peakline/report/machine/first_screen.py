"""What `measure` prints for a CPU: the answer and its warnings, on one screen."""

from collections.abc import Iterator, Sequence
from math import ceil

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.text import Text

from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.derive.memory import judge_triad
from peakline.model.ceiling import MEMORY_LEVELS, Ceiling
from peakline.model.findings import warnings_among
from peakline.model.formatting import format_number
from peakline.model.grouping import grouped
from peakline.model.machine import Machine
from peakline.model.patterns import PATTERNS
from peakline.model.text import counted, printable
from peakline.report.columns import Cell, FigureTable, figure_column
from peakline.report.machine.facts import (
    Fact,
    bandwidth_curve,
    dram_triad,
    memory_limit,
    sustained_load,
)
from peakline.report.machine.ledger import headline
from peakline.report.machine.table import NOT_MEASURED, ceiling_table, cores_of, figure
from peakline.report.roofline.summary import intensity_unit
from peakline.report.terminal import hanging, spaced
from peakline.report.warnings import merged_warnings, shortened_warnings

SCREEN_LINES, SCREEN_COLUMNS = 40, 80
_USUAL_PEAKS = 8  # a user who asked for more has asked for a longer screen
_BLANK = Cell("")
# Without these a reader would wonder at the figures.
_SHOWN_NOTES: dict[str | None, str] = {
    "core-placement": "host",
    "interrupted": "stopped",
    "as-reported": "others",
}


def first_screen(
    machine: Machine, roofline: RooflineAnalysis | None, console: Console, command: str
) -> tuple[RenderableType, list[str]]:
    """The report and its warnings. `command` shows the rest.

    Where room is short like warnings merge, then they shorten and blank lines go, and last they
    run on as one. A narrow terminal gets what one of 80 columns would.
    """
    options = console.options.update_width(max(console.width, SCREEN_COLUMNS))

    def height(*parts: RenderableType) -> int:
        return len(console.render_lines(Group(*parts), options))

    def lines_left(parts: list[RenderableType], warnings: list[str]) -> int:
        wrapped = (ceil(cell_len(f"warning: {text}") / options.max_width) for text in warnings)
        return SCREEN_LINES - height(*parts, pointer) - sum(wrapped)

    blocks, pointer = list(_blocks(machine, roofline)), _pointer(machine, command)
    findings = warnings_among(machine.findings)
    whole, merged = [each.text for each in findings], merged_warnings(findings)
    airy, short = spaced(blocks), shortened_warnings(findings)
    if _asked_for_more(machine):
        return Group(*airy, pointer), merged
    for parts, warnings in ((airy, whole), (airy, merged), (airy, short), (blocks, short)):
        if lines_left(parts, warnings) >= 0:
            return Group(*parts, pointer), warnings
    return Group(*blocks, pointer), [" · ".join(short)] if short else []


def _asked_for_more(machine: Machine) -> bool:
    peaks = {(c.dtype, c.engine, c.variant) for c in machine.ceilings if c.kind == "compute"}
    return bool(machine.curve) or len(peaks) > _USUAL_PEAKS


def _blocks(machine: Machine, roofline: RooflineAnalysis | None) -> Iterator[RenderableType]:
    yield headline(machine, brief=True)
    yield from ceiling_table([c for c in machine.ceilings if c.kind == "compute"], per_cycle=False)
    if bandwidths := [ceiling for ceiling in machine.ceilings if ceiling.level]:
        yield _bandwidth_table(bandwidths)
    asked = [*_memory(machine), *sustained_load(machine, steps=1), *bandwidth_curve(machine)]
    said = [
        (label, each.text) for each in machine.findings if (label := _SHOWN_NOTES.get(each.rule))
    ]
    yield hanging(*asked, *said, ("ridge", _ridge(roofline)))


def _bandwidth_table(ceilings: Sequence[Ceiling]) -> RenderableType:
    """Levels by patterns, for all cores and then for one."""
    patterns = [name for name in PATTERNS if any(c.pattern == name for c in ceilings)]
    levels = [
        name for name in MEMORY_LEVELS if name == "dram" or any(c.level == name for c in ceilings)
    ]
    teams = grouped(sorted(ceilings, key=lambda each: -(each.threads or 0)), cores_of)
    rows: list[tuple[str, list[Cell]]] = []
    headers = []
    for team, members in teams.items():
        headers.append(len(rows))
        rows.append((f"GB/s, {team}", [Cell(name) for name in patterns]))
        rows += [row for level in levels for row in _level_rows(members, level, patterns)]
    labels, cells = zip(*rows, strict=True)
    columns = [figure_column(header.text, below) for header, *below in zip(*cells, strict=True)]
    return FigureTable(labels, columns, header_rows=headers)


def _level_rows(
    team: Sequence[Ceiling], level: str, patterns: Sequence[str]
) -> Iterator[tuple[str, list[Cell]]]:
    """The level's own row, the stores that won in DRAM, and a row for each variant."""
    ceilings = {(c.variant, c.pattern): c for c in team if c.level == level}
    main = [ceilings.get((None, pattern)) for pattern in patterns]
    yield level.upper(), [figure(each, "measured") if each else NOT_MEASURED for each in main]
    if level == "dram":
        yield "  best stores", [_stores(each) for each in main]
    for variant in sorted({variant for variant, _ in ceilings if variant}):
        beside = [ceilings.get((variant, pattern)) for pattern in patterns]
        cells = [figure(each, "measured") if each else _BLANK for each in beside]
        yield f"  {variant.replace('-', ' ')}", cells


def _stores(ceiling: Ceiling | None) -> Cell:
    if not (ceiling and ceiling.measured and PATTERNS[ceiling.pattern or "read"].stores):
        return _BLANK
    return Cell(str(ceiling.measured.shape.get("stores") or ""))


def _memory(machine: Machine) -> Iterator[Fact]:
    """The verdict on `--memory`, or else what the part allows."""
    if (triad := dram_triad(machine)) and triad.measured and triad.derived:
        yield "memory", f"triad reaches {judge_triad(triad.measured.value, triad.derived.value)}"
    elif machine.provenance and (memory := machine.provenance.options.get("memory")):
        yield "memory", f"{memory} is not judged: the DRAM triad was not measured"
    else:
        yield from memory_limit(machine)


def _ridge(roofline: RooflineAnalysis | None) -> str:
    if not roofline:
        return "unknown: it needs a peak and a bandwidth that were measured on all cores"
    memory, peak = (
        roof.label if roof.basis == "measured" else f"{roof.basis} {roof.label}"
        for roof in (roofline.roofs.memory, roofline.roofs.peak)
    )
    ridge = f"{format_number(roofline.ridge)} {intensity_unit(roofline)}"
    return f"{ridge}: a kernel below it is memory-bound ({memory}, {peak})"


def _pointer(machine: Machine, command: str) -> Text:
    notes = sum(finding.severity == "note" for finding in machine.findings)
    rest = f"Details and {counted(notes, 'note')}" if notes else "Details"
    # A command that is broken over lines cannot be pasted.
    return Text(printable(f"{rest}: {command}"), style="dim", no_wrap=True, overflow="ignore")
