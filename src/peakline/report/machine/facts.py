"""What a Machine holds besides its ceilings' values, in words that every report shares."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from peakline.derive.memory import supported_memory
from peakline.model.caveats import MARKS
from peakline.model.ceiling import Ceiling, label_of, unit_of
from peakline.model.formatting import format_quantity
from peakline.model.grouping import grouped
from peakline.model.hardware import read_hardware, unit_count
from peakline.model.machine import Machine
from peakline.model.selection import main_ceilings
from peakline.model.text import counted
from peakline.report.machine.table import cores_of, name_with_cores

Fact = tuple[str, str]  # a label and its text
_Point = TypeVar("_Point")


def hardware_facts(machine: Machine, *, brief: bool = False) -> Iterator[str]:
    hardware = read_hardware(machine.hardware)
    if machine.architecture and machine.architecture not in machine.name:
        yield machine.architecture
    if units := unit_count(hardware):
        yield counted(*units)
    if (nodes := hardware["numa_nodes"] or 1) > 1:
        yield counted(nodes, "NUMA node")
    if memory := " ".join(filter(None, (hardware["memory_capacity"], hardware["memory_type"]))):
        yield memory
    loaded = [c for c in machine.ceilings if c.kind == "compute" and c.measured and not c.variant]
    busiest = max(loaded, key=lambda ceiling: ceiling.threads or 0, default=None)
    if busiest and busiest.isa and machine.kind == "cpu":
        yield busiest.isa.upper()
    if busiest and busiest.measured and busiest.measured.clock:
        nominal = hardware["nominal_clock"]
        aside = (
            f" (the OS says {format_quantity(nominal, 'Hz', 3)})" if nominal and not brief else ""
        )
        yield f"{format_quantity(busiest.measured.clock, 'Hz', 3)} under load{aside}"


def dram_triad(machine: Machine) -> Ceiling | None:
    triads = (c for c in main_ceilings(machine) if (c.level, c.pattern) == ("dram", "triad"))
    return next(triads, None)


def memory_limit(machine: Machine) -> Iterator[Fact]:
    """The part that a measured host has, and the most that its memory can be."""
    hardware, most = read_hardware(machine.hardware), supported_memory(machine)
    if not (hardware["part"] and hardware["memory_limit"] and most):
        return
    sockets, limit = hardware["sockets"], hardware["memory_limit"]
    # A guest cannot count its host's sockets, and has the figure of one.
    counted_parts = sockets or hardware["count"]
    part = f"{counted_parts}x {hardware['part']}" if counted_parts else f"one {hardware['part']}"
    text = f"{part}: at most {format_quantity(limit, 'B/s')} ({most})"
    triad = dram_triad(machine)
    if speed := hardware["mrdimm_speed"]:
        text += f", {format_quantity(limit * speed / most.speed, 'B/s')} with MRDIMMs"
    elif sockets and triad and triad.measured and triad.threads == hardware["part_cores"]:
        text += f"; triad reaches {triad.measured.value / limit:.0%}"
    yield "memory", text


def span_of(texts: Sequence[str]) -> str:
    """From the first to the last, or the one if they are equal."""
    return " to ".join(dict.fromkeys([*texts[:1], *texts[-1:]]))


def dates_of(runs: Iterable[Machine]) -> str:
    times = (run.provenance.time for run in runs if run.provenance)
    return span_of(sorted(filter(None, times)))


def working_set_span(ceilings: Iterable[Ceiling]) -> str:
    sizes = sorted(filter(None, (ceiling.working_set for ceiling in ceilings)))
    return span_of([format_quantity(size, "B", 3) for size in sizes])


def working_sets(machine: Machine) -> Iterator[Fact]:
    teams: dict[str, dict[str, list[Ceiling]]] = {}
    for ceiling in machine.ceilings:
        if ceiling.level and ceiling.working_set and ceiling.measured:
            team = f"{cores_of(ceiling)}: " if ceiling.threads else ""
            teams.setdefault(team, {}).setdefault(ceiling.level.upper(), []).append(ceiling)
    for team, levels in teams.items():
        sizes = (f"{level} {working_set_span(each)}" for level, each in levels.items())
        yield "working sets", team + " · ".join(sizes)


def observations(machine: Machine) -> list[Fact]:
    """What was measured besides the ceilings."""
    return [*_latencies(machine), *bandwidth_curve(machine), *sustained_load(machine)]


def _latencies(machine: Machine) -> Iterator[Fact]:
    if machine.latencies:
        times = (
            f"{each.level.upper()} {format_quantity(each.seconds, 's', 3)}"
            + MARKS["unsettled"] * (not each.settled)
            for each in machine.latencies
        )
        yield "latency", " · ".join(times)


def curves(machine: Machine) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """Each pattern and team, with its working sets and their rates."""
    series = grouped(machine.curve, lambda point: (point.threads, point.pattern))
    for (threads, pattern), points in sorted(series.items()):
        name = f"{pattern}, {counted(threads, 'core')}"
        yield name, sorted((point.working_set, point.value) for point in points)


def bandwidth_curve(machine: Machine) -> Iterator[Fact]:
    for which, points in curves(machine):
        rates = (
            f"{format_quantity(rate, 'B/s', 3)} at {format_quantity(size, 'B', 3)}"
            for size, rate in _spaced(points, steps=5)
        )
        yield "curve", f"{which}: {' · '.join(rates)} (--plot draws all {len(points)})"


def sustained_load(machine: Machine, steps: int = 6) -> Iterator[Fact]:
    for point in _spaced(machine.sustained, steps):
        label, unit = label_and_unit(machine, point.ceiling)
        clock = f" at {format_quantity(point.clock, 'Hz', 3)}" if point.clock else ""
        rate = format_quantity(point.value, unit)
        yield f"after {point.seconds:.1f} s", f"{label} holds {rate}{clock}"


def label_and_unit(machine: Machine, ceiling_id: str) -> tuple[str, str]:
    ceiling = next((each for each in machine.ceilings if each.id == ceiling_id), None)
    return (label_of(ceiling), unit_of(ceiling)) if ceiling else (ceiling_id, "FLOP/s")


def _spaced(points: Sequence[_Point], steps: int) -> list[_Point]:
    """The first, the last, and evenly spaced ones between."""
    places = {round(step * (len(points) - 1) / steps) for step in range(steps + 1)}
    return [point for place, point in enumerate(points) if place in places]


def fastest_kernels(machine: Machine) -> Iterator[Fact]:
    """The shape of each ceiling's kernel, and the conditions that it met."""
    for ceiling in machine.ceilings:
        if measured := ceiling.measured:
            size = {"working set": working_set_span([ceiling])}
            entries = (size | measured.shape | measured.conditions).items()
            if shape := ", ".join(_entry(key, value) for key, value in entries if value):
                yield name_with_cores(ceiling), f"kernel: {shape}"


def _entry(key: str, value: object) -> str:
    name = key.replace("_", " ")
    if value is True:
        return name
    if isinstance(value, float) and name.endswith(" seconds"):
        return f"{name.removesuffix(' seconds')} {format_quantity(value, 's', 3)}"
    return f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
