"""Any MACHINE: a catalog name, a device file, a saved file, another tool's file, a local device."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import ceil
from typing import Any, Protocol

from peakline.catalog.lookup import ambiguous_name, matching_ids, unknown_name
from peakline.catalog.machines import catalog_machine, machine_of
from peakline.catalog.store import is_device_id, read_device_file
from peakline.model.arguments import as_path
from peakline.model.errors import PeaklineError
from peakline.model.files import MACHINE_FILE_LIMIT, read_text, split_device
from peakline.model.machine import Machine
from peakline.model.selection import CeilingValue, select_peak


class _TorchDevice(Protocol):
    type: str
    index: int


class _JaxDevice(Protocol):
    @property
    def device_kind(self) -> str: ...


MachineLike = str | os.PathLike[str] | Machine

_FILE_SUFFIXES = (".toml", ".json", ".txt", ".csv", ".log", ".out", ".yaml", ".yml")


def load(machine: MachineLike | _TorchDevice | _JaxDevice) -> Machine:
    """A machine by its catalog id or name, from a file, or as "cpu" or "cuda:0".

    A system is like "8x h100-sxm" or "2x epyc-9654 + 24x DDR5-4800", and its ceilings are totals.
    A `torch.device` or one of `jax.devices()` is looked up by the name that its driver gives.
    A name that is unknown, or fits several devices, raises PeaklineError: there is no default.
    """
    first, *others = candidates = _candidates(machine)
    if others:
        raise ambiguous_name(str(machine), [each.id for each in candidates])
    return first


def load_peak(
    machine: object, dtype: object, *, engine: str | None, sparse: bool, basis: str | None
) -> tuple[list[Machine], CeilingValue]:
    peak = partial(select_peak, dtype=dtype, engine=engine, sparse=sparse, basis=basis)
    return load_reading(machine, peak)


def load_reading(
    machine: object, select: Callable[[Machine], CeilingValue]
) -> tuple[list[Machine], CeilingValue]:
    """One ceiling. Its machine's name may fit several devices, if it is the same on all."""
    candidates = _candidates(machine)
    readings, errors = [], []
    for candidate in candidates:
        try:
            readings.append(select(candidate))
        except PeaklineError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if errors or len(set(map(_answer, readings))) > 1:
        raise ambiguous_name(str(machine), [each.id for each in candidates])
    return candidates, readings[0]


def is_device_file(machine: str | os.PathLike[str]) -> bool:
    return os.fspath(machine).lower().endswith(".toml")


def _answer(reading: CeilingValue) -> tuple[object, ...]:
    derived = reading.ceiling.derived
    return reading.ceiling.id, reading.basis, reading.value, derived and derived.clock


def _candidates(machine: object) -> list[Machine]:
    if isinstance(machine, Machine):
        return [machine]
    if isinstance(machine, os.PathLike):
        return [_read_file(as_path(machine, "machine"))]
    if isinstance(machine, str):
        return _named(machine)
    torch = sys.modules.get("torch")  # whoever holds one of its devices has imported it
    if torch and isinstance(machine, torch.device):
        return _of_torch(torch, machine)
    kind, platform = getattr(machine, "device_kind", None), getattr(machine, "platform", None)
    if isinstance(kind, str) and isinstance(platform, str):  # a device of JAX
        return _named("cpu") if platform == "cpu" else _of_driver(kind)
    raise PeaklineError(
        "a machine is a name, a path, a Machine, or a device of PyTorch or JAX, "
        f"not {type(machine).__name__}"
    )


def _of_torch(torch: Any, device: Any) -> list[Machine]:
    if device.type == "cpu":
        return _named("cpu")
    module = getattr(torch, device.type, None)
    if not (device.type == "mps" or hasattr(module, "get_device_properties")):
        raise PeaklineError(
            f"PyTorch does not say what its device '{device}' is: name one of 'peakline devices'"
        )
    assert module
    if not module.is_available() or (device.index or 0) >= module.device_count():
        raise PeaklineError(
            f"PyTorch has no device '{device}' here: name one of 'peakline devices'"
        )
    if device.type == "mps":
        from peakline.measurement.devices import describe_device

        return _of_driver(describe_device("cpu").name)  # one chip holds both
    index = module.current_device() if device.index is None else device.index
    properties = module.get_device_properties(index)
    nvidia = device.type == "cuda" and not torch.version.hip
    return _of_driver(properties.name, properties.total_memory, f"cuda:{index}" if nvidia else None)


def _of_driver(name: str, memory_bytes: int = 0, local: str | None = None) -> list[Machine]:
    """Its memory tells the cards of one name apart. `local`, like "cuda:0", describes any other."""
    # A driver keeps up to a tenth of the memory for itself.
    least = ceil(memory_bytes / 2**30)
    sizes = range(least, ceil(least * 1.1) + 1) if least else ()
    for spelling in (*(f"{name} {size}GB" for size in sizes), name):
        if ids := matching_ids(spelling):
            return [catalog_machine(each, spelling) for each in ids]
    if local:
        with suppress(PeaklineError):
            return _named(local)
    raise unknown_name(name)


def _named(machine: str, *, counted: bool = True) -> list[Machine]:
    """`counted` is false within a system, where a name has no count of its own."""
    if is_device_id(machine):
        return [catalog_machine(machine)]

    from peakline.measurement.devices import describe_device, is_device_name

    if is_device_name(machine):
        return [describe_device(machine)]
    if _is_file(machine):
        return [_read_file(machine)]
    if ":" in machine and _is_file((numbered := split_device(machine))[0]):
        return [_read_file(*numbered)]
    if ids := matching_ids(machine):
        return [catalog_machine(each, machine) for each in ids]
    return _systems(machine, counted)


def _systems(machine: str, counted: bool) -> list[Machine]:
    from peakline.catalog import systems

    # A slash before a space is a name's, as in "Ryzen AI Max 385 w/ Radeon 8050S".
    has_folder = os.sep in machine.replace("/ ", "")
    like_a_file = has_folder or machine.lower().endswith(_FILE_SUFFIXES)
    # "2x2.json" is a file that is missing, and "2x host.json" two of one that may be there.
    if counted and systems.is_system(machine) and (" " in machine.strip() or not like_a_file):
        return systems.compose(machine, partial(_named, counted=False))
    if like_a_file and "\0" not in machine:
        return [_read_file(machine)]
    if named := systems.systems_named(machine):
        return [systems.system_machine(each) for each in named]
    raise unknown_name(machine, systems.nearest_systems(machine))


def _is_file(name: str) -> bool:
    """A pipe counts. os.path, unlike Path, answers False for a name that no file could have."""
    return os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112


def _read_file(path: str | os.PathLike[str], device: int | None = None) -> Machine:
    """`device` picks one of several that another tool's file lists."""
    if is_device_file(path) and device is None:
        return machine_of(read_device_file(path))

    from peakline.catalog.peers import set_beside_reported
    from peakline.importers.formats import import_machine
    from peakline.model.saved import decode_machine

    text = read_text(path, MACHINE_FILE_LIMIT)
    if imported := import_machine(text, str(path), device=device):
        return set_beside_reported(imported)
    if device is not None:
        raise PeaklineError(f"{path} holds one machine: leave out ':{device}'")
    return decode_machine(text, str(path))
