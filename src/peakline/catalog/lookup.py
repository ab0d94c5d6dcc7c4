"""From a name to the devices that have it. A name never matches because it contains another."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from peakline.catalog.cpu_table import cpu_rows, without_trimmings
from peakline.catalog.ratings import capacity_bytes
from peakline.catalog.store import (
    MIG_INFIX,
    described_ids,
    device_ids,
    is_device_id,
    read_entry,
    read_heading,
)
from peakline.catalog.vgpus import card_of_vgpu
from peakline.model.errors import PeaklineError
from peakline.model.options import command
from peakline.model.text import quoted

# A Tesla M4 is no Apple M4. Google and AWS are not here, as they rent out others' devices.
_MAKERS = {
    **{vendor: vendor for vendor in ("nvidia", "amd", "intel", "fujitsu", "apple", "huawei")},
    "tesla": "nvidia",
    "geforce": "nvidia",
    "radeon": "amd",
    "instinct": "amd",
}
# Words that a name may have or lack.
_FILLER = frozenset((*_MAKERS, "google", "aws", "gpu", "cpu", "processor", "graphics"))
_LONGEST_NAME = 200
# A compute instance ("1c.3g.20gb") has only some of a slice's SMs, and does not match.
_MIG = re.compile(r"(.+?)[\W_]+(?:mig[\W_]*)?(\dg)[\W_]?(\d{1,3}gb)(?:[+.](?:me|gfx)\S*)?")
_SIZE = re.compile(r"(.+?)[\W_]+(\d{1,3})[ _-]?g(?:i?b)?\)?")

# Mesa's Vulkan drivers add their own name or the chip's, as in "(RADV NAVI31)" or "(DG2)".
_VULKAN = re.compile(r"(.+) \((?:(?:radv|nvk) [\w /]+|dg2|bmg g\d\d|g1\d\w [a-c]\d)\)")
_NEOVERSE = re.compile(r"neoverse\W?([nv]\d)")
_MOST_SUGGESTIONS = 5


def _words(name: str) -> list[str]:
    """Without case, punctuation and trade marks, which labels and file names write as "-R-"."""
    words = re.findall(r"(?:[^\W_]|\+)+", name.lower())
    return [word for word in words if word not in ("r", "tm")]


def spelling_key(name: str) -> str:
    """What is left of a name without its case, punctuation, trade marks and filler."""
    return "".join(word for word in _words(name) if word not in _FILLER)


def names_of(device_id: str) -> list[str]:
    heading = read_heading(device_id)
    return [device_id, heading.name, *heading.names, *heading.reported]


@cache
def _spelling_keys(device_id: str) -> set[str]:
    return set(map(spelling_key, names_of(device_id)))


def matching_ids(name: str) -> list[str]:
    """The devices of a name, which may end in a memory size or a MIG profile."""
    plain = " ".join(name.lower().split())
    plain = card_of_vgpu(plain) or plain
    if (ids := _named(plain)) or len(plain) > _LONGEST_NAME:
        return ids
    if (vulkan := _VULKAN.fullmatch(plain)) and (ids := _cards(vulkan[1])):
        return ids
    if mig := _MIG.fullmatch(plain):
        profile = f"{mig[2]}.{mig[3]}"
        cards = {each: read_entry(each).device.mig for each in _cards(mig[1])}
        fitting = (each for each, slices in cards.items() if slices and profile in slices.sms)
        return [f"{each}{MIG_INFIX}{profile}" for each in fitting]
    return _sized(plain)


def _cards(plain: str) -> list[str]:
    return _named(plain) or _sized(plain)


def _sized(plain: str) -> list[str]:
    sized = _SIZE.fullmatch(plain)
    return [each for each in _named(sized[1]) if capacity_named(each, plain)] if sized else []


def capacity_named(device_id: str, name: str) -> str | None:
    """The one of a device's memory sizes that a name mentions."""
    entry = read_entry(device_id)
    memory = entry.device.memory
    sizes = re.findall(r"(?<![0-9])([0-9]{1,3})[ _-]?g(?:i?b)?(?![a-z0-9])", name.lower())
    if entry.package or not (memory and memory.capacity and sizes):
        return None
    sold = (memory.capacity, *memory.other_capacities)
    return next((each for each in sold if capacity_bytes(each) == int(sizes[-1]) << 30), None)


