"""The peaks of an NVIDIA GPU from what its driver reports, listed in the catalog or not."""

import re
from collections import defaultdict

from msgspec.structs import replace

from peakline.catalog.entries import with_sparse_forms
from peakline.catalog.geforce import is_geforce, lacks_tensor_cores, rates_of_card
from peakline.catalog.lookup import matching_ids
from peakline.catalog.machines import catalog_machine, machine_of
from peakline.catalog.parts import Entry, clock_for, hertz, parse_key
from peakline.catalog.schema import Amount, ChipDesign, Clock, Device, Memory, PinRate, Rate
from peakline.catalog.shares import mig_memory_share
from peakline.catalog.store import architecture_for_capability, read_entry
from peakline.derive.balance import balance_of
from peakline.derive.bands import band_of
from peakline.derive.reconcile import is_reconciled, reconcile
from peakline.model.ceiling import Ceiling, Source, label_of
from peakline.model.findings import Finding, finding
from peakline.model.formatting import format_clock, format_gap
from peakline.model.hardware import hardware_entries
from peakline.model.machine import Machine
from peakline.model.text import slug

_DRIVER = Source(
    id="cuda-driver", title="The CUDA driver's attributes", origin="vendor", verified=True
)
_OF_THE_NAME = ("assumed-variant", "assumed-boost-clock", "time-sliced")
_MIG_SUFFIX = re.compile(r" MIG (?:\d{1,2}c\.)?(\d{1,2}g\.[1-9]\d{0,3}gb)\S*$")


def derive_cuda_device(
    name: str,
    *,
    capability: tuple[int, int],
    sms: int,
    clock: float,
    memory_clock: float,
    bus_bits: int,
    integrated: bool = False,
) -> Machine:
    """Clocks are in Hz, as the driver reports them. A zero stands for a missing attribute."""
    version = "{}.{}".format(*capability)
    architecture = architecture_for_capability(version)
    mig = _MIG_SUFFIX.search(name)
    card = _catalog_entry(name[: mig.start()] if mig else name, version, sms, bus_bits)
    rates, findings = (card.rates, []) if card else _assumed_rates(name, version, architecture)
    if mig and card:
        bus_bits = _slice_bus(card, mig[1], bus_bits)
    device = Device(
        name=name,
        vendor="nvidia",
        kind="gpu",
        unit="SM",
        units=Amount(value=sms, cited=_DRIVER) if sms else None,
        clocks=[Clock(name="driver", value=f"{clock} Hz", cited=_DRIVER)] if clock else [],
        # An integrated GPU's driver reports a memory clock that is twice too high, or not at all.
        memory=None if integrated else _memory(memory_clock, bus_bits),
    )
    machine = machine_of(Entry(slug(name, "gpu"), device, architecture, rates, {}))
    machine.hardware |= hardware_entries(
        compute_capability=version, sms=sms, memory_clock=memory_clock or None
    )
    machine.findings = findings
    if mig or (card and card.device.units and card.device.units.value != sms):
        text = (
            f"this device has {sms} SMs and is not a whole card of the catalog's, so no published "
            "figure applies: the derived values are for its own share"
        )
        machine.findings.append(finding("part-of-a-card", text))
    elif card:
        _join_published(machine, card)
        machine.balance = balance_of(machine)
    if not any(ceiling.level == "dram" for ceiling in machine.ceilings):
        text = "the driver's attributes do not give this GPU's memory bandwidth"
        machine.findings.append(finding("memory-underivable", text, "measure it"))
    return machine


def _catalog_entry(name: str, version: str, sms: int, bus_bits: int) -> Entry | None:
    """Where one name covers unlike cards, their SMs and buses tell them apart."""
    entries = [read_entry(device_id) for device_id in matching_ids(name)]
    entries = [each.package or each for each in entries]  # a vGPU's name may hold a MIG profile
    fits = [e for e in entries if e.architecture and version in e.architecture.compute_capabilities]
    if len(fits) > 1:
        fits = [each for each in fits if _sms_and_bus(each.device) == (sms, bus_bits)]
    return fits[0] if len(fits) == 1 else None


