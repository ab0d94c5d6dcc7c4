"""What is known about a CPU before any kernel runs."""

import platform
import re
from collections.abc import Sequence
from functools import cache

import psutil

from peakline.catalog.cpu_table import cpu_rows
from peakline.catalog.cpus import CpuIdentity, Microarchitecture, identify_cpu
from peakline.catalog.lookup import matching_ids
from peakline.catalog.machines import catalog_machine
from peakline.derive.memory import supported_memory
from peakline.measurement.cpu.host.caches import CACHE_LEVELS, capacity
from peakline.measurement.cpu.host.topology import Core, Topology
from peakline.model.ceiling import Scalar
from peakline.model.findings import finding
from peakline.model.hardware import hardware_entries, read_hardware
from peakline.model.machine import Machine

_NOISE = re.compile(r"\((R|TM)\)| (CPU|Processor)\b| [0-9]+-Core\b| @.*", re.IGNORECASE)


@cache
def design_of(identity: CpuIdentity) -> Microarchitecture | None:
    return identify_cpu(identity)


def blank_machine(topology: Topology, cores: Sequence[Core]) -> Machine:
    identities = list(dict.fromkeys(core.identity for core in cores))
    designs = [design_of(each) for each in identities]
    architecture = " + ".join(dict.fromkeys(design.name for design in designs if design)) or None
    name = (
        " ".join(_NOISE.sub("", identities[0].brand).split())
        or architecture
        or f"{platform.machine()} CPU"
    )
    lacking = dict.fromkeys(_numbers_of(each) for each in identities if not design_of(each))
    unknown = finding(
        "unknown-microarchitecture",
        f"the catalog lacks this core ({'; '.join(lacking)}), so its derived values are "
        "unavailable",
    )
    return Machine(
        id=re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-"),
        name=name,
        kind="cpu",
        architecture=architecture,
        hardware=hardware_entries(
            cores=len(cores),
            host_cpus=topology.online_cpus,
            allowed_cpus=sum(len(core.cpus) for core in topology.cores),
            numa_nodes=len({core.node for core in cores}),
            memory_bytes=psutil.virtual_memory().total,
            nominal_clock=topology.nominal_clock,
            virtual=topology.virtual,
        )
        | {f"l{level}_bytes": size for level in CACHE_LEVELS if (size := capacity(cores, level))}
        | _part_entries(identities[0].brand, topology),
        ceilings=[],
        findings=[unknown] if lacking else [],
    )


def _part_entries(brand: str, topology: Topology) -> dict[str, Scalar]:
    """The catalog's part, and the most memory that it takes. A guest's sockets are made up."""
    if not (ids := matching_ids(brand)) or not (row := cpu_rows().get(ids[0])):
        return {}
    if "cores" not in row.cells or row.brand.get("overclockable"):
        return {}
    sockets = None if topology.virtual else topology.sockets
    part = catalog_machine(ids[0])
    if not (one := supported_memory(part)):
        return {}
    entries = hardware_entries(
        part=ids[0],
        sockets=sockets,
        part_cores=int(row.cells["cores"]) * (sockets or 1),
        supported_memory=str(one._replace(number=one.number * (sockets or 1))),
        memory_limit=part.bandwidth() * (sockets or 1),
        mrdimm_speed=read_hardware(part.hardware)["mrdimm_speed"],
    )
    return {key: value for key, value in entries.items() if value}


def _numbers_of(identity: CpuIdentity) -> str:
    """As /proc/cpuinfo gives them."""
    if identity.model is None:
        return identity.brand or "the system does not name it"
    if identity.family is None:
        return f"implementer {identity.vendor}, part {identity.model:#05x}"
    return f"vendor {identity.vendor}, family {identity.family}, model {identity.model}"