def _named(plain: str) -> list[str]:
    """An id comes first, then a driver's string in any punctuation, then any other spelling."""
    if is_device_id(as_id := plain.replace("_", "-")):
        return [as_id]
    if not (key := spelling_key(plain)):
        return []
    keys = {key, spelling_key(without_trimmings(plain))}
    if cpus := [e for e in cpu_rows() if keys & _spelling_keys(e)]:
        return cpus
    words = _words(plain)
    candidates = _of_makers(words, described_ids())
    by_id = [each for each in candidates if spelling_key(each) == key]
    # "tpuv3" has lost what would tell the id tpu-v3 from the driver's "TPU v3".
    glue = " " if by_id and "".join(words) == key else ""
    reported = {each: map(_words, read_heading(each).reported) for each in candidates}
    return (
        [each for each in candidates if glue.join(words) in map(glue.join, reported[each])]
        or by_id
        or [each for each in candidates if key in _spelling_keys(each)]
    )


def _of_makers(words: list[str], ids: Sequence[str]) -> list[str]:
    """Where the words name a maker, only that one's devices."""
    makers = {_MAKERS[word] for word in words if word in _MAKERS}
    return [each for each in ids if not makers or read_heading(each).vendor in makers]


def search_ids(text: str) -> list[str]:
    """For browsing only: the devices that have each word somewhere in their names."""
    words = [re.sub(r"[\W_]", "", word) for word in text.lower().split()]
    found = []
    for each in device_ids():
        heading = read_heading(each)
        labels = [*names_of(each), heading.vendor or "", heading.kind, _generation(each)]
        haystack = re.sub(r"[^\w\n]|_", "", "\n".join(labels).lower())
        # Only its start counts, or "a100" would find all that is built on ga100.
        architecture = (heading.architecture or "").replace("-", "")
        if all(word in haystack or architecture.startswith(word) for word in words):
            found.append(each)
    return found


def _generation(device_id: str) -> str:
    row = cpu_rows().get(device_id)
    return str(row.family.get("generation", "")) if row else ""


def _family_named(name: str) -> tuple[str, list[str]]:
    """A hypervisor names a generation, like "EPYC-Genoa", and Linux on Arm names a core."""
    if core := _NEOVERSE.fullmatch(name.lower()):
        design = f"neoverse-{core[1]}"
        return design, [e for e in device_ids() if read_heading(e).architecture == design]
    words = _words(name)
    named = {*words, *map("".join, pairwise(words))}  # "Cascade Lake" or "Cascadelake"
    ids = [e for e in cpu_rows() if spelling_key(_generation(e)) in named]
    return spelling_key(_generation(ids[0])) if ids else "", ids


def ambiguous_name(name: str, ids: Sequence[str]) -> PeaklineError:
    choices = ", ".join(_with_size(each, name) if is_device_id(each) else each for each in ids)
    return PeaklineError(f"{quoted(name)} fits several devices: choose from {choices}")


def _with_size(device_id: str, name: str) -> str:
    """An id alone means the first of a device's memory sizes."""
    memory, size = read_entry(device_id).device.memory, capacity_named(device_id, name)
    if memory and size and size != memory.capacity:
        return f"{device_id}-{spelling_key(size)}"
    return device_id


def unknown_name(name: str, systems: Sequence[str] = ()) -> PeaklineError:
    """`systems` are suggestions that stand before the devices'."""
    if (mig := _MIG.fullmatch(name.lower()[:_LONGEST_NAME])) and (cards := _cards(mig[1])):
        slices = (read_entry(each).device.mig for each in cards)
        profiles = ", ".join(dict.fromkeys(p for each in slices if each for p in each.sms))
        remedy = f"choose from {profiles}, or " if profiles else ""
        return PeaklineError(
            f"{quoted(name)} is no MIG profile of {' or '.join(cards)} that the catalog has: "
            f"{remedy}use cuda:0 on the slice itself"
        )
    family, parts = _family_named(name[:_LONGEST_NAME])
    if parts:
        some = parts[:: -(-len(parts) // _MOST_SUGGESTIONS)]
        return PeaklineError(
            f"{quoted(name)} names a family of CPUs, and not the part: choose the host's, such as "
            f"{', '.join(some)}; {command('devices', family)} lists them"
        )
    if family:
        return PeaklineError(
            f"{quoted(name)} names a core, and the catalog has no CPU that is built on it: "
            f"use {command('measure')} on the machine"
        )
    nearest = systems or nearest_ids(name)
    hint = f"the nearest are {', '.join(nearest)}; " if nearest else ""
    return PeaklineError(
        f"{quoted(name)} is neither a catalog device nor a file: {hint}"
        f"see {command('devices')}, or describe it in a TOML file"
    )


def nearest_ids(name: str) -> list[str]:
    """Suggestions for people. Nothing is ever chosen by nearness."""
    from difflib import SequenceMatcher

    key = spelling_key(name[:_LONGEST_NAME])
    scores = {
        each: max(SequenceMatcher(None, key, spelling_key(n)).ratio() for n in names_of(each))
        for each in _of_makers(_words(name[:_LONGEST_NAME]), device_ids())
    }
    near = [each for each in scores if scores[each] >= 0.45]
    return sorted(near, key=lambda each: -scores[each])[:3]