def _sms_and_bus(device: Device) -> tuple[int, int]:
    bus = device.memory.bus if device.memory else None
    return device.units.value if device.units else 0, bus.value if bus else 0


def _assumed_rates(
    name: str, version: str, architecture: ChipDesign | None
) -> tuple[dict[str, Rate], list[Finding]]:
    if architecture is None:
        text = (
            f"the catalog has no rates for compute capability {version}, so no compute peak is "
            "derived"
        )
        return {}, [finding("unknown-architecture", text, "upgrade peakline, or measure the GPU")]
    rates = with_sparse_forms(rates_of_card(name, architecture, None))
    if all(parse_key(key).engine != "matrix" for key in architecture.rates):
        return rates, []
    if lacks_tensor_cores(name, architecture):
        assumed = "no tensor cores, going by its name"
    elif architecture.geforce and is_geforce(name):
        assumed = "the tensor rates of a GeForce, which are halved where sums are kept in fp32"
    else:
        assumed = f"the full tensor rates of {architecture.name}, which some parts cut"
    text = f"the catalog does not list this card, so it is assumed to have {assumed}"
    return rates, [finding("assumed-tensor-rate", text)]


def _slice_bus(card: Entry, profile: str, reported_bits: int) -> int:
    """A slice owns eighths of the memory channels, whether or not its driver counts only those."""
    memory = card.device.memory
    if not (memory and memory.bus and memory.capacity) or reported_bits < memory.bus.value:
        return reported_bits
    return int(reported_bits * mig_memory_share(card, profile))


def _memory(clock: float, bus_bits: int) -> Memory | None:
    if not (clock and bus_bits):
        return None
    # The driver scales every memory type's clock to half its transfer rate.
    rate = PinRate(value=f"{clock} Hz", transfers_per_clock=2, cited=_DRIVER)
    return Memory(bus=Amount(value=bus_bits, cited=_DRIVER), rate=rate)


def _join_published(machine: Machine, card: Entry) -> None:
    listed = catalog_machine(card.id, machine.name)
    machine.id, machine.note = listed.id, listed.note
    machine.findings += [each for each in listed.findings if each.rule in _OF_THE_NAME]
    machine.hardware = listed.hardware | machine.hardware
    live = {ceiling.id: ceiling for ceiling in machine.ceilings}
    joined = {
        c.id: replace(c, derived=live[c.id].derived, explanation=None) if c.id in live else c
        for c in listed.ceilings
    }
    machine.ceilings = list((joined | {k: c for k, c in live.items() if k not in joined}).values())
    gaps: dict[tuple[str, str], list[Ceiling]] = defaultdict(list)
    for ceiling in machine.ceilings:
        if ceiling.id in live and (gap := _gap(card, ceiling)):
            ceiling.explanation = gap[1]
            gaps[gap].append(ceiling)
    for (rule, explanation), ceilings in gaps.items():
        labels = ", ".join([label_of(c) for c in ceilings if not c.sparse] or ["sparse peaks"])
        text, ids = f"{labels}: {explanation}", [c.id for c in ceilings]
        machine.findings.append(finding(rule, text, ceilings=ids, id=f"{rule}-{ids[0]}"))


def _gap(card: Entry, ceiling: Ceiling) -> tuple[str, str] | None:
    """The rule and the explanation, if the derived value is not the published one."""
    published, derived = ceiling.published, ceiling.derived
    if not (published and derived) or is_reconciled(derived.value, band_of(published)):
        return None
    clock = clock_for(card.device, ceiling)
    rated = published.clock or (hertz(clock) if clock else None)
    band = band_of(published)
    if derived.clock and rated and is_reconciled(derived.value * rated / derived.clock, band):
        return "driver-clock", (
            f"derived at the driver's {format_clock(derived.clock)}, published at "
            f"{format_clock(rated)} ({format_gap(derived.clock / rated - 1)})"
        )
    outcome = reconcile(derived, band)
    return "published-differs", f"the driver's parts differ by {outcome.gap:+.0%}: {outcome.cause}"
