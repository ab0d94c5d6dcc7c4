"""A machine beside what others reached: on the same device, or in its family."""

from collections.abc import Iterator
from math import log

from peakline.catalog.lookup import matching_ids
from peakline.catalog.machines import catalog_machine
from peakline.catalog.reported import reported_ids
from peakline.catalog.store import read_entry, read_heading
from peakline.derive.totals import total_of
from peakline.model.ceiling import Ceiling, label_of, on_paper, unit_of
from peakline.model.findings import Finding, finding
from peakline.model.formatting import format_quantity
from peakline.model.hardware import count_of, read_hardware, unit_count
from peakline.model.machine import Machine

# The least share of a reported value that is normal. A product's rate varies with its shape.
_NORMAL = {"bandwidth": 0.85, "compute": 0.75}
_WRITE_ALLOCATE = 0.75  # what is left of a CPU's triad if each store reads its line first
_ALL_REDUCE_BYTES = 256 << 20  # of the reported runs: smaller messages are slower
_REMEDIES = {
    "cpu": "check that every memory channel is filled, and that threads use their own NUMA node",
    "interconnect": "check that every link is up, and that NCCL uses them",
    "gpu": "check the clocks, the power limit, the cooling, and that nothing else used the device",
}
_MEMORY_KINDS = ("HBM", "LPDDR", "GDDR", "DDR")


def relatives_of(machine: Machine) -> list[Machine]:
    """Devices of its architecture and kind of memory that others ran, the nearest in size first."""
    alike = (each for each in reported_ids() if read_heading(each).kind == machine.kind)
    family = (
        catalog_machine(each)
        for each in alike
        if (design := read_entry(each).architecture) and design.name == machine.architecture
    )
    return sorted(
        (each for each in family if _memory_kind(each) == _memory_kind(machine)),
        key=lambda each: abs(log(_size(each) / _size(machine))),
    )


def _memory_kind(machine: Machine) -> str | None:
    name = (read_hardware(machine.hardware)["memory_type"] or "").upper()
    usual = "DDR" if machine.kind == "cpu" else None
    return next((kind for kind in _MEMORY_KINDS if kind in name), usual)


def _size(machine: Machine) -> float:
    units = unit_count(read_hardware(machine.hardware))
    return max(1, units[0] / count_of(machine.hardware)) if units else 1


def set_beside_reported(machine: Machine) -> Machine:
    """Gives a measurement of a whole catalog device the reported values, and a verdict on each."""
    if not (known := _device_of(machine)):
        return machine
    for theirs in (each for each in known.ceilings if each.reported):
        ours = [c for c in machine.ceilings if _is_like(c, theirs, known)]
        for ceiling in ours:
            ceiling.reported = theirs.reported
        machine.findings += _verdict(ours, theirs, known)
    return machine


def _device_of(machine: Machine) -> Machine | None:
    hardware, ids = read_hardware(machine.hardware), matching_ids(machine.name)
    partial = any(each.rule == "part-of-a-card" for each in machine.findings)
    if len(ids) != 1 or partial or (hardware["virtual"] and machine.kind == "cpu"):
        return None
    known = catalog_machine(ids[0], machine.name)
    if known.kind == "cpu":
        return total_of(known, hardware["sockets"]) if hardware["sockets"] else None
    return known if machine.kind != "cpu" and count_of(machine.hardware) == 1 else None


def _is_like(ours: Ceiling, theirs: Ceiling, known: Machine) -> bool:
    assert theirs.reported
    if any(getattr(ours, key) != getattr(theirs, key) for key in ("dtype", "engine", "level")):
        return False
    if known.kind == "cpu":  # on all its cores, and not with other memory
        same = not ours.derived or abs(ours.derived.value / (on_paper(theirs) or 1) - 1) < 0.01
        return same and ours.threads == (known.hardware.get("units") or 0)
    if ours.variant == "all-reduce":
        devices = ours.measured and ours.measured.conditions.get("devices")
        large = (ours.working_set or _ALL_REDUCE_BYTES) >= _ALL_REDUCE_BYTES
        return large and devices == theirs.reported.devices
    if ours.level == "interconnect":
        return not ours.measured  # a copy between two devices is no all-reduce
    return not ours.sparse and ours.variant in (None, "library-gemm")


def _verdict(ours: list[Ceiling], theirs: Ceiling, known: Machine) -> Iterator[Finding]:
    """A loop of matrix instructions is no matrix product, so only a library's is judged."""
    assert theirs.reported
    reported = theirs.reported
    runs = [(c, c.measured.value) for c in ours if c.measured and (c.level or c.variant)]
    if not runs:
        return
    ceiling, value = max(runs, key=lambda run: (run[0].pattern == reported.pattern, run[1]))
    share, least, unit = value / reported.value, _NORMAL[ceiling.kind], unit_of(ceiling)
    if known.kind == "cpu" and ceiling.pattern != "read":
        least *= _WRITE_ALLOCATE
    verdict = "is normal" if share >= least else f"is {1 - share:.0%} below what others reach"
    cause = (
        f"{label_of(ceiling)} {verdict}: {format_quantity(value, unit)}, against "
        f"{format_quantity(reported.value, unit)} reported for {known.name}"
    )
    cure = _REMEDIES.get(ceiling.level or "") or _REMEDIES.get(known.kind or "", _REMEDIES["gpu"])
    rule, remedy = ("as-reported", None) if share >= least else ("below-reported", cure)
    figures = {"share": share, "reported": reported.value}
    yield finding(
        rule, cause, remedy, id=f"{rule}-{ceiling.id}", ceilings=[ceiling.id], figures=figures
    )
