"""One screen for a program: where its time goes, what limits that, and what to do."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.formatting import format_number, format_ratio, format_share, format_time
from peakline.model.options import option
from peakline.model.text import counted
from peakline.report.program.spots import LIBRARY, Spot, imbalances, spots_of
from peakline.report.roofline.kernel_names import short_name
from peakline.report.roofline.summary import since
from peakline.report.terminal import column, grid, headed, number_ranges, plain

ROWS = 10
LEGEND = (
    "core, mem: how much of the row's time the core, and the memory, would take alone. "
    "gain: the most of the whole run that its action can save."
)
_LISTED, _MATTERS = 0.015, 0.05  # of the time
_ACTIONS, _SHORTEST_NAME = 5, 12
SCREEN_NOTES = ("still-running", "overlapping-times", "no-time-for-lines")


def program_report(roofline: RooflineAnalysis, width: int, top: int = ROWS) -> RenderableType:
    total, every = roofline.seconds or 1, spots_of(roofline)
    spots = [each for each in every if each.seconds >= _LISTED * ROWS / top * total][:top]
    parts: list[RenderableType] = [
        plain(program_title(roofline), "bold"),
        plain(_subtitle(roofline)),
        Text(),
    ]
    parts += [_table(spots, roofline, width)]
    if (rest := total - sum(each.seconds for each in spots)) >= _LISTED * total:
        parts.append(plain(f"{format_share(rest / total)} is in smaller places.", "dim"))
    if actions := list(_actions(spots, roofline)):
        parts += [
            Text(),
            grid(actions, Column(max_width=10, style="bold"), Column(overflow="fold")),
        ]
    return Group(*parts, Text(), *map(plain, _remarks(spots, roofline)))


def program_title(roofline: RooflineAnalysis) -> str:
    return roofline.run.title if roofline.run else "A saved run"


def _subtitle(roofline: RooflineAnalysis) -> str:
    roofs, flops = roofline.roofs, sum(each.flops or 0 for each in roofline.kernels)
    threads = max((each.threads or 1 for each in roofline.kernels if each.loops), default=1)
    if roofs.cores:
        on = f"{min(threads, roofs.cores)} of {counted(roofs.cores, 'core')}"
    else:
        on = counted(threads, "thread")
    rate = format_number(flops / (roofline.seconds or 1) / 1e9, 3)
    return f"{format_time(roofline.seconds)} on {on} of {roofs.machine.name}, at {rate} GFLOP/s"


def spot_cells(spot: Spot, total: float) -> dict[str, str]:
    """By heading."""
    loop = spot.loop
    shares = (loop.core_share, loop.memory_share) if loop else (None, None)
    return {
        "time": _percent(spot.seconds / total),
        "GFLOP/s": format_number(loop.flops / loop.seconds / 1e9, 3) if loop and loop.flops else "",
        "limit": spot.limit,
        "core": _percent(shares[0]),
        "mem": _percent(shares[1]),
        "gain": _percent(None if spot.saveable is None else spot.saveable / total),
    }


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def _table(spots: Sequence[Spot], roofline: RooflineAnalysis, width: int) -> RenderableType:
    rows = [spot_cells(spot, roofline.seconds or 1) for spot in spots]
    for row, spot in zip(rows, spots, strict=True) if roofline.previous else ():
        faster = spot.previous_seconds and format_ratio(spot.previous_seconds / spot.seconds)
        row["faster"] = faster or ("new" if spot.loop else "")
    headings = list(rows[0]) if rows else []
    taken = sum(1 + max(len(each), *(len(row[each]) for row in rows)) for each in headings)
    room = width - taken - len(str(len(rows))) - 1
    places = (place_of(spot, room) for spot in spots)
    lines = (
        [str(n), place, *row.values()]
        for n, (place, row) in enumerate(zip(places, rows, strict=True), 1)
    )
    figures = (column(each, "left" if each == "limit" else "right") for each in headings)
    return headed(lines, column("#", "right"), column("place"), *figures, gap=1)


def place_of(spot: Spot, room: int) -> str:
    function = spot.function.removesuffix(" const")
    function = (
        function.rpartition("(")[0] if function.endswith(")") and "<" not in function else function
    )
    name = short_name(function, max(room - len(spot.where) - 1, _SHORTEST_NAME))
    return f"{name} {spot.where}".rstrip()


def _actions(spots: Sequence[Spot], roofline: RooflineAnalysis) -> Iterator[tuple[str, str]]:
    """Each once, after the rows that it is for, with the most at stake first."""
    total = roofline.seconds or 1
    rows: dict[str, list[int]] = {}
    for row, spot in enumerate(spots, 1):
        if spot.advice:
            rows.setdefault(spot.advice, []).append(row)
    stakes = {text: sum(spots[row - 1].seconds for row in own) for text, own in rows.items()}
    found = [(stakes[text], number_ranges(own), text) for text, own in rows.items()]
    for spot in imbalances(roofline):
        gain = f" That gains at most {format_share((spot.saveable or 0) / total)}."
        text = f"{short_name(spot.function, 30)}: {spot.advice}{gain}"
        found.append((2 * (spot.saveable or 0), "threads", text))
    for stake, label, text in sorted(found, reverse=True)[:_ACTIONS]:
        if stake >= _MATTERS * total:
            yield label, text


def _remarks(spots: Sequence[Spot], roofline: RooflineAnalysis) -> Iterator[str]:
    if roofline.previous:
        yield from since(roofline.previous)
    yield LEGEND
    if any(s.loop and not s.loop.file and s.where != LIBRARY for s in spots[:3]):
        yield "Compile with -g to see files and lines in place of addresses."
    yield from (each.text for each in roofline.findings if each.rule in SCREEN_NOTES)
    if roofline.sources is not None:  # it has just run
        yield f"{option('html', 'FILE')} draws the roofline, and shows each loop's source."
