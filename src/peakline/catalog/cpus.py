"""Which microarchitecture a CPU is, and what one of its cores can do in a cycle."""

from typing import NamedTuple

from peakline.catalog.parts import ops_per_clock, parse_key
from peakline.catalog.schema import CoreDesign, CpuMatch
from peakline.catalog.store import ids_in, read_architecture
from peakline.model.ceiling import Engine, Source

_FOLDER = "microarchitectures"


class CpuIdentity(NamedTuple):
    """x86 has its vendor id, family and model; Arm its implementer ("0x41") and part number."""

    vendor: str
    family: int | None
    model: int | None
    brand: str = ""
    core_class: str | None = None


class Microarchitecture(NamedTuple):
    id: str
    name: str
    source: Source
    core: CoreDesign
    # Operations per core per cycle by dtype and engine, ascending; several where the part decides.
    rates: dict[tuple[str, Engine], tuple[float, ...]]


def microarchitectures() -> list[Microarchitecture]:
    return [_microarchitecture(each) for each in ids_in(_FOLDER)]


def identify_cpu(identity: CpuIdentity) -> Microarchitecture | None:
    """Where several fit, one that names the brand wins, and the longest brand first."""
    fitting = [
        (len(match.brand or ""), each)
        for each in microarchitectures()
        for match in each.core.match
        if _fits(match, identity)
    ]
    return max(fitting)[1] if fitting else None


def _fits(match: CpuMatch, cpu: CpuIdentity) -> bool:
    ranges = [(each, each) if isinstance(each, int) else each for each in match.models]
    return (
        (match.vendor is None or match.vendor.lower() == cpu.vendor.lower())
        and match.family in (None, cpu.family)
        and (not ranges or any(cpu.model in range(low, high + 1) for low, high in ranges))
        and (match.brand is None or f" {match.brand} ".lower() in f" {cpu.brand} ".lower())
        and match.core_class in (None, cpu.core_class or "performance")
    )


def _microarchitecture(architecture_id: str) -> Microarchitecture:
    architecture = read_architecture(_FOLDER, architecture_id)
    core, rates = architecture.cpu, {}
    assert core, f"{architecture_id} needs a [cpu] table"
    for key, rate in architecture.rates.items():
        ceiling = parse_key(key)
        if ceiling.dtype and ceiling.engine and not ceiling.variant:
            choices = sorted({ops_per_clock(rate), *rate.some_parts})
            rates[ceiling.dtype, ceiling.engine] = tuple(choices)
    return Microarchitecture(
        id=architecture_id,
        name=architecture.name,
        source=core.cited or Source(id="inferred", title=f"inferred: {core.inferred}"),
        core=core,
        rates=rates,
    )
