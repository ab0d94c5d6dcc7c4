"""CPUs, one row of a table each. A row stands for the device file that it expands to."""

import csv
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from peakline.catalog.decoding import DATA, read_data
from peakline.catalog.schema import ChipDesign
from peakline.derive.memory import MEMORY_TYPES, parse_channels

TomlTable = dict[str, Any]

# What /proc/cpuinfo and shops add to a part's name.
_TRIMMINGS = re.compile(r"\b[0-9]{1,3}[ -]cores?\b|\b(6|scalable|emb)\b")
# Without its tier, "Xeon CPU 5120 @ 1.86GHz" is a part of 2006.
_CLOCK = re.compile(
    r"((?:bronze|silver|gold|platinum|altra|p-c|\b[ew][35]?-)[^@]{0,40}?)(?:@|\bt) ?[0-9.]+ ?ghz"
)


class CpuRow(NamedTuple):
    cells: dict[str, str]  # by column, without the empty ones
    family: TomlTable
    brand: TomlTable


@cache
def cpu_rows() -> dict[str, CpuRow]:
    """By device id."""
    rows = {}
    for file in sorted((DATA / "cpus").glob("*.toml")):
        brand = read_data(f"cpus/{file.stem}")
        for family in brand["families"]:
            for part in csv.DictReader(family["parts"].splitlines()):
                cells = {column: cell for column, cell in part.items() if cell}
                model = _tier_and_model(cells["part"])[1].lower().replace("+", "-plus")
                model = model.replace(" ", "-")
                rows[f"{file.stem}-{model}"] = CpuRow(cells, family, brand)
    return rows


def _tier_and_model(part: str) -> tuple[str, str]:
    """Such as "Gold" and "6148". The version in "E5-2686 v4" belongs to the model."""
    *tier, model = re.split(r" (?!v[0-9]$)", part)
    return " ".join(tier), model


def without_trimmings(name: str) -> str:
    return _TRIMMINGS.sub(" ", _CLOCK.sub(r"\1", name.lower()))


def cpu_heading(row: CpuRow) -> TomlTable:
    cells, family, brand = row
    tier, model = _tier_and_model(cells["part"])
    names = brand.get("tiered_names", []) if tier else brand.get("names", [])
    reported = family.get("reported") or brand.get("reported")
    fields = cells | {"base": float(cells.get("base", 0))}
    return {
        "name": brand["name"].format(**cells),
        "vendor": brand["vendor"],
        "kind": "cpu",
        "architecture": family["architecture"],
        "names": [each.format(model=model, **cells) for each in names],
        "reported": [reported.format(**fields)] if reported else [],
    }


def cpu_device(row: CpuRow, architecture: ChipDesign) -> TomlTable:
    cells, family, brand = row

    def fact(column: str, value: object, **more: object) -> TomlTable:
        source = family.get("cited", {}).get(column, family["source"])
        return {"value": value, "source": source} | more

    device = cpu_heading(row) | {
        "note": " ".join(filter(None, (brand["note"], family.get("note"), _memory_note(cells)))),
        "units": fact("cores", int(cells["cores"])) if "cores" in cells else None,
        "clocks": [
            fact(column, f"{cells[column]} GHz", name=name)
            for column, name in brand["clocks"].items()
            if column in cells
        ],
        "memory": _memory(cells["memory"], fact) if "memory" in cells else None,
        "unsupported": list(family.get("unsupported", [])),
        "known": family.get("known", []),
        "sources": brand["sources"],
    }
    if "watts" in cells:
        device["power"] = fact("watts", f"{cells['watts']} W")
    if "bandwidth" in cells:
        claim = fact("bandwidth", f"{cells['bandwidth']} GB/s")
        device["claims"] = {claim["source"]: {"dram": claim["value"]}}
    if cells.get("fma") == "1":
        _halve(device, architecture, family["source"])
    return device


def _memory(spec: str, fact: Callable[..., TomlTable]) -> TomlTable:
    channels = parse_channels(spec)
    assert channels
    kind = MEMORY_TYPES[channels.type]
    width = f"{channels.number} {kind.noun}s of {kind.bits} bits"
    return {
        "type": spec,
        "bus": fact("memory", channels.number * kind.bits, note=width),
        "rate": fact("memory", f"{channels.speed} MT/s"),
    }


def _memory_note(cells: dict[str, str]) -> str | None:
    if "memory" not in cells:
        return "No source gives its memory: add yours to the name, like ' + 8x DDR4-3200'."
    if "mrdimm" not in cells:
        return None
    channels = cells["memory"].partition(" ")[0]
    return f"For MRDIMMs, add ' + {channels} MRDIMM-{cells['mrdimm']}' to the name of one socket."


def _halve(device: TomlTable, architecture: ChipDesign, source: str) -> None:
    """Gives it the rates of a core with one FMA unit, and drops those that are unknown for one."""
    device["note"] += " It has one AVX-512 FMA unit, and half the vector rate of a part with two."
    device["rates"] = {}
    for key, rate in architecture.rates.items():
        if rate.some_parts and key not in device["unsupported"]:
            device["rates"][key] = {
                "ops": min(rate.some_parts),
                "accumulate": rate.accumulate,
                "condition": rate.condition,
                "source": source,
            }
        elif key.endswith("-vector"):
            device["unsupported"].append(key)
