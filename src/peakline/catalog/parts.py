"""From a device's parts to the terms of each of its ceilings."""

from collections.abc import Mapping
from math import prod
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from peakline.catalog.schema import ChipDesign, Clock, Device, Fact, PinRate, Rate
from peakline.derive.identities import (
    BYTES_PER_BIT,
    count_term,
    mac_term,
    multiply,
    packing_term,
    transfer_terms,
)
from peakline.model.ceiling import (
    MEMORY_LEVELS,
    Ceiling,
    Derived,
    Published,
    Reported,
    Term,
    unit_of,
)
from peakline.model.dtypes import DTYPES, find_dtype
from peakline.model.errors import PeaklineError
from peakline.model.quantities import FREQUENCY, parse_quantity
from peakline.model.selection import parse_engine

LEVELS = (*MEMORY_LEVELS, "pcie", "interconnect")


class Entry(NamedTuple):
    """A device file, checked and joined with its architecture and its sources."""

    id: str
    device: Device
    architecture: ChipDesign | None
    rates: dict[str, Rate]  # by ceiling id, the sparse ones too
    claims: dict[str, list[Published]]  # by ceiling id, the one to stand by first
    package: "Entry | None" = None  # of which this is one die or one slice
    memory_bytes: int | None = None
    reported: Mapping[str, Reported] = MappingProxyType({})  # by ceiling id

    @property
    def unit(self) -> str:
        return self.device.unit or (self.architecture.unit if self.architecture else "unit")

    @property
    def named_clocks(self) -> dict[str, float]:
        return {clock.name: hertz(clock) for clock in self.device.clocks}

    @property
    def matrix_engine(self) -> str:
        return self.architecture.matrix_engine if self.architecture else "engine"


def parse_key(key: str) -> Ceiling:
    """The empty ceiling that a key such as "bf16-matrix-sparse" or "dram" names."""
    first, *rest = key.strip().lower().split("-")
    if first in LEVELS and not rest:
        return Ceiling(kind="bandwidth", level=first)
    if not (dtype := find_dtype(first)) or not rest:
        raise PeaklineError(
            f"unknown ceiling: use DTYPE-vector, DTYPE-matrix or DTYPE-matrix-sparse with one of "
            f"{', '.join(DTYPES)}, or one of {', '.join(LEVELS)}"
        )
    return Ceiling(
        kind="compute",
        dtype=dtype,
        engine=parse_engine(rest[0]),
        sparse="sparse" in rest[1:],
        variant="-".join(word for word in rest[1:] if word != "sparse") or None,
    )


def twin_key(key: str, *, sparse: bool) -> str:
    """The sparse or the dense form of a compute ceiling. A bandwidth has only one."""
    ceiling = parse_key(key)
    return replace(ceiling, id="", sparse=sparse and ceiling.kind == "compute").id


def ops_per_clock(rate: Rate) -> float:
    """The dense operations of one unit in one clock."""
    return prod(term.value for term in rate_terms(rate))


def rate_terms(
    rate: Rate, operation: str = "OP", unit: str = "unit", engine: str = "engine"
) -> list[Term]:
    terms = []
    if rate.engines:
        terms.append(count_term("engines", rate.engines, engine))
        unit = engine
    if rate.array:
        rows, columns = rate.array
        terms.append(Term(name="rows", value=rows))
        terms += [Term(name="columns", value=columns, unit="cells"), mac_term(operation, "cell")]
    elif rate.lanes:
        terms.append(Term(name="lanes", value=rate.lanes, unit=f"lanes/{unit}"))
        terms.append(mac_term(operation, "lane"))
    elif rate.ops:
        terms.append(Term(name="ops_per_clock", value=rate.ops, unit=f"{operation}/{unit}/cycle"))
    if rate.packed:
        terms.append(packing_term(rate.packed))
    return vouched(terms, rate)


def per_clock_terms(entry: Entry, ceiling: Ceiling, rate: Rate | None = None) -> list[Term]:
    """All the terms of a compute ceiling but its clock, or none if one of them is unknown."""
    rate, units = rate or entry.rates.get(ceiling.id), entry.device.units
    if not (rate and units):
        return []
    terms = vouched([count_term("units", units.value, entry.unit)], units)
    operation = unit_of(ceiling).removesuffix("/s")
    terms += rate_terms(rate, operation, entry.unit, entry.matrix_engine)
    if ceiling.sparse and rate.sparsity:
        terms += vouched([Term(name="sparsity", value=rate.sparsity, unit="(sparse)")], rate)
    return terms


def clock_for(device: Device, ceiling: Ceiling) -> Clock | None:
    for key in (ceiling.id, f"{ceiling.dtype}-{ceiling.engine}"):
        for clock in device.clocks:
            if key in clock.ceilings:
                return clock
    return next((clock for clock in device.clocks if not clock.ceilings), None)


def hertz(clock: Clock) -> float:
    return parse_quantity(clock.value, FREQUENCY)


def derived_of(entry: Entry, ceiling: Ceiling, claim: Published | None = None) -> Derived | None:
    """The product of a ceiling's terms, if all are known. A claim may bring its own clock."""
    if ceiling.kind == "bandwidth":
        return _memory_bandwidth(entry.device) if ceiling.level == "dram" else None
    terms, clock = per_clock_terms(entry, ceiling), clock_for(entry.device, ceiling)
    if terms and claim and claim.clock:
        terms.append(Term(name="clock", value=claim.clock, unit="Hz", source=claim.source))
    elif terms and clock:
        terms += vouched([Term(name="clock", value=hertz(clock), unit="Hz")], clock)
    else:
        return None
    return multiply(terms)


def facts_of(entry: Entry, ceiling: Ceiling) -> dict[str, Fact | None]:
    """What a derivation of this ceiling needs, by its name for people."""
    device = entry.device
    if ceiling.kind == "compute":
        return {
            f"{entry.unit} count": device.units,
            "per-clock rate": entry.rates.get(ceiling.id),
            "clock": clock_for(device, ceiling),
        }
    memory = device.memory if ceiling.level == "dram" else None
    return {
        "bus width": memory.bus if memory else None,
        "transfer rate": memory.rate if memory else None,
    }


def _memory_bandwidth(device: Device) -> Derived | None:
    if not (device.memory and (bus := device.memory.bus) and (rate := device.memory.rate)):
        return None
    width = vouched([Term(name="bus", value=bus.value, unit="bit")], bus)
    return multiply([*width, *vouched(pin_terms(rate), rate), BYTES_PER_BIT])


def pin_terms(rate: PinRate) -> list[Term]:
    return transfer_terms(rate.value, rate.transfers_per_clock, "transfers_per_clock")


def vouched(terms: list[Term], fact: Fact) -> list[Term]:
    """The terms, with the source of the fact that they come from."""
    return [replace(term, source=fact.cited, inferred=bool(fact.inferred)) for term in terms]
