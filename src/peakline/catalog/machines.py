"""A catalog entry as a Machine."""

from collections.abc import Iterator

from msgspec.structs import replace

from peakline.catalog.audit.checks import why_underivable
from peakline.catalog.audit.verdicts import audit_entry
from peakline.catalog.cpu_table import cpu_rows
from peakline.catalog.entries import fraction_of, standing
from peakline.catalog.lookup import capacity_named
from peakline.catalog.parts import LEVELS, Entry, derived_of, facts_of, hertz, parse_key, twin_key
from peakline.catalog.ratings import capacity_bytes, data_bytes, link_ceiling, watts
from peakline.catalog.schema import Known
from peakline.catalog.store import ids_in, read_entry, read_heading
from peakline.catalog.vgpus import as_vgpu, card_of_vgpu
from peakline.derive.balance import balance_of
from peakline.derive.bands import band_of
from peakline.derive.reconcile import reconcile
from peakline.model.caveats import source_caveats
from peakline.model.ceiling import (
    Ceiling,
    Derived,
    Published,
    Scalar,
    Source,
    reading_order,
    unit_of,
)
from peakline.model.findings import Finding, finding
from peakline.model.formatting import format_clock, format_gap, format_quantity
from peakline.model.hardware import clock_key, hardware_entries
from peakline.model.machine import Machine


def catalog_machine(device_id: str, name: str = "") -> Machine:
    """`name` is what the device was asked for by. It may pick one of its memory sizes."""
    entry = read_entry(device_id)
    memory, card = entry.device.memory, card_of_vgpu(name) or name
    if memory and memory.other_capacities and (size := capacity_named(device_id, card)):
        memory = replace(memory, capacity=size, other_capacities=[])
        device = replace(entry.device, memory=memory)
        entry = entry._replace(device=device, memory_bytes=data_bytes(memory))
    return as_vgpu(machine_of(entry), name)


def machine_of(entry: Entry) -> Machine:
    keys = dict.fromkeys((*LEVELS, *entry.rates, *entry.claims))
    audit = audit_entry(entry)
    recorded = entry.device.known if audit.passed else []
    ceilings = sorted((_ceiling(entry, key, recorded) for key in keys), key=_order)
    if entry.device.link:
        ceilings.append(link_ceiling(entry.device.link))
    for ceiling in ceilings:
        ceiling.reported = entry.reported.get(ceiling.id)
    machine = Machine(
        id=entry.id,
        name=entry.device.name,
        kind=entry.device.kind,
        architecture=entry.architecture.name if entry.architecture else None,
        note=" ".join(filter(None, (_scope(entry), entry.device.note))) or None,
        hardware=_hardware(entry),
        ceilings=[each for each in ceilings if each.published or each.derived],
        findings=[*audit.findings, *_assumptions(entry)],
    )
    machine.balance = balance_of(machine)
    return machine


def _ceiling(entry: Entry, key: str, recorded: list[Known]) -> Ceiling:
    ceiling = parse_key(key)
    if rate := entry.rates.get(key):
        ceiling.accumulate, ceiling.condition = rate.accumulate, rate.condition
    if claims := _claims(entry, ceiling):
        ceiling.published, *ceiling.claims = claims
    if derived := derived_of(entry, ceiling, ceiling.published):
        derived.note = _remarks(entry, ceiling)
    if not ceiling.published or (derived and not derived.inferred):
        ceiling.derived = derived
    if ceiling.published:
        ceiling.explanation = _explanation(entry, ceiling, ceiling.published, derived, recorded)
    return ceiling


def _claims(entry: Entry, ceiling: Ceiling) -> list[Published]:
    """Copies, best first. Where the best source prints only a sparse figure, it gives the dense."""
    claims = [replace(claim) for claim in entry.claims.get(ceiling.id, [])]
    rate = entry.rates.get(ceiling.id)
    if rate and rate.sparsity and not ceiling.sparse:
        key = twin_key(ceiling.id, sparse=True)
        sparse = entry.claims.get(key) if entry.rates.get(key) is rate else None
        if sparse and (not claims or standing(sparse[0])[:2] < standing(claims[0])[:2]):
            figure = sparse[0].printed or format_quantity(sparse[0].value, unit_of(ceiling))
            note = f"1/{rate.sparsity} of the sparse {figure}"
            claims.insert(0, fraction_of(sparse[0], rate.sparsity, note))
    return claims


def _remarks(entry: Entry, ceiling: Ceiling) -> str | None:
    remarks = []
    for name, fact in facts_of(entry, ceiling).items():
        if fact and fact.inferred:
            remarks.append(f"the {name} is inferred: {fact.inferred.rstrip('.')}")
        elif fact and fact.cited and not fact.cited.verified:
            remarks.append(f"the {name} is unverified")
    return "; ".join(remarks) or None


