"""A whole Machine in the terminal: its ceilings, the gaps explained, and its notes."""

from rich.console import Group, RenderableType

from peakline.model.machine import Machine
from peakline.report.catalog.peak import citations, numbered_sources
from peakline.report.machine import facts
from peakline.report.machine.notes import explanations, notes
from peakline.report.machine.ratings import rating_facts
from peakline.report.machine.table import ceiling_table
from peakline.report.terminal import hanging, plain, spaced


def ledger(machine: Machine, *, explain: bool = False) -> RenderableType:
    """Warnings are not in it: they go to stderr."""
    ratings = rating_facts(machine, explain=explain)
    pictured = any(ceiling.measured for ceiling in machine.ceilings)  # with its ridge
    shown = (fact for fact in ratings if not (pictured and fact[0] == "ridge"))
    lists = (
        [*shown, *facts.memory_limit(machine)],
        explanations(machine, explain),
        list(facts.fastest_kernels(machine)) if explain else [],
        [*facts.working_sets(machine), *facts.observations(machine)],
        notes(machine, explain),
    )
    blocks = [
        headline(machine),
        *ceiling_table(machine.ceilings),
        *(hanging(*rows) for rows in lists if rows),
    ]
    if explain and (sources := numbered_sources(machine.ceilings)):
        blocks.append(Group(*citations(sources)))
    return Group(*spaced(blocks))


def headline(machine: Machine, *, brief: bool = False) -> RenderableType:
    """Its name, and below that its hardware and how long it was measured."""
    seconds = machine.provenance and machine.provenance.seconds
    duration = [f"{seconds:.1f} s"] if seconds else []
    line = " · ".join([*facts.hardware_facts(machine, brief=brief), *duration])
    return Group(plain(machine.name, "bold"), *filter(None, [plain(line)]))
