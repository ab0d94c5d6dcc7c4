"""A roofline as a page of its own, and as a notebook's output."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from heapq import nlargest
from itertools import count
from typing import Any, TypeVar

import msgspec

from peakline.analysis.place.placement import Placement
from peakline.analysis.place.roofline import RooflineAnalysis
from peakline.model.dtypes import rate_unit
from peakline.model.formatting import format_quantity, format_share, format_time
from peakline.model.text import counted, printable
from peakline.report.figures import inline_svg, new_figure
from peakline.report.html import render
from peakline.report.program.page import program_section
from peakline.report.roofline.columns import (
    INSTRUCTION_COLUMNS,
    Column,
    kernel_columns,
    level_columns,
)
from peakline.report.roofline.geometry import Line, Point, Scene
from peakline.report.roofline.kernel_names import short_names
from peakline.report.roofline.plot import dot_state, plot_roofline
from peakline.report.roofline.summary import (
    intensity_unit,
    roof_facts,
    share_word,
    title_of,
    totals,
)
from peakline.report.roofline.terminal import ROWS
from peakline.report.roofs import error_bar, origin_of
from peakline.report.warnings import merged_warnings

_Json = dict[str, Any]
_Item = TypeVar("_Item", bound=Hashable)
_Fix = tuple[int, str, str]  # a kernel's row, what is at stake, and the rest of that sentence

_LABELLED = 12
_NAME_LENGTH = 60
_INFINITE = -1  # JSON has no infinity
_LONG_REMEDY = 300
_FIXES = 3
_WORTH_NAMING = 0.02  # of the largest stake


def roofline_page(roofline: RooflineAnalysis) -> bytes:
    """Where scripts do not run, it shows what a notebook would."""
    scene, summary = _summary(roofline)
    names = short_names([kernel.name for kernel in roofline.kernels], _NAME_LENGTH)
    fixes, sentences = _opening(roofline)
    # No "<" is left, so no name can end the script element that holds the data.
    data = msgspec.json.encode(_data(roofline, scene, names)).decode().replace("<", r"\u003c")
    summary |= {"names": names, "fixes": fixes, "sentences": sentences, "data": data}
    page = render("roofline/page.html", program=program_section(roofline), **summary)
    return page.encode(errors="replace")


def roofline_fragment(roofline: RooflineAnalysis) -> str:
    """Without scripts, which notebooks and their viewers often strip."""
    return render("roofline/fragment.html", **_summary(roofline)[1])


def page_columns(roofline: RooflineAnalysis) -> dict[str, Column]:
    """Those of a table that has room for all that apply."""
    kernels, what_if = roofline.kernels, roofline.what_if
    untimed = any(k.seconds_at_roof and not k.seconds for k in kernels)
    names = [intensity_unit(roofline), "bound"]
    names += [] if what_if else ["attainable"]
    if roofline.timed < len(kernels):
        names += ["roof before", "roof after"] if what_if else ["of peak"]
    names += ["threads"] if any(kernel.given.threads for kernel in kernels) else []
    names += ["achieved", "of roof", "time", "to save"] if roofline.seconds else []
    names += ["time at roof"] if untimed else []
    names += ["time before", "faster by"] if roofline.previous else []
    if what_if:
        names += ["predicted rate", "predicted time"] if roofline.seconds or untimed else []
        names += ["bound after", "speed-up"]
    columns = kernel_columns(roofline)
    return {name: columns[name] for name in names}


def _summary(roofline: RooflineAnalysis) -> tuple[Scene, dict[str, object]]:
    figure = new_figure()
    scene = plot_roofline(roofline, figure.add_subplot(), own_figure=True)
    top = [(row + 1, roofline.kernels[row]) for row in roofline.notable(ROWS)]
    folded = [each for each in roofline.findings if len(each.remedy or "") > _LONG_REMEDY]
    return scene, {
        "roofline": roofline,
        "title": title_of(roofline),
        "machine": roofline.roofs.machine,
        "svg": inline_svg(figure),
        "facts": list(roof_facts(roofline)),
        "folded": folded,
        "warnings": merged_warnings(each for each in roofline.findings if each not in folded),
        "totals": list(totals(roofline)),
        "columns": page_columns(roofline),
        "top": top,
        "top_names": short_names([kernel.name for _, kernel in top], _NAME_LENGTH),
    }


def _opening(roofline: RooflineAnalysis) -> tuple[list[_Fix], list[str]]:
    """What the page says first: the kernels with the most at stake."""
    kernels = roofline.kernels
    if roofline.examples:
        return [], [
            "These classic kernels are examples, not yours. To see what to fix first, give your "
            "own with --kernels FILE or --kernel NAME=INTENSITY."
        ]
    stakes = [_at_stake(k) if roofline.seconds else k.seconds_at_roof or 0.0 for k in kernels]
    rows = nlargest(_FIXES, range(len(stakes)), key=stakes.__getitem__)
    total = roofline.seconds or sum(stakes)
    worth = (row for row in rows if stakes[row] > _WORTH_NAMING * stakes[rows[0]])
    fixes = [_fix(row, kernels[row], stakes[row], total) for row in worth]
    if roofline.seconds:
        return fixes, [] if fixes else ["No kernel is known to be below its roof."]
    bounds = Counter(kernel.bound for kernel in kernels if kernel.bound)
    split = " and ".join(counted(n, f"{bound}-bound kernel") for bound, n in bounds.most_common())
    text = "No kernel was timed. Give their times to rank them by the time that can be saved."
    return fixes, [f"This has {split}.", text] if split else [text]


def _at_stake(kernel: Placement) -> float:
    """All the time of a kernel that could not be judged, as any of it may be lost."""
    if kernel.saveable is not None:
        return kernel.own_saving
    return 0.0 if kernel.is_only_timed else kernel.own_seconds


def _fix(row: int, kernel: Placement, stake: float, total: float) -> _Fix:
    time, share = format_time(stake), format_share(stake / total)
    if not kernel.seconds:
        return row, f"{time} at its roof", f", {share} of all"
    if kernel.saveable is None:
        return row, f"takes {time}", f", {share} of the whole time"
    at = f"; it runs at {share_word(kernel)} of its roof" if kernel.share_of_roof else ""
    return row, f"{time} to save", f", {share} of the whole time{at}"


def _data(roofline: RooflineAnalysis, scene: Scene, short: Sequence[str]) -> _Json:
    """What the page's script reads: numbers by column, and what kernels share only once."""
    kernels = roofline.kernels
    shared, shared_of = _interned(
        (k.advice, k.given.note, k.dtype, k.engine, k.level, dot_state(k)) for k in kernels
    )
    names = [kernel.given.name for kernel in kernels]
    return {
        "noun": "example kernel" if roofline.examples else "kernel",
        "names": names,
        "shortNames": [None if a == b else a for a, b in zip(short, names, strict=True)],
        "shared": [
            {
                "verdict": printable(" Note: ".join(filter(None, (advice, note)))),
                "peak": printable(" ".join(filter(None, (dtype, engine)))),
                "unit": rate_unit(dtype),
                "level": level,
                "state": state,
            }
            for advice, note, dtype, engine, level, state in shared
        ],
        "sharedOf": shared_of,
        "columns": [_column(*each, kernels) for each in page_columns(roofline).items()],
        **{field: [getattr(k, field) for k in kernels] for field in ("flops", "bytes", "calls")},
        "counts": {
            row: _counts(k) for row, k in enumerate(kernels) if k.levels or k.given.flop_mix
        },
        "scene": _scene(roofline, scene),
    }


