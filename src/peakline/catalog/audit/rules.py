"""The audit's rules. They know nothing of any one device."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from peakline.catalog.audit.checks import Check, why_underivable
from peakline.catalog.parts import Entry, hertz, per_clock_terms, twin_key
from peakline.catalog.schema import Clock, KnownRule
from peakline.catalog.store import device_ids, read_entry, read_heading
from peakline.derive.bands import Band, band_of, overlap, overlapping_groups, solve
from peakline.derive.reconcile import TOLERANCE
from peakline.model.ceiling import label_of, unit_of
from peakline.model.formatting import format_gap, format_implied_clock, format_quantity
from peakline.model.grouping import grouped

# A new part may well outrun its family's documented clocks by this much.
_CLOCK_HEADROOM = 1.25
_DOCUMENT, _CEILING = attrgetter("source.id"), attrgetter("ceiling.id")


class Discrepancy(NamedTuple):
    rule: KnownRule
    checks: Sequence[Check]
    text: str
    figures: dict[str, float]
    figure: str | None = None  # the one that a known finding is tied to
    source: str | None = None


def mismatches(entry: Entry, checks: Sequence[Check]) -> Iterator[Discrepancy]:
    """A claim that its parts miss. Parts that are inferred can refute, though not confirm."""
    for source, missed in grouped((check for check in checks if check.misses), _DOCUMENT).items():
        by_cause: dict[str, list[str]] = {}
        figures = {}
        for check in missed:
            assert check.derived
            assert check.outcome
            derived = format_quantity(check.derived.value, unit_of(check.ceiling))
            by_cause.setdefault(check.outcome.cause or "", []).append(
                f"{label_of(check.ceiling)} {check.claim.printed} against {derived} "
                f"({format_gap(check.outcome.gap)}{', inferred' if check.derived.inferred else ''})"
            )
            figures[f"{check.ceiling.id}-gap"] = check.outcome.gap
        details = " ".join(f"{_examples(rows)}: {cause}." for cause, rows in by_cause.items())
        text = f"The parts miss what {_title(missed[0])} prints. {details}"
        worst = format_gap(max(figures.values(), key=abs))
        yield Discrepancy("mismatch", missed, text, figures, worst, source)


def disagreements(entry: Entry, checks: Sequence[Check]) -> Iterator[Discrepancy]:
    """Documents that print figures for one ceiling which no rounding reconciles."""
    involved, figures = [], {}
    by_pair: dict[str, list[str]] = {}
    for key, (best, *others) in grouped(checks, _CEILING).items():
        for other in others:
            if _disagree(best, other):
                involved.append(other)
                gap = other.claim.value / best.claim.value - 1
                figures[f"{key}-{other.source.id}-gap"] = gap
                by_pair.setdefault(f"{_title(best)} against {_title(other)}", []).append(
                    f"{label_of(best.ceiling)} {best.claim.printed} and {other.claim.printed}"
                )
    if involved:
        details = " ".join(f"{pair}: {_examples(rows)}." for pair, rows in by_pair.items())
        text = f"Sources disagree, and the first named is used. {details}"
        worst = format_gap(max(figures.values(), key=abs))
        yield Discrepancy("disagreement", involved, text, figures, worst)


def underivables(entry: Entry, checks: Sequence[Check]) -> Iterator[Discrepancy]:
    """A claim that documented parts cannot rebuild."""
    rows = [check for check in checks if not check.derivable]
    by_reason = grouped(rows, lambda check: why_underivable(entry, check.ceiling))
    text = " ".join(
        f"Cannot derive {_labels(group)}: {reason}." for reason, group in by_reason.items()
    )
    # What the parts leave to the clock ties a known finding to them.
    for check in rows:
        if not check.derived and (terms := per_clock_terms(entry, check.ceiling)):
            clock = solve(band_of(check.claim), terms).value
            figure = format_implied_clock(clock)
            text += f" The parts imply {figure} for {label_of(check.ceiling)}."
            yield Discrepancy("underivable", rows, text, {"implied-clock": clock}, figure)
            return
    if rows:
        yield Discrepancy("underivable", rows, text, {})


def several_clocks(entry: Entry, checks: Sequence[Check]) -> Iterator[Discrepancy]:
    """One document whose figures cannot all hold at one clock."""
    for source, rows in grouped((c for c in checks if c.implied_clock), _DOCUMENT).items():
        bands = [_implied(check).widened(TOLERANCE / 2) for check in rows]
        groups = [[rows[index] for index in group] for group in overlapping_groups(bands)]
        if len(groups) < 2:
            continue
        implied = [list(map(_implied, group)) for group in groups]
        clocks = [overlap(each) or min(each, key=lambda band: band.looseness) for each in implied]
        figures: dict[str, float] = {}
        for number, clock in enumerate(clocks, start=1):
            names = (f"clock-{number}", f"clock-{number}-low", f"clock-{number}-high")
            figures |= dict(zip(names, clock, strict=True))
        fastest = min(groups[-1], key=lambda check: _implied(check).looseness)
        share = clocks[0].value / _implied(fastest).value
        figures |= {"at-lowest-clock": fastest.claim.value * share, "shortfall": 1 - share}
        listed = "; ".join(
            f"{_write_band(clock)} for {_labels(group)}"
            for clock, group in zip(clocks, groups, strict=True)
        )
        text = (
            f"{_title(fastest)} implies {len(groups)} clocks: {listed}. At the lowest, "
            f"{label_of(fastest.ceiling)} is "
            f"{format_quantity(fastest.claim.value * share, unit_of(fastest.ceiling))}, "
            f"{1 - share:.1%} short of the printed {fastest.claim.printed}."
        )
        figure = ", ".join(format_implied_clock(clock.value) for clock in clocks)
        yield Discrepancy("several-clocks", rows, text, figures, figure, source)


def implausible_clocks(entry: Entry, checks: Sequence[Check]) -> Iterator[Discrepancy]:
    """A claim that needs a clock far beyond any that is documented in the device's family."""
    own = max((hertz(clock) for clock in entry.device.clocks if not clock.inferred), default=0)
    # The family's files are read only for a claim that the device's own clocks leave in doubt.
    doubtful = [
        c for c in checks if c.implied_clock and c.implied_clock.low > own * _CLOCK_HEADROOM
    ]
    if not doubtful or not (family := _family_clocks(entry)):
        return
    owner, fastest = family[0]
    limit = hertz(fastest) * _CLOCK_HEADROOM
    beyond = (check for check in doubtful if _implied(check).low > limit)
    for source, rows in grouped(beyond, _DOCUMENT).items():
        check = max(rows, key=lambda check: round(_implied(check).value, -7))
        implied = _implied(check).value
        figures = {"implied-clock": implied, "family-clock": hertz(fastest)}
        comparisons = [_comparison(implied, owner, fastest)]
        official = next((pair for pair in family if _is_vendors(pair[1])), family[0])
        if official != family[0]:
            comparisons.append(_comparison(implied, *official))
            figures["vendor-clock"] = hertz(official[1])
        hypotheses, more = _hypotheses(entry, check, fastest)
        text = (
            f"{_title(check)} prints {check.claim.printed} for {label_of(check.ceiling)}, which "
            f"implies {format_implied_clock(implied)}, beyond any clock of this family: "
            f"{', and '.join(comparisons)}. {hypotheses}"
        )
        yield Discrepancy(
            "implausible-clock", rows, text, figures | more, format_implied_clock(implied), source
        )


