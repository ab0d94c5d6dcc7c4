"""A fleet's health as one web page that needs no other file."""

import math

from peakline.analysis.health.result import Health
from peakline.model.formatting import format_quantity
from peakline.model.text import printable
from peakline.report.fleet import wording
from peakline.report.fleet.names import Names
from peakline.report.fleet.strips import Dot, Strip, distribution, share_limits
from peakline.report.html import render

_INCONCLUSIVE_MACHINES = 200
_CELLS = 300, 8  # across a strip and down it, each about the size of a dot
_MOST_STEPS = 6  # of the axis


def fleet_page(health: Health) -> str:
    names = Names(health)
    failed, doubted = wording.cases(health, names)
    strips, left_out = distribution(health, names)
    low, high = share_limits(strips)

    def place(share: float) -> float:
        """In percent of a strip's width."""
        return round(100 * (share - low) / (high - low), 2)

    return render(
        "fleet/page.html",
        health=health,
        wording=wording,
        names=names,
        strips=[(strip, _visible(strip, high - low)) for strip in strips],
        left_out=left_out,
        place=place,
        ticks=_ticks(low, high),
        details=lambda strip, dot: _details(strip, dot, names),
        failed=failed,
        doubted=doubted[:_INCONCLUSIVE_MACHINES],
        more_doubted=len(doubted[_INCONCLUSIVE_MACHINES:]),
    )


def _ticks(low: float, high: float) -> list[float]:
    """At the multiples of a round step."""
    least = (high - low) / _MOST_STEPS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    ticks = (round(n * step, 9) for n in range(math.ceil(high / step) + 1))
    return [tick for tick in ticks if low <= tick <= high]


def _visible(strip: Strip, span: float) -> list[Dot]:
    """One of all the passed dots that would lie on top of one another, and all others above."""
    across, down = _CELLS
    passed = {
        (int(dot.share / span * across), int(dot.depth * down)): dot
        for dot in strip.dots
        if dot.status == "passed"
    }
    return [*passed.values(), *(dot for dot in strip.dots if dot.status != "passed")]


def _details(strip: Strip, dot: Dot, names: Names) -> str:
    total = strip.total
    value = format_quantity(dot.member.values[total.id], total.unit)
    figures = f"{strip.label} {value}, {dot.share:.1%} of the median"
    outcome = f"{dot.status}: {printable(dot.flag.cause)}" if dot.flag else dot.status
    return "\n".join((names.full(dot.member), figures, outcome))
