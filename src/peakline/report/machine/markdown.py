"""A machine or a comparison as a report in Markdown, with what it takes to repeat the runs."""

from collections.abc import Iterable, Iterator, Sequence

from peakline.analysis.compare import Comparison
from peakline.model.caveats import error_bar
from peakline.model.ceiling import Ceiling, label_of
from peakline.model.findings import warnings_among
from peakline.model.formatting import UNAVAILABLE
from peakline.model.machine import Machine, Provenance
from peakline.report.catalog.peak import cited, numbered_sources
from peakline.report.columns import Cell
from peakline.report.machine.comparison import (
    comparison_notes,
    conditions,
    machine_notes,
    table_lines,
)
from peakline.report.machine.facts import (
    Fact,
    dates_of,
    fastest_kernels,
    hardware_facts,
    memory_limit,
    observations,
    working_set_span,
)
from peakline.report.machine.notes import explanations, notes
from peakline.report.machine.ratings import rating_facts
from peakline.report.machine.table import (
    ABSENT,
    beside_measured,
    cores_of,
    figure,
    legend_of,
    needs_tera,
    scaled_unit,
)
from peakline.report.markdown import document, escaped, heading, section, table
from peakline.report.warnings import merged_warnings

_FIGURES = ("measured", "per cycle", "published", "derived", "reported", "reached", "working set")
_BAR = "± is how far another run at the same clock may differ"


def machine_markdown(machine: Machine, *, explain: bool = False) -> str:
    facts = [(label, text) for label, text in _run_facts([machine]).items() if text]
    warnings = [("warning", each.text) for each in warnings_among(machine.findings)]
    return document(
        heading(1, machine.name),
        *section("Machine", facts),
        *_ceilings(machine.ceilings),
        *section("Balance", rating_facts(machine, explain=explain)),
        *section("Observations", [*memory_limit(machine), *observations(machine)]),
        *section("Explanations", explanations(machine, explain)),
        *section("Fastest kernels", fastest_kernels(machine) if explain else []),
        *section("Findings", [*warnings, *notes(machine, explain)]),
        *section("Sources", _sources(machine) if explain else []),
    )


def comparison_markdown(comparison: Comparison) -> str:
    headings = comparison.headings
    facts = [
        {"Name": runs[0].name, "Runs": str(len(runs)), **_run_facts(runs)}
        for runs in comparison.runs
    ]
    labels = [label for label in facts[0] if any(each[label] for each in facts)]
    if not comparison.merged:
        labels.remove("Runs")
    readings = (each for row in comparison.rows for each in row.readings if each)
    bar = [f"{_BAR}."] * any(error_bar(each.ceiling, each.basis) for each in readings)
    rows = ([label, *(each[label] or UNAVAILABLE for each in facts)] for label in labels)
    return document(
        heading(1, " vs ".join(dict.fromkeys(machine.name for machine in comparison.machines))),
        table(["", *headings], rows),
        heading(2, "Ceilings"),
        _compared_values(comparison),
        escaped(" ".join([*comparison_notes(comparison, headings), *bar])),
        *_compared_working_sets(comparison),
        *section("Findings", _compared_findings(comparison)),
    )


def _run_facts(runs: Sequence[Machine]) -> dict[str, str]:
    """Where runs differ, each one's text stands."""
    made = [run.provenance for run in runs if run.provenance]
    tools = (f"{each.tool} {each.version or ''}".strip() for each in made)
    packages = (f"{name} {version}" for each in made for name, version in each.software.items())
    return {
        "Date": dates_of(runs),
        "Host": _distinct(each.host for each in made),
        "Hardware": " · ".join(hardware_facts(runs[0])),
        "Software": _distinct([*tools, *packages]),
        "Options": _distinct(option for each in made for option in _options(each)),
    }


def _options(provenance: Provenance) -> Iterator[str]:
    return (f"{name} {value}" for name, value in provenance.options.items() if value is not None)


def _distinct(texts: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, texts)))


def _ceilings(ceilings: Sequence[Ceiling]) -> list[str]:
    if not ceilings:
        return []
    tera = needs_tera(ceilings)
    rows = [_ceiling_row(ceiling, tera) for ceiling in ceilings]
    names = [name for name in rows[0] if any(row[name].text not in UNAVAILABLE for row in rows)]
    cells = [row[name] for row in rows for name in names]
    legend = [_BAR] * any(cell.aside for cell in cells) + legend_of(cells)
    return [
        heading(2, "Ceilings"),
        table(names, ([str(row[name]) for name in names] for row in rows), right=_FIGURES),
        escaped("; ".join(legend)),
    ]


def _ceiling_row(ceiling: Ceiling, tera: bool) -> dict[str, Cell]:
    stores = ceiling.measured and ceiling.pattern != "read" and ceiling.measured.shape.get("stores")
    return {
        "ceiling": Cell(label_of(ceiling)),
        "on": Cell(cores_of(ceiling)) if ceiling.threads else ABSENT,
        "unit": Cell(scaled_unit(ceiling, tera)),
        "measured": figure(ceiling, "measured", tera),
        **beside_measured(ceiling, tera),
        "working set": Cell(working_set_span([ceiling])),
        "stores": Cell(str(stores or "")),
    }


def _sources(machine: Machine) -> Iterator[Fact]:
    for source, number in numbered_sources(machine.ceilings).items():
        yield str(number), f"{cited(source)} {source.url or ''}".rstrip()


def _compared_values(comparison: Comparison) -> str:
    first, *others = comparison.headings
    figures = [first, *(header for name in others for header in (name, "ratio"))]
    rows = []
    for line in table_lines(comparison):
        cells = [line.label, line.unit]
        for place, ratio in enumerate(line.ratios):
            cells.append(str(line.cells[place]))
            cells += [ratio or UNAVAILABLE] if place else []
        rows.append(cells)
    return table(["ceiling", "unit", *figures], rows, right=figures)


def _compared_working_sets(comparison: Comparison) -> list[str]:
    sizes = {
        row.label: [working_set_span(each.ceiling for each in runs) for runs in row.by_run]
        for row in comparison.rows
    }
    rows = [
        [label, *(size or UNAVAILABLE for size in each)]
        for label, each in sizes.items()
        if any(each)
    ]
    headings = comparison.headings
    return [heading(2, "Working sets"), table(["ceiling", *headings], rows, headings)] * bool(rows)


def _compared_findings(comparison: Comparison) -> Iterator[Fact]:
    for place, (name, runs) in enumerate(zip(comparison.headings, comparison.runs, strict=True)):
        findings = (finding for run in runs for finding in run.findings)
        yield from ((name, f"warning: {text}") for text in merged_warnings(findings))
        if needs := conditions(comparison.rows, place):
            yield name, "; ".join(f"{label} only with {need}" for label, need in needs.items())
    yield from machine_notes(comparison.machines, comparison.headings)