AUDIT_RULES = implausible_clocks, several_clocks, mismatches, disagreements, underivables


def _disagree(first: Check, second: Check) -> bool:
    """Two figures that each hold at a stated clock of its own do not."""
    pair = (first, second)
    clocks = {c.derived.clock for c in pair if c.derived and c.derivable and not c.misses}
    return len(clocks) < 2 and not overlap([band_of(c.claim).widened(TOLERANCE / 2) for c in pair])


def _examples(rows: Sequence[str]) -> str:
    """A finding's `ceilings` and `figures` have them all."""
    return ", ".join(rows) if len(rows) <= 3 else f"{rows[0]}, {rows[1]} and {len(rows) - 2} more"


def _hypotheses(entry: Entry, check: Check, clock: Clock) -> tuple[str, dict[str, float]]:
    """Ways in which the claim could close, none of which a source confirms."""
    implied, rate = _implied(check).value, entry.rates[check.ceiling.id]
    reached = check.claim.value * hertz(clock) / implied
    figures, ideas = {"at-family-clock": reached}, []
    for factor in sorted({2, max(2, round(implied / hertz(clock)))}):
        figures[f"times-{factor}-clock"] = implied / factor
        more = f"{factor} × the {entry.unit}s"
        if rate.engines:
            more = f"{factor * rate.engines} {entry.matrix_engine}s in place of {rate.engines}"
        ideas.append(
            f"{more}, or {factor} × the work per cycle, would imply "
            f"{format_implied_clock(implied / factor)} but contradict the source"
        )
    if rate.sparsity and not check.ceiling.sparse:
        ideas.append(f"a sparse figure would imply {format_implied_clock(implied / rate.sparsity)}")
    for number, other in enumerate(rate.alternatives, start=1):
        solved = solve(band_of(check.claim), per_clock_terms(entry, check.ceiling, other)).value
        figures[f"alternative-{number}-clock"] = solved
        shape = f"{other.array[0]}×{other.array[1]} arrays" if other.array else "another rate"
        reason = f" ({other.note})" if other.note else ""
        ideas.append(f"{shape}{reason} would imply {format_implied_clock(solved)}")
    return (
        f"At {clock.value} the parts yield {format_quantity(reached, unit_of(check.ceiling))}, "
        f"{reached / check.claim.value:.0%} of the claim. Hypotheses: {'; '.join(ideas)}. "
        "The finding is open."
    ), figures


