"""A CPU's ceilings on some of its cores, whether or not that many were measured."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from peakline.model.ceiling import Ceiling, kind_of
from peakline.model.grouping import grouped
from peakline.model.hardware import read_hardware, unit_count
from peakline.model.machine import Machine
from peakline.model.selection import MEASURED_FIRST, reading_of
from peakline.model.text import counted

PRIVATE_CACHES = ("l1", "l2")


def measured_threads(machine: Machine) -> list[int]:
    return sorted({ceiling.threads for ceiling in machine.ceilings if ceiling.threads})


def cores_of(machine: Machine) -> int | None:
    """How many threads its highest ceilings take. An accelerator has no such number."""
    if counts := measured_threads(machine):
        return counts[-1]
    units = unit_count(read_hardware(machine.hardware)) if machine.kind == "cpu" else None
    return units[0] if units else None


def on_threads(machine: Machine, threads: int) -> Machine:
    """Each ceiling stays an upper limit: no core gets faster when others join it."""
    ceilings, cores = machine.ceilings, cores_of(machine)
    if not measured_threads(machine):
        ceilings = [replace(c, threads=cores) if _is_per_core(c) else c for c in ceilings]
    kinds = grouped((ceiling for ceiling in ceilings if ceiling.threads), kind_of)
    chosen = [each for alike in kinds.values() for each in _for_threads(alike, threads)]
    return replace(machine, ceilings=[*chosen, *(c for c in ceilings if not c.threads)])


def _for_threads(alike: Sequence[Ceiling], threads: int) -> Iterator[Ceiling]:
    if exact := [ceiling for ceiling in alike if ceiling.threads == threads]:
        yield from exact
        return
    rising = sorted(alike, key=lambda ceiling: (ceiling.threads, _rate(ceiling)))
    fewer = next((c for c in reversed(rising) if (c.threads or 0) < threads), None)
    more = next((c for c in rising if (c.threads or 0) > threads and _rate(c)), None)
    if more and fewer and _rate(fewer):
        scaled_up = _rate(fewer) * threads / (fewer.threads or 1)
        source = f"estimated from {fewer.threads} and {more.threads} threads"
        yield _scaled(more, min(scaled_up / _rate(more), 1.0), threads, source)
    elif more and _is_per_core(more):
        source = f"a share of {counted(more.threads or 1, 'core')}"
        yield _scaled(more, threads / (more.threads or 1), threads, source)
    elif more:
        yield more  # nothing tells what fewer cores draw from a shared level


def _is_per_core(ceiling: Ceiling) -> bool:
    return ceiling.kind == "compute" or ceiling.level in PRIVATE_CACHES


def _rate(ceiling: Ceiling) -> float:
    return reading.value if (reading := reading_of(ceiling)) else 0.0


def _scaled(ceiling: Ceiling, factor: float, threads: int, source: str) -> Ceiling:
    entries = {basis: getattr(ceiling, basis) for basis in MEASURED_FIRST}
    values = {str(b): replace(e, value=e.value * factor) for b, e in entries.items() if e}
    if measured := values.get("measured"):
        measured.samples = [sample * factor for sample in measured.samples]
    condition = ", ".join(filter(None, (ceiling.condition, source)))
    return replace(ceiling, threads=threads, condition=condition, **values)
