"""Gathers kernels from whatever a caller gives."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import astuple

from peakline.catalog.lookup import matching_ids
from peakline.model.arguments import as_count, as_flag, as_list, as_number, as_path, refusal
from peakline.model.ceiling import MEMORY_LEVELS
from peakline.model.dtypes import find_dtype
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import FilePath
from peakline.model.findings import Finding, finding
from peakline.model.kernel import Kernel, Nesting, Operator
from peakline.model.machine import Machine
from peakline.model.options import command
from peakline.model.quantities import LARGEST, SMALLEST
from peakline.model.selection import parse_choice, parse_pattern
from peakline.model.text import quoted

KernelsLike = Iterable[Kernel | FilePath] | Kernel | FilePath

_AMOUNTS = {"flops", "bytes", "seconds", "working_set", "clock", "intensity"}
_AMOUNTS |= {"loaded_bytes", "stored_bytes"}
_DEFAULTS = astuple(Kernel(name=""))
_TEXTS = {"engine", "level", "incomplete", "note", "device"}


def as_sources(given: object) -> list[Any]:
    """A DataFrame is one source, though it can be iterated."""
    return [given] if is_table(given) else as_list(given)


def is_table(source: object) -> bool:
    """A DataFrame of pandas."""
    return hasattr(source, "to_csv")


def files_among(*given: object) -> list[FilePath]:
    sources = (source for each in given for source in as_sources(each))
    return [source for source in sources if isinstance(source, str | os.PathLike)]


def gather_kernels(sources: object) -> tuple[list[Kernel], list[Finding]]:
    kernels, findings = [], []
    for source in as_sources(sources):
        if isinstance(source, Kernel):
            kernels.append(source)
        else:
            found, said = _read(source)
            kernels += found
            findings += said
    return list(map(_checked, kernels)), findings


def _read(source: Any) -> tuple[list[Kernel], list[Finding]]:
    from peakline.importers.formats import read_kernels

    if isinstance(source, str | os.PathLike):
        return read_kernels(as_path(source, "a kernel file"))
    if not is_table(source):
        raise PeaklineError(f"{quoted(source)} is no kernel: pass a Kernel, a path or a DataFrame")
    with TemporaryDirectory() as folder:  # so that its columns mean what a CSV file's do
        source.to_csv(path := Path(folder, "DataFrame"), index=bool(source.index.name))
        return read_kernels(path)


def _checked(kernel: Kernel) -> Kernel:
    """With canonical names, and plain floats in range in place of NumPy's scalars and the like."""
    pairs = zip(Kernel.__struct_fields__, astuple(kernel), _DEFAULTS, strict=True)
    fields: dict[str, Any] = {
        field: value
        for field, value, default in pairs
        if value is not None and value is not default
    }
    fields["name"] = str(kernel.name)
    if "flops" in fields and "bytes" in fields:
        fields.pop("intensity", None)  # it follows from them
    try:
        for field, value in fields.items():
            is_plain = type(value) is float and field in _AMOUNTS and SMALLEST <= value <= LARGEST
            if not is_plain and field in _CONVERTERS:
                fields[field] = _CONVERTERS[field](value, field)
    except PeaklineError as error:
        raise PeaklineError(f"kernel {quoted(kernel.name)}: {error}") from None
    if fields.get("flop_mix") and (work := Kernel(**fields).flops_by_dtype):
        fields.setdefault("dtype", max(work, key=work.__getitem__))
        fields.setdefault("flops", sum(work.values()))
    return Kernel(**fields)


def _by_level(value: object, name: str) -> dict[str, float] | None:
    amounts = _amounts(value, name, '{"l1": 8e9, "dram": 2e9}')
    with blaming(name):
        return {parse_choice(key, MEMORY_LEVELS, "level"): n for key, n in amounts.items()} or None


def _flop_mix(value: object, name: str) -> dict[str, dict[str, float]] | None:
    example = '{"fp64": {"scalar": 1e6, "256": 8e9}}'
    parts = _mapping(value, name, example).items()
    mix = {find_dtype(dtype) or str(dtype): _amounts(each, name, example) for dtype, each in parts}
    return {dtype: widths for dtype, widths in mix.items() if any(widths.values())} or None


def _nestings(value: object, name: str) -> list[Nesting]:
    nestings = as_list(value)
    if not all(isinstance(each, Nesting) for each in nestings):
        raise refusal(name, value, "none: peakline.region records it")
    return [Nesting(n.regions, as_number(n.seconds, name, allow_zero=True)) for n in nestings]


def _operator(value: object, name: str) -> Operator:
    if not isinstance(value, Operator):
        raise refusal(name, value, "none: peakline.profile records it")
    as_number(value.sent or 0, name, allow_zero=True)
    return value


def _mapping(value: object, name: str, example: str) -> Mapping[object, object]:
    if not isinstance(value, Mapping):
        raise refusal(name, value, f"a mapping, like {example}")
    return value


def _amounts(value: object, name: str, example: str) -> dict[str, float]:
    known = (
        (key, each) for key, each in _mapping(value, name, example).items() if each is not None
    )
    return {str(key): as_number(each, name, allow_zero=True) for key, each in known}


def other_device_findings(machine: Machine, kernels: Sequence[Kernel]) -> Iterator[Finding]:
    """Where the catalog knows both the accelerator that timed them and the machine, as unlike."""
    devices = dict.fromkeys(k.device for k in kernels if k.device and k.seconds)
    if not devices or machine.kind == "cpu":
        return
    own = {*matching_ids(re.sub("^[0-9]+x ", "", machine.id)), *matching_ids(machine.name)}
    for device in devices:
        if own and (ids := matching_ids(device)) and own.isdisjoint(ids):
            yield finding(
                "other-device",
                f"kernels were timed on {quoted(device)}, and are judged by the roofs of "
                f"{machine.name}",
                f"give {ids[0]} in its place or, to project them, first in "
                + command("compare", "SOURCE", "TARGET", kernels="FILE"),
            )
            return


_CONVERTERS: dict[str, Callable[[object, str], object]] = {
    **dict.fromkeys(_AMOUNTS, partial(as_number, allow_zero=True)),
    **dict.fromkeys(_TEXTS, lambda value, _: None if value is False else str(value)),
    **dict.fromkeys(("traffic", "write_allocate"), _by_level),
    "calls": partial(as_count, least=0),
    "threads": as_count,
    "elementwise": as_flag,
    "dtype": lambda value, _: find_dtype(value) or str(value),
    "pattern": lambda value, _: parse_pattern(str(value) or None),
    "flop_mix": _flop_mix,
    "inside": _nestings,
    "torch_operator": _operator,
}