def _interned(items: Iterable[_Item]) -> tuple[list[_Item], list[int]]:
    """The distinct items, and each one's place among them."""
    places: dict[_Item, int] = {}
    place_of = [places.setdefault(item, len(places)) for item in items]
    return list(places), place_of


def _column(heading: str, column: Column, kernels: Sequence[Placement]) -> _Json:
    data: _Json = {"heading": heading, "format": column.format}
    if column.value:
        data["values"] = [_INFINITE if v == math.inf else v for v in map(column.value, kernels)]
    if column.words:
        data["words"], data["wordOf"] = _interned(map(column.words, kernels))
    if column.byte_rate:
        rates = enumerate(map(column.byte_rate, kernels))
        data["byteRates"] = {row: rate for row, rate in rates if rate}
    return data


def _counts(kernel: Placement) -> dict[str, str]:
    instructions = {name: INSTRUCTION_COLUMNS[name] for name in ("mostly", "loaded", "stored")}
    return {name: cell(kernel) for name, cell in (instructions | level_columns([kernel])).items()}


def _scene(roofline: RooflineAnalysis, scene: Scene) -> _Json:
    """In logarithms, which five decimals give to a pixel of the closest view."""
    kernels = roofline.kernels
    dots = [_logs(scene.dots[r]) if r in scene.dots else (None, None) for r in range(len(kernels))]
    predicted = {
        row: _log(rate)
        for row in (scene.dots if roofline.what_if else ())
        if kernels[row].achieved and kernels[row].speedup != 1
        if (rate := kernels[row].predicted_rate)
    }
    left, ridge, right = map(_logs, scene.outline)
    return {
        "limits": [*map(_log, scene.x_limits), *map(_log, scene.y_limits)],
        "xLabel": f"Arithmetic intensity ({intensity_unit(roofline)})",
        "yLabel": f"Performance ({roofline.roofs.peak.unit})",
        "roofs": _lines(scene.lines),
        "outline": [
            {"start": left, "end": ridge, "colour": roofline.roofs.memory.level},
            {"start": ridge, "end": right, "colour": "ink"},
        ],
        "x": [x for x, _ in dots],
        "y": [y for _, y in dots],
        "levelDots": {
            row: {level: _logs(point) for level, point in dots.items()}
            for row, dots in scene.level_dots.items()
        },
        "arrows": {row: list(map(_logs, ends)) for row, ends in scene.arrows.items()},
        "predicted": predicted,
        "notable": roofline.notable(_LABELLED),
        "remarks": scene.remarks,
    }


def _lines(lines: list[Line]) -> list[_Json]:
    """The first line of each colour is solid, if it is a roof, and the others differ in dashes."""
    dashes: defaultdict[str, count[int]] = defaultdict(count)
    drawn = []
    for line in lines:
        roof, rate = line.roof, format_quantity(line.roof.value, line.roof.unit)
        colour = "grey" if line.is_faint else roof.level
        is_solid = line is lines[0] or (line.role == "roof" and roof.level)
        drawn.append(
            {
                "start": _logs(line.start),
                "end": _logs(line.end),
                "colour": colour or "ink",
                "dashes": None if is_solid else next(dashes[colour or "ink"]),
                "isMinor": line.role not in ("roof", "specification", "before"),
                "name": line.caption,
                "title": f"{roof.label}: {rate} {error_bar(roof)}".rstrip(),
                "origin": origin_of(roof) + (", before" if line.role == "before" else ""),
            }
        )
    return drawn


def _logs(point: Point) -> Point:
    return _log(point[0]), _log(point[1])


def _log(value: float) -> float:
    return round(math.log10(value), 5)
