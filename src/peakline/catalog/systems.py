"""Systems by their parts, like "2x epyc-9654 + 24x DDR5-4800", or by a name, like "DGX H100"."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from peakline.catalog.decoding import convert, read_data
from peakline.catalog.entries import cite
from peakline.catalog.lookup import ambiguous_name, matching_ids, spelling_key
from peakline.catalog.machines import catalog_machine, citation
from peakline.catalog.schema import Document, StrictTable
from peakline.derive.memory import is_memory, with_memory
from peakline.derive.totals import total_of
from peakline.model.ceiling import Source
from peakline.model.errors import PeaklineError
from peakline.model.findings import warnings_among
from peakline.model.hardware import hardware_entries, read_hardware
from peakline.model.machine import Machine
from peakline.model.options import command
from peakline.model.text import quoted

Resolver = Callable[[str], list[Machine]]  # from a name to all the machines that have it

_LONGEST, _MOST_PARTS = 1000, 3
_NUMBER = r"-?[0-9]+(?:[.,_][0-9]+)*"
_COUNT_FIRST = re.compile(rf"(?P<count>{_NUMBER}) ?[x×*][ -]?(?P<name>.+)", re.IGNORECASE)
_COUNT_LAST = re.compile(rf"(?P<name>.+) [x×*] ?(?P<count>{_NUMBER})", re.IGNORECASE)
_WHOLE = re.compile(r"[0-9]+|[0-9]{1,3}([,_][0-9]{3})+")
# A Xeon's name may end in a plus, so a bare one joins parts only before a count.
_PLUS = re.compile(r" \+ | ?\+ ?(?=[0-9]+ ?[x×*])", re.IGNORECASE)
# Words around a name that tell no system from another.
_FILLER = re.compile(r"^(amazon|ec2|ml|azure|standard|gcp|cloud|tpu|olcf|alcf)*|node$")


class _Group(StrictTable, kw_only=True):
    vendor: str
    label: str  # with {} for the name
    source: Document
    systems: dict[str, str]


class _File(StrictTable, kw_only=True):
    aliases: dict[str, list[str]]
    groups: list[_Group]


class System(NamedTuple):
    """A cloud instance, a vendor's box or a supercomputer's node."""

    id: str
    name: str
    vendor: str
    parts: str  # like "8x h100-sxm"
    source: Source
    names: list[str]


def is_system(text: str) -> bool:
    """Whether it is written with a count, or as a sum."""
    if len(text) > _LONGEST:
        return False
    text = " ".join(text.split())
    return bool(_PLUS.search(text) or _counted(text))


def compose(text: str, resolve: Resolver) -> list[Machine]:
    """The system, once for each device that the name of its main part fits."""
    texts = [each.strip() for each in _PLUS.split(" ".join(text.split()))]
    memories = [each for each in texts if is_memory(each)]
    if len(texts) > _MOST_PARTS:
        raise _mixed(text)
    parts = [_machines(each, resolve) for each in texts if each not in memories]
    cpus = [each for each in parts if each[0].kind in ("cpu", None)]
    accelerators = [each for each in parts if each[0].kind not in ("cpu", None)]
    if max(len(cpus), len(accelerators), len(memories)) > 1:
        raise _mixed(text)
    if memories and not cpus:
        raise PeaklineError(
            f"{quoted(text)} has a memory and no CPU: write it like '2x epyc-9654 + {memories[0]}'"
        )
    hosts = [with_memory(cpu, memories[0]) if memories else cpu for each in cpus for cpu in each]
    if not (accelerators and hosts):
        return hosts or accelerators[0]
    if hosts[1:]:
        raise ambiguous_name(text, [each.id for each in hosts])
    return [_hosted(each, hosts[0]) for each in accelerators[0]]


def _counted(text: str) -> re.Match[str] | None:
    return _COUNT_FIRST.fullmatch(text) or _COUNT_LAST.fullmatch(text)


def _machines(part: str, resolve: Resolver) -> list[Machine]:
    if not (match := _counted(part)):
        return resolve(part)
    if not _WHOLE.fullmatch(match["count"]):
        raise PeaklineError(f"{quoted(part)}: a count is a whole number, as in '8x h100-sxm'")
    count = int(re.sub("[,_]", "", match["count"]))
    return [total_of(each, count) for each in resolve(match["name"])]


def _hosted(accelerators: Machine, host: Machine) -> Machine:
    scope = f"The host, {host.name}, is left out of every figure."
    warnings = warnings_among(host.findings)
    facts = hardware_entries(
        host=host.id, host_memory_bytes=read_hardware(host.hardware)["memory_bytes"]
    )
    with suppress(PeaklineError):
        facts |= hardware_entries(host_bandwidth=host.bandwidth(pattern="read"))
    return replace(
        accelerators,
        hardware=accelerators.hardware | {key: fact for key, fact in facts.items() if fact},
        note=" ".join(filter(None, (scope, accelerators.note))),
        findings=[*accelerators.findings, *warnings],
    )


def _mixed(text: str) -> PeaklineError:
    return PeaklineError(
        f"{quoted(text)}: a system has one kind each of CPU, memory and accelerator; "
        f"set unlike ones side by side with {command('compare')}"
    )


@cache
def systems() -> list[System]:
    file = convert(read_data("systems"), _File)
    found = []
    for group in file.groups:
        source = cite(group.vendor, {group.vendor: group.source})
        for name, parts in group.systems.items():
            system_id = name.lower().replace(" ", "-")
            aliases = [alias for alias, ids in file.aliases.items() if system_id in ids]
            label = group.label.format(name)
            found.append(System(system_id, label, group.vendor, parts, source, [name, *aliases]))
    return found


def systems_named(name: str) -> list[System]:
    key = _key(name)
    return [each for each in systems() if key in map(_key, each.names)]


def search_systems(text: str) -> list[System]:
    """For browsing only: those that have each word in their names or their parts."""
    words = [re.sub(r"[\W_]", "", word) for word in text.lower().split()]

    def fits(each: System) -> bool:
        labels = "\n".join([each.name, *each.names, each.vendor, each.parts, "system"])
        return all(word in re.sub(r"[^\w\n]|_", "", labels.lower()) for word in words)

    return [each for each in systems() if fits(each)] or systems_named(text)


def nearest_systems(name: str) -> list[str]:
    from difflib import get_close_matches

    ids = {_key(each.id): each.id for each in systems()}
    return [ids[key] for key in get_close_matches(_key(name[:200]), ids, cutoff=0.75)]


def system_machine(system: System) -> Machine:
    count, _, name = system.parts.partition("x ")
    [device_id] = matching_ids(name)
    machine = total_of(catalog_machine(device_id, name), int(count))
    node = max(int(count), read_hardware(machine.hardware)["node_devices"] or 0)
    host = None if machine.kind == "cpu" else "The host's CPUs and memory are left out."
    return replace(
        machine,
        id=system.id,
        name=f"{system.name} ({machine.name})",
        note=" ".join(filter(None, (host, machine.note))),
        hardware=machine.hardware
        | hardware_entries(
            parts=system.parts, parts_source=citation(system.source), node_devices=node
        ),
    )


def _key(name: str) -> str:
    return _FILLER.sub("", spelling_key(name))
