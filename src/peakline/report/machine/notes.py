"""A machine's notes, and the explanations of its ceilings: in short, or in full."""

from collections.abc import Iterator

from peakline.derive.reconcile import TOLERANCE
from peakline.model.ceiling import Ceiling, label_of
from peakline.model.findings import Finding
from peakline.model.formatting import format_gap, format_implied_clock
from peakline.model.machine import Machine
from peakline.model.text import counted
from peakline.report.catalog.peak import findings_on
from peakline.report.machine.facts import Fact
from peakline.report.machine.table import name_with_cores


def notes(machine: Machine, explain: bool) -> list[Fact]:
    texts = [machine.note, *finding_notes(machine, explain=explain)]
    return [("note", text) for text in texts if text]


def finding_notes(machine: Machine, *, explain: bool = False) -> Iterator[str]:
    """The audit's paragraphs become a line each, unless explained. Others are short already."""
    lines, superseded, shortened = [], 0, False
    rules: set[str] = set()
    for finding in (each for each in machine.findings if each.severity == "note"):
        ceilings = [ceiling for ceiling in machine.ceilings if ceiling.id in finding.ceilings]
        headline = _headline(finding, ceilings) if ceilings and not explain else None
        shortened |= bool(headline)
        if headline and _is_superseded(finding, ceilings, repeated=finding.rule in rules):
            superseded += 1
        else:
            lines.append(headline or " ".join(filter(None, (finding.text, finding.known))))
        rules.add(finding.rule)
    yield from dict.fromkeys(lines)
    if superseded:
        yield f"{counted(superseded, 'more finding')} about other documents than those used here"
    if shortened:
        yield "--explain gives every finding in full, with the sources"


def _headline(finding: Finding, ceilings: list[Ceiling]) -> str | None:
    first, *others = ceilings
    which = label_of(first) + (f" and {len(others)} more" if others else "")
    figures = finding.figures
    worst = format_gap(max(figures.values(), key=abs, default=0))
    match finding.rule:
        case "several-clocks" if "clock-1" in figures:
            clocks = [each for key, each in figures.items() if key.removeprefix("clock-").isdigit()]
            low, high = map(format_implied_clock, (min(clocks), max(clocks)))
            return f"the published peaks assume {len(clocks)} clocks, from {low} to {high}"
        case "implausible-clock" if clock := figures.get("implied-clock"):
            return f"{which} needs {format_implied_clock(clock)}, beyond any documented clock"
        case "mismatch":
            return f"the parts miss {which} by {'up to ' if others else ''}{worst}"
        case "disagreement":
            return f"another source differs on {which} by {'up to ' if others else ''}{worst}"
        case "underivable":
            return f"{which} cannot be derived from documented parts"
    return None


def _is_superseded(finding: Finding, ceilings: list[Ceiling], *, repeated: bool) -> bool:
    """Whether it is only about figures that a better document replaces in the table."""
    if finding.rule == "mismatch" and all(
        each.published
        and each.derived
        and abs(each.derived.value / each.published.value - 1) <= TOLERANCE
        for each in ceilings
    ):
        return True
    used = {each.published.source for each in ceilings if each.published}
    unused = {claim.source for each in ceilings for claim in each.claims} - used
    if finding.rule == "disagreement":
        early = [source.id for source in unused if source and source.preliminary]
        return finding.figures.keys() <= {f"{c.id}-{name}-gap" for c in ceilings for name in early}
    # The other rules have a finding for each document, the best one's first.
    return repeated and bool(unused)


def explanations(machine: Machine, everything: bool) -> list[Fact]:
    """A text that several ceilings share is printed once."""
    labels: dict[str, list[str]] = {}
    for label, text in _explanations(machine, everything):
        labels.setdefault(text, []).append(label)
    return [
        (first, f"{text}. Likewise {', '.join(others)}" if others else text)
        for text, (first, *others) in labels.items()
    ]


def _explanations(machine: Machine, everything: bool) -> Iterator[Fact]:
    most = max((ceiling.threads or 0 for ceiling in machine.ceilings), default=0)
    for ceiling in machine.ceilings:
        if ceiling.threads and not (everything or _is_headline(ceiling, most)):
            continue
        derived, measured = ceiling.derived, ceiling.measured
        worked_out = everything or (measured and ceiling.threads in (None, most))
        left_to_a_note = not (everything or measured) and findings_on(machine, ceiling)
        parts = [
            derived.formula if derived and worked_out else None,
            None if left_to_a_note else ceiling.explanation,
            f"only with {ceiling.condition}" if ceiling.condition else None,
            measured.note if measured else None,
        ]
        dram_triad = (ceiling.level, ceiling.pattern) == ("dram", "triad")
        whole_host = ceiling.threads == most and machine.kind in ("cpu", None)
        if dram_triad and whole_host and not (derived or ceiling.variant):
            parts.append("to compare it with your memory, name that, like --memory '8x DDR5-4800'")
        if text := "; ".join(dict.fromkeys(filter(None, parts))):
            yield name_with_cores(ceiling), text


def _is_headline(ceiling: Ceiling, most_threads: int) -> bool:
    """--explain covers every ceiling of a CPU; the screen has room for the roofs."""
    if ceiling.variant:
        return False
    if ceiling.level == "dram":
        wanted = {"read": 1, "triad": most_threads}
        return ceiling.threads == wanted.get(ceiling.pattern or "")
    if ceiling.kind == "bandwidth":
        widest_read = ceiling.pattern == "read" and ceiling.threads == most_threads
        return widest_read and bool(ceiling.derived)
    return True
