"""Finds and reads the catalog's files."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from peakline.catalog.cpu_table import cpu_device, cpu_heading, cpu_rows
from peakline.catalog.decoding import DATA, convert, parse_toml, read_data
from peakline.catalog.entries import check_ratings, checked_rates, cite_fact, join
from peakline.catalog.geforce import tensor_rate_doubt
from peakline.catalog.parts import Entry, derived_of, parse_key
from peakline.catalog.reported import reported_on
from peakline.catalog.schema import ChipDesign, Device, Document, Heading, Package
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import read_text
from peakline.model.options import command
from peakline.model.text import quoted

DEVICE_FILE_LIMIT = 100_000
MIG_INFIX = "-mig-"


@cache
def ids_in(folder: str) -> tuple[str, ...]:
    return tuple(sorted(file.stem for file in (DATA / folder).glob("*.toml")))


@cache
def device_ids() -> tuple[str, ...]:
    return tuple(sorted((*described_ids(), *cpu_rows())))


@cache
def described_ids() -> tuple[str, ...]:
    """The devices that are no rows of the CPUs' table."""
    return tuple(sorted((*ids_in("devices"), *_members())))


def is_device_id(text: str) -> bool:
    return text in ids_in("devices") or text in device_ids()


@cache
def read_heading(device_id: str) -> Heading:
    with blaming(device_id):
        return convert(_table(device_id, heading=True), Heading)


@cache
def read_entry(device_id: str) -> Entry:
    card, _, profile = device_id.partition(MIG_INFIX)
    if profile:
        from peakline.catalog.shares import slice_of

        return slice_of(read_entry(card), device_id, profile)
    with blaming(device_id):
        entry = _decode_entry(device_id, _table(device_id))
        return entry._replace(reported=dict(reported_on(device_id)))


def read_device_file(path: str | os.PathLike[str]) -> Entry:
    text = read_text(path, DEVICE_FILE_LIMIT)
    with blaming(str(path)):
        entry = _decode_entry(Path(path).stem, parse_toml(text))
    if doubt := tensor_rate_doubt(entry):
        entry.device.note = " ".join(filter(None, (entry.device.note, doubt)))
    return entry


@cache
def read_architecture(folder: str, architecture_id: str) -> ChipDesign:
    with blaming(f"{folder}/{architecture_id}.toml"):
        architecture = convert(read_data(f"{folder}/{architecture_id}"), ChipDesign)
        documents = _vendor_documents(architecture.vendor) | architecture.sources
        architecture.rates = checked_rates(architecture.rates, documents)
        architecture.geforce = checked_rates(architecture.geforce, documents)
        cite_fact("cpu", architecture.cpu, documents)
        cite_fact("cpu.l2", architecture.cpu.l2 if architecture.cpu else None, documents)
    return architecture


def architecture_for_capability(capability: str) -> ChipDesign | None:
    """The architecture of a CUDA compute capability such as "9.0"."""
    every = (read_architecture("architectures", each) for each in ids_in("architectures"))
    return next((each for each in every if capability in each.compute_capabilities), None)


@cache
def _members() -> dict[str, dict[str, Any]]:
    """A family's file holds what its devices share, then a short table for each device."""
    members: dict[str, dict[str, Any]] = {}
    for family in ids_in("families"):
        file = read_data(f"families/{family}")
        own = {key: each for key, each in file.items() if isinstance(each, dict) and "name" in each}
        own.pop("link", None)  # a shared link has a name too
        shared = {key: each for key, each in file.items() if key not in own}
        members |= {device_id: _member(shared, table) for device_id, table in own.items()}
    return members


def _member(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """What a device file of its own would hold. A part without a source has the one in `source`."""
    joined = {key: shared[key] | own.get(key, {}) for key in ("memory", "rates") if key in shared}
    table = shared | own | joined
    source, memory = table.pop("source", None), table.get("memory", {})
    for holder, key in ((table, "units"), (table, "power"), (memory, "bus"), (memory, "rate")):
        if key in holder:
            holder[key] = _sourced(holder[key], "value", source)
    if "link" in table:
        table["link"] = _sourced(table["link"], "name", source)
    if "capacity" in memory:
        memory.setdefault("source", source)
    clocks = table.get("clocks", {}).items()
    table["clocks"] = [{"name": name} | _sourced(each, "value", source) for name, each in clocks]
    return table


def _sourced(fact: object, key: str, source: str | None) -> dict[str, Any]:
    table = fact if isinstance(fact, dict) else {key: fact}
    return table if "inferred" in table else {"source": source} | table


def _table(device_id: str, *, heading: bool = False) -> dict[str, Any]:
    """With `heading`, the keys that do not name the device may be missing."""
    if device_id in ids_in("devices"):
        return read_data(f"devices/{device_id}")
    if row := cpu_rows().get(device_id):
        if heading:
            return cpu_heading(row)
        core = read_architecture("microarchitectures", row.family["architecture"])
        return cpu_device(row, core)
    return _members()[device_id]


def _decode_entry(device_id: str, table: dict[str, Any]) -> Entry:
    device = convert(table, Device)
    documents = _vendor_documents(device.vendor) | device.sources
    if device.part_of:
        from peakline.catalog.shares import die_of

        cite_fact("part_of", device.part_of, documents)
        check_ratings(device, documents)
        package = _package_of(device, device.part_of)
        return die_of(package, device_id, device, device.part_of.count)
    entry = join(device_id, device, _architecture_of(device), documents)
    derived = (derived_of(entry, parse_key(key)) for key in (*entry.rates, "dram"))
    if not (entry.claims or any(derived)):
        raise PeaklineError(
            "has no figures: add [claims.SOURCE], or all of units, [[clocks]] and [rates]"
        )
    return entry


def _architecture_of(device: Device) -> ChipDesign | None:
    if device.architecture is None:
        return None
    folder = "microarchitectures" if device.kind == "cpu" else "architectures"
    if device.architecture not in ids_in(folder):
        raise PeaklineError(
            f"architecture: {quoted(device.architecture)} is unknown for kind = "
            f'"{device.kind}": use one of {", ".join(ids_in(folder))}'
        )
    return read_architecture(folder, device.architecture)


def _package_of(die: Device, part_of: Package) -> Entry:
    if not is_device_id(part_of.device):
        raise PeaklineError(
            f"part_of.device: {quoted(part_of.device)} is not an id: see {command('devices')}"
        )
    if die.units or die.clocks or die.memory or die.power or die.rates or die.claims:
        raise PeaklineError("part_of: a die takes all its figures from its package: remove its own")
    if (package := read_entry(part_of.device)).package:
        raise PeaklineError(f"part_of.device: {package.id} is itself a die: name its package")
    return package


@cache
def _vendor_documents(vendor: str | None) -> dict[str, Document]:
    tables = read_data(f"sources/{vendor}") if vendor in ids_in("sources") else {}
    return {source: convert(table, Document) for source, table in tables.items()}
