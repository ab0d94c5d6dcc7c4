"""Checks what the schema's types cannot, and joins a device with its architecture and sources."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import asdict, replace

from peakline.catalog.geforce import rates_of_card
from peakline.catalog.parts import Entry, parse_key, pin_terms, twin_key
from peakline.catalog.ratings import capacity_bytes, data_bytes, link_ceiling, watts
from peakline.catalog.schema import ChipDesign, Claim, Device, Document, Fact, Memory, Rate
from peakline.derive.bands import band_of, printed_band
from peakline.model.ceiling import Published, Source, unit_of
from peakline.model.errors import PeaklineError, blaming
from peakline.model.quantities import (
    BYTE_RATE,
    FLOP_RATE,
    FREQUENCY,
    parse_quantity,
    read_quantity,
)
from peakline.model.text import quoted

Documents = Mapping[str, Document]

# A figure outside these has the wrong prefix, as in "1.98 MHz".
_SLOWEST_CLOCK, _FASTEST_CLOCK = 1e7, 1e11


def cite(source: str, documents: Documents) -> Source:
    if not (document := documents.get(source)):
        raise PeaklineError(
            f"source {quoted(source)} is not defined: add [sources.{source}] with its title"
        )
    fields = asdict(document)
    if command := fields.pop("command"):
        fields["title"] += f" (run: {command})"
    return Source(id=source, **fields)


def cite_fact(field: str, fact: Fact | None, documents: Documents) -> None:
    if fact is None:
        return
    with blaming(field):
        if not (fact.source or fact.inferred):
            raise PeaklineError('has no source: add source = "ID", or inferred = "how"')
        fact.cited = cite(fact.source, documents) if fact.source else None


def checked_rates(rates: Mapping[str, Rate], documents: Documents) -> dict[str, Rate]:
    checked = {}
    for key, rate in rates.items():
        with blaming(f"rates.{key}"):
            ceiling = parse_key(key)
            if ceiling.kind != "compute":
                raise PeaklineError("a bandwidth has no rate: describe it under [memory]")
            if ceiling.id in checked:
                raise PeaklineError(f"{ceiling.id} is given twice: keep one")
            for each in (rate, *rate.alternatives):
                if sum(map(bool, (each.ops, each.lanes, each.array))) != 1:
                    raise PeaklineError("give exactly one of ops, lanes and array")
        cite_fact(f"rates.{key}", rate, documents)
        for alternative in rate.alternatives:
            cite_fact(f"rates.{key}.alternatives", alternative, documents)
        checked[ceiling.id] = rate
    return checked


def with_sparse_forms(rates: Mapping[str, Rate]) -> dict[str, Rate]:
    gaining = {twin_key(key, sparse=True): rate for key, rate in rates.items() if rate.sparsity}
    return gaining | dict(rates)


def join(
    device_id: str, device: Device, architecture: ChipDesign | None, documents: Documents
) -> Entry:
    cite_fact("units", device.units, documents)
    for index, clock in enumerate(device.clocks):
        cite_fact(f"clocks[{index}]", clock, documents)
        with blaming(f"clocks[{index}].value"):
            _parse_clock(clock.value)
        clock.ceilings = _ceiling_ids(f"clocks[{index}].ceilings", clock.ceilings)
    for index, known in enumerate(device.known):
        known.ceilings = _ceiling_ids(f"known[{index}].ceilings", known.ceilings)
    memory = device.memory or Memory()
    cite_fact("memory.bus", memory.bus, documents)
    cite_fact("memory.rate", memory.rate, documents)
    with blaming("memory.source"):
        memory.cited = cite(memory.source, documents) if memory.source else None
    with blaming("memory.capacity"):
        size = data_bytes(memory)
        for other in memory.other_capacities:
            capacity_bytes(other)
    check_ratings(device, documents)
    if memory.rate:
        with blaming("memory.rate"):
            pin_terms(memory.rate)
    own = checked_rates(device.rates, documents)
    # A part's own rate replaces the architecture's sparse one too.
    dropped = {*own, *_ceiling_ids("unsupported", device.unsupported)}
    names = "\n".join((device.name, *device.names, *device.reported))
    offered = rates_of_card(names, architecture, device.geforce) if architecture else {}
    inherited = {
        key: rate
        for key, rate in with_sparse_forms(offered).items()
        if key not in dropped and twin_key(key, sparse=False) not in dropped
    }
    rates = inherited | with_sparse_forms(own)
    claims = _claims(device, rates, documents)
    if device.link and "interconnect" in claims:
        raise PeaklineError("link: the interconnect has a claim too: keep one")
    return Entry(device_id, device, architecture, rates, claims, None, size)


def check_ratings(device: Device, documents: Documents) -> None:
    for field in ("power", "link", "mig"):
        cite_fact(field, getattr(device, field), documents)
    if device.power:
        with blaming("power.value"):
            watts(device.power)
    if device.link:
        with blaming("link"):
            link_ceiling(device.link)
    for profile in device.mig.sms if device.mig else ():
        if not re.fullmatch(r"[1-8]g\.[1-9][0-9]{0,2}gb", profile):
            raise PeaklineError(
                f'mig.sms: {quoted(profile)} is no profile: write it like "1g.10gb"'
            )


def fraction_of(claim: Published, divisor: float, note: str) -> Published:
    """A figure that follows from a printed one, and was not itself printed."""
    value, low, high = band_of(claim).over(divisor)
    return replace(claim, value=value, low=low, high=high, printed=None, note=note)


def standing(claim: Published) -> tuple[bool, bool, int]:
    """Sorts claims: the vendor's first, final before preliminary, then by the most digits."""
    assert claim.source
    return claim.source.origin != "vendor", claim.source.preliminary, -band_of(claim).digits


def _claims(
    device: Device, rates: Mapping[str, Rate], documents: Documents
) -> dict[str, list[Published]]:
    claims: dict[str, list[Published]] = {}
    for source_id, figures in device.claims.items():
        with blaming(f"claims.{source_id}"):
            source = cite(source_id, documents)
        for key, figure in figures.items():
            with blaming(f"claims.{source_id}.{key}"):
                ceiling = parse_key(key)
                if ceiling.variant and ceiling.id not in rates:
                    raise PeaklineError(
                        f"no rate has the variant {quoted(ceiling.variant)}: correct it, or add one"
                    )
                claim = Claim(value=figure) if isinstance(figure, str) else figure
                claims.setdefault(ceiling.id, []).append(
                    _published(claim, unit_of(ceiling), source)
                )
    return {key: sorted(group, key=standing) for key, group in claims.items()}


def _published(claim: Claim, unit: str, source: Source) -> Published:
    quantity = read_quantity(claim.value, BYTE_RATE if unit == "B/s" else FLOP_RATE)
    value, low, high = printed_band(quantity, claim.digits)
    return Published(
        value=value,
        printed=claim.value,
        low=low,
        high=high,
        clock=_parse_clock(claim.clock) if claim.clock else None,
        source=source,
        note=claim.note,
    )


def _parse_clock(text: str) -> float:
    if not _SLOWEST_CLOCK <= (hertz := parse_quantity(text, FREQUENCY)) <= _FASTEST_CLOCK:
        raise PeaklineError(f"{quoted(text)} is no processor's clock: check its unit")
    return hertz


def _ceiling_ids(field: str, keys: Iterable[str]) -> list[str]:
    ids = []
    for key in keys:
        with blaming(f"{field}: {quoted(key)}"):
            ids.append(parse_key(key).id)
    return ids
