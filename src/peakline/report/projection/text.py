"""A projection for the terminal, and in Markdown."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from peakline.analysis.predict import KernelForecast, Projection
from peakline.analysis.roofs.roof import Roof
from peakline.model.caveats import legend_for
from peakline.model.findings import Finding
from peakline.model.formatting import (
    UNAVAILABLE,
    format_number,
    format_quantity,
    format_ratio,
    format_time,
)
from peakline.model.text import counted
from peakline.report import markdown
from peakline.report.columns import Cell, FigureTable, figure_column
from peakline.report.roofline.kernel_names import short_names
from peakline.report.terminal import plain, spaced

_NAME_LENGTH = 28


def projection_report(
    projection: Projection, headings: Sequence[str], top: int, findings: Sequence[Finding]
) -> RenderableType:
    names = short_names(headings, _NAME_LENGTH)
    summary = _summary(projection)
    ranges = [plain(each) for each in _ranges(projection, names)]
    machines = FigureTable(["", *names], [figure_column(*each) for each in summary.items()])
    kernels = FigureTable(
        ["kernel", *_kernel_names(projection, top)],
        [
            figure_column(name, [_cell(kernel) for kernel in forecast.kernels[:top]])
            for name, forecast in zip(names, projection.forecasts, strict=True)
        ],
    )
    assumed = (f"{who}: {text}" for who, text in _assumptions(projection, names))
    notes = Group(*(plain(note, "dim") for note in (*_notes(projection, top, findings), *assumed)))
    opening = [
        plain(each, "bold" * (not row)) for row, each in enumerate(_opening(projection, names))
    ]
    return Group(
        *spaced([*[Group(*opening)] * bool(opening), Group(machines, *ranges), kernels, notes])
    )


def projection_markdown(
    projection: Projection, headings: Sequence[str], top: int, findings: Sequence[Finding]
) -> str:
    summary, names = _summary(projection), _kernel_names(projection, top)
    machines = zip(headings, *summary.values(), strict=True)
    columns = (map(_cell, forecast.kernels[:top]) for forecast in projection.forecasts)
    kernels = zip(names, *columns, strict=True)
    return markdown.document(
        markdown.heading(2, "Projection"),
        *map(markdown.escaped, _opening(projection, headings)),
        markdown.table(["", *summary], (map(str, row) for row in machines), summary),
        markdown.table(["kernel", *headings], (map(str, row) for row in kernels)),
        markdown.escaped(
            " ".join([*_ranges(projection, headings), *_notes(projection, top, findings)])
        ),
        *markdown.section("Assumptions", _assumptions(projection, headings)),
    )


def _opening(projection: Projection, names: Sequence[str]) -> Iterator[str]:
    """For a native program: its command, and the answer."""
    if projection.run:
        yield projection.run.title
        (home, source), *targets = zip(names, projection.forecasts, strict=True)
        answers = [
            f"{format_time(each.seconds)} on {name} ({_factor(each.speedup)} as fast)"
            for name, each in targets
            if each.seconds
        ]
        prediction = f"It should take about {', and '.join(answers)}."
        yield (
            f"It worked for {format_time(source.seconds)} on {home}. "
            + (prediction if answers else "Too little is known of its limits to predict a total.")
        )


def _summary(projection: Projection) -> dict[str, list[Cell]]:
    """By heading, a cell for each machine."""
    forecasts, (peaks, memories) = projection.forecasts, zip(*projection.roofs, strict=True)
    dtype = next((each.dtype for each in forecasts if each.dtype), "compute")
    return {
        "time": [Cell(format_time(each.seconds)) for each in forecasts],
        "speed-up": [Cell(_factor(each.speedup)) for each in forecasts],
        f"{dtype} peak": [_roof_cell(peak, dtype) for peak in peaks],
        "bandwidth": list(map(_roof_cell, memories)),
    }


def _ranges(projection: Projection, names: Sequence[str]) -> Iterator[str]:
    for name, forecast in zip(names, projection.forecasts, strict=True):
        if forecast.speedup_range and forecast.bandwidth_basis == "measured":
            low, high = map(_factor, forecast.speedup_range)
            yield f"The measured roofs vary, so the speed-up on {name} may be {low} to {high}."
    likely = [
        f"{' to '.join(format_number(end, 2) + '×' for end in each.speedup_range)} on {name}"
        for name, each in zip(names, projection.forecasts, strict=True)
        if each.speedup_range and each.bandwidth_basis != "measured"
    ]
    if likely:
        yield f"Expect {', '.join(likely)}: four in five published speed-ups fell in such a range."


def _roof_cell(roof: Roof | None, dtype: str | None = None) -> Cell:
    """It names a dtype other than the column's."""
    if roof is None:
        return Cell(UNAVAILABLE)
    aside = roof.basis if roof.dtype == dtype else f"{roof.basis} {roof.dtype}"
    return Cell(format_quantity(roof.value, roof.unit), roof.remarks, aside)


def _factor(speedup: float | None) -> str:
    """Three digits, which a prediction hardly has."""
    if speedup and not 0.1 <= speedup < 10:
        return f"{format_number(float(f'{speedup:.3g}'), 3)}×"
    return format_ratio(speedup)


def _kernel_names(projection: Projection, top: int) -> list[str]:
    return short_names([each.name for each in projection.forecasts[0].kernels[:top]], _NAME_LENGTH)


def _cell(kernel: KernelForecast) -> Cell:
    """One of no known size has only a speed-up."""
    time = format_time(kernel.seconds) if kernel.seconds else _factor(kernel.speedup)
    return Cell(
        time, aside=kernel.level.upper() if kernel.level else kernel.limit or kernel.bound or ""
    )


def _notes(projection: Projection, top: int, findings: Sequence[Finding]) -> Iterator[str]:
    count, timed = len(projection.forecasts[0].kernels), projection.timed
    if count > top:
        yield f"And {counted(count - top, 'more kernel')}: --top N and --json list them."
    rule = "reaches the same share of its roof on every machine" if timed else "runs at its roof"
    untimed = " Kernels without a time run at their roof." if 0 < timed < count else ""
    yield f"This assumes that each kernel {rule}, and that parallel work scales perfectly.{untimed}"
    marks = {word for column in _summary(projection).values() for c in column for word in c.caveats}
    if legend := legend_for(marks):
        yield f"Marks: {', '.join(legend)}."
    bases = {b for each in projection.forecasts for b in (each.peak_basis, each.bandwidth_basis)}
    if not bases & {"measured", "reported", "assumed"}:
        yield "None of these machines was measured, so this compares their specifications."
    for each in findings:
        if each.severity == "note":
            yield f"Note: {each.text.removesuffix('.')}."


def _assumptions(projection: Projection, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each once: a sentence for each set of machines, the largest first."""
    machines: dict[str, list[str]] = {}
    for name, forecast in zip(names, projection.forecasts, strict=True):
        for text in forecast.assumptions:
            machines.setdefault(text, []).append(name)
    texts: dict[str, list[str]] = {}
    for text, who in sorted(machines.items(), key=lambda each: -len(each[1])):
        texts.setdefault(
            "Each target" if who == names[1:] and who[1:] else ", ".join(who), []
        ).append(text)
    return ((who, f"{'; '.join(each)}.") for who, each in texts.items())