def _explanation(
    entry: Entry, ceiling: Ceiling, claim: Published, derived: Derived | None, recorded: list[Known]
) -> str | None:
    if derived is None:
        return f"cannot be derived: {why_underivable(entry, ceiling)}"
    if derived.inferred:
        return (
            f"cannot be derived: {derived.formula} gives "
            f"{format_quantity(derived.value, unit_of(ceiling))}, but {derived.note}"
        )
    outcome = reconcile(derived, band_of(claim), entry.named_clocks)
    if outcome.verdict != "misses":
        return None
    given = format_quantity(derived.value, unit_of(ceiling))
    if derived.clock:
        given += f" at {format_clock(derived.clock)}"
    gap = f"the parts give {given} ({format_gap(outcome.gap)})"
    # The catalog's own account of a miss is better than a guess at its cause.
    assert claim.source
    keys = {ceiling.id, ceiling.id if claim.printed else twin_key(ceiling.id, sparse=True)}
    for known in recorded:
        if (known.rule, known.source) == ("mismatch", claim.source.id) and keys & {*known.ceilings}:
            return f"{gap}. {known.reason}"
    return f"{gap}: {outcome.cause}"


def _order(ceiling: Ceiling) -> tuple[object, ...]:
    """The reading order, with each sparse peak directly below its own dense one."""
    return reading_order(replace(ceiling, sparse=False)), ceiling.variant or "", ceiling.sparse


def _scope(entry: Entry) -> str | None:
    """Which it is, where a package holds several devices."""
    if entry.package and (part_of := entry.device.part_of):
        return (
            f"This is one of the {part_of.count} devices that software sees in a package; "
            f"the whole package is {entry.package.id}."
        )
    for other in ids_in("devices"):  # a die has its own file, so no family need be read
        part_of = read_heading(other).part_of if other.startswith(f"{entry.id}-") else None
        if part_of and part_of.device == entry.id:
            return (
                f"This is the whole package, which software sees as {part_of.count} devices; "
                f"one of them is {other}."
            )
    return None


def _assumptions(entry: Entry) -> Iterator[Finding]:
    """What the device's name leaves open."""
    clocks, memory = entry.named_clocks, entry.device.memory
    if (low := clocks.get("lowest boost")) and (high := clocks.get("highest boost")):
        cause = (
            f"the peaks assume the highest boost clock, {format_clock(high)}. A laptop's power "
            f"limit may hold it to {format_clock(low)}, and the peaks to {low / high:.0%}"
        )
        yield finding("assumed-boost-clock", cause, figures={"lowest_share": low / high})
    if memory and memory.capacity and (others := memory.other_capacities):
        largest = max(others, key=capacity_bytes)
        yield finding(
            "assumed-variant",
            f"{memory.capacity} of memory is assumed; it is also sold with {' or '.join(others)}",
            f"add the size to its name, like '{entry.id} {largest.replace(' ', '')}'",
            figures={"memory_bytes": data_bytes(replace(memory, capacity=largest)) or 0},
        )


def citation(source: Source | None) -> str | None:
    if source is None:
        return None
    marks = ", ".join(source_caveats(source))
    return " ".join(filter(None, (source.title, marks and f"({marks})", source.url)))


def _hardware(entry: Entry) -> dict[str, Scalar]:
    device, memory, link = entry.device, entry.device.memory, entry.device.link
    peers, node = (link.mesh_peers, link.node) if link else (None, None)
    row = cpu_rows().get(entry.id) if device.kind == "cpu" else None
    hardware = hardware_entries(
        vendor=device.vendor,
        count=1,
        unit=entry.unit if device.units else None,
        units=device.units.value if device.units else None,
        memory_type=memory.type if memory else None,
        memory_capacity=memory.capacity if memory else None,
        memory_bytes=entry.memory_bytes,
        memory_bus_bits=memory.bus.value if memory and memory.bus else None,
        power=watts(device.power) if device.power else None,
        mesh_peers=peers,
        node_devices=peers + 1 if peers else node,
        mrdimm_speed=int(row.cells["mrdimm"]) if row and "mrdimm" in row.cells else None,
        inline_ecc=True if memory and memory.inline_ecc else None,
        memory_source=citation(memory.cited if memory else None),
        power_source=citation(device.power.cited if device.power else None),
    )
    hardware |= {clock_key(c.name): hertz(c) for c in device.clocks if not c.inferred}
    return {key: value for key, value in hardware.items() if value is not None}