def _family_clocks(entry: Entry) -> list[tuple[str, Clock]]:
    """The documented clocks of this vendor's devices of this kind, fastest first."""
    vendor, kind = entry.device.vendor, entry.device.kind
    of_vendor = (each for each in device_ids() if read_heading(each).vendor == vendor)
    relatives = [read_entry(each).device for each in of_vendor if read_heading(each).kind == kind]
    clocks = [
        (device.name, clock)
        for device in (entry.device, *relatives)
        for clock in device.clocks
        if not clock.inferred
    ]
    return sorted(clocks, key=lambda pair: -hertz(pair[1]))


def _is_vendors(clock: Clock) -> bool:
    return clock.cited is not None and clock.cited.origin == "vendor"


def _comparison(implied: float, owner: str, clock: Clock) -> str:
    origin = "" if _is_vendors(clock) else " (second-hand)"
    return f"{implied / hertz(clock):.1f} × the {clock.value} of {owner}{origin}"


def _implied(check: Check) -> Band:
    assert check.implied_clock
    return check.implied_clock


def _write_band(clock: Band) -> str:
    if clock.looseness < 0.002:
        return format_implied_clock(clock.value)
    return f"{format_implied_clock(clock.low).split()[0]} to {format_implied_clock(clock.high)}"


def _labels(checks: Iterable[Check]) -> str:
    """A sparse row goes unnamed beside its dense one."""
    rows = {check.ceiling.id: check.ceiling for check in checks}
    named = (c for c in rows.values() if not c.sparse or twin_key(c.id, sparse=False) not in rows)
    return ", ".join(map(label_of, named))


def _title(check: Check) -> str:
    return f'"{check.source.title}"'
