"""What a health check keeps of each machine, and which machines are alike."""

from collections.abc import Iterable, Mapping
from typing import Final, NamedTuple

from msgspec import Struct

from peakline.analysis.health.result import Origin
from peakline.derive.memory import HEALTHY_SHARE
from peakline.measurement.statistics import uncertainty_of
from peakline.model.ceiling import Ceiling, CeilingKind, Measured, kind_of, label_of, unit_of
from peakline.model.findings import Finding
from peakline.model.grouping import grouped
from peakline.model.hardware import Hardware, read_hardware
from peakline.model.machine import Machine, Provenance
from peakline.model.selection import main_ceilings
from peakline.model.text import counted

DRAM, DRAM_TRIAD = CeilingKind(level="dram"), CeilingKind(level="dram", pattern="triad")
# The least share of its derived value that a healthy ceiling reaches. Other bandwidths have none:
# caches vary with their other users, and plain DRAM stores move uncounted bytes.
_HEALTHY_SHARES = {
    CeilingKind("fp64", "vector"): 0.85,
    CeilingKind("fp32", "vector"): 0.85,
    DRAM_TRIAD: HEALTHY_SHARE,
    DRAM: HEALTHY_SHARE,
}
_OTHER_COMPUTE_SHARE = 0.5  # on real data, tensor cores run into the power cap
_ASSUMED_CORE_BANDWIDTH = 15e9
# These tell models apart. Clocks and memory size do not: a fault changes them.
_IDENTITY: Final = ("l2_bytes", "l3_bytes", "sms", "compute_units", "compute_capability")
# What a chip is made of, by its hardware key.
UNITS: Final = {"cores": "core", "sms": "SM", "compute_units": "compute unit"}
# A run with a finding of these rules is never ok.
_DISTURBANCES: Final = {
    "mpi-oversubscribed": "it shared a core or a device with another rank",
    "other-load": "other processes used its cores during the run",
    "gpu-in-use": "another program used the GPU during the run",
}


class Role(Struct, frozen=True, gc=False):
    """What a ceiling is, on whichever machine."""

    kind: CeilingKind
    label: str
    unit: str
    threads: int | None
    main: bool  # of the whole machine, and no variant

    @property
    def level(self) -> str | None:
        """None for compute."""
        return self.kind.level

    @property
    def headline(self) -> bool:
        return self.main and self.level in (None, "dram")


class PaperValue(NamedTuple):
    """A published or derived value."""

    value: float
    clock: float | None


class Figure(Struct, kw_only=True, gc=False):
    """A rate without its samples, so that thousands of machines fit in memory."""

    role: Role
    value: float
    uncertainty: float = 0.0  # of one run
    runs: int = 1  # of which it is the median
    line_pass: float | None = None  # seconds to pass a cache line between two of the cores
    clock: float | None = None
    per_cycle: float | None = None
    throttled: str | None = None
    derived: PaperValue | None = None
    healthy_share: float | None = None  # of the derived value


class Node(Struct, kw_only=True):
    """One measured machine: a host, a share of its cores or one of its GPUs."""

    origin: Origin
    id: str
    name: str
    kind: str | None
    traits: dict[str, object]  # only those that are known
    virtual: bool
    share_when_near: float | None  # of its all-core DRAM, if the host moved its cores in the run
    threads_asked: object  # of `measure`: such a run has fewer cores on purpose
    recorded_as: tuple[str | None, str | None]  # the host and the time, as its file has them
    disturbance: str | None
    figures: dict[str, Figure]
    unmeasured: list[str]  # ceilings that the run had to give up
    broken: dict[str, str]  # by ceiling, why a kernel of it failed


def summarize(machine: Machine, file: str | None, fallback_host: str) -> Node:
    figures: dict[str, Figure] = {}
    main = {ceiling.id for ceiling in main_ceilings(machine)}
    for ceiling in machine.ceilings:
        rival = figures.get(ceiling.id)
        if ceiling.measured and (rival is None or rival.value < ceiling.measured.value):
            figures[ceiling.id] = _figure(machine, ceiling, ceiling.measured, ceiling.id in main)
    hardware = read_hardware(machine.hardware)
    provenance = machine.provenance or Provenance(tool="")
    rules = {each.rule: each for each in machine.findings}
    given_up = rules["not-measured"].ceilings if "not-measured" in rules else []
    failures = (each for each in machine.findings if each.rule == "failed-kernel")
    device = _device(machine, hardware, provenance.options)
    return Node(
        origin=Origin(
            file=file, host=provenance.host or fallback_host, device=device, time=provenance.time
        ),
        id=machine.id,
        name=machine.name,
        kind=machine.kind,
        traits=_traits(machine, hardware),
        virtual=bool(hardware["virtual"]),
        share_when_near=_share_when_near(rules),
        threads_asked=provenance.options.get("threads"),
        recorded_as=(provenance.host, provenance.time),
        disturbance=_disturbance(rules),
        figures=figures,
        unmeasured=[ceiling for ceiling in given_up if ceiling not in figures],
        broken={ceiling: each.text for each in failures for ceiling in each.ceilings},
    )


def _share_when_near(rules: Mapping[str, Finding]) -> float | None:
    figures = rules["core-placement"].figures if "core-placement" in rules else {}
    moved = "near_seconds" in figures and "far_seconds" in figures
    return 1 - loss if moved and 0 < (loss := figures.get("loss", 0)) < 1 else None


def _disturbance(rules: Mapping[str, Finding]) -> str | None:
    for rule, text in _DISTURBANCES.items():
        if rule in rules:
            cores = rules[rule].figures.get("cores")
            return f"{text} (the load of {cores:.1f} cores)" if cores else text
    return None


def _device(machine: Machine, hardware: Hardware, options: Mapping[str, object]) -> str | None:
    """Such as "cuda:3", or "rank 5" for a share of a host's cores."""
    if machine.kind != "cpu":
        return str(options["device"]) if options.get("device") else None
    shared = hardware["ranks_on_host"] not in (None, 1)
    return f"rank {options['rank']}" if shared and "rank" in options else None


def _figure(machine: Machine, ceiling: Ceiling, measured: Measured, main: bool) -> Figure:
    throttled = measured.conditions.get("throttle_reasons")
    passing = measured.conditions.get("line_pass_seconds")
    # A bare figure, as another tool gives it, has no error bar: the tolerance has to cover it.
    bare = measured.uncertainty is None and not measured.samples and not measured.spread
    return Figure(
        role=Role(kind_of(ceiling), label_of(ceiling), unit_of(ceiling), ceiling.threads, main),
        value=measured.value,
        # A value is judged beside those of like placement.
        uncertainty=0.0 if bare else measured.uncertainty_as_placed or uncertainty_of(ceiling),
        line_pass=passing if isinstance(passing, float) and 0 < passing < 1 else None,
        clock=measured.clock,
        per_cycle=measured.per_cycle,
        throttled=str(throttled) if throttled else None,
        derived=PaperValue(ceiling.derived.value, ceiling.derived.clock)
        if ceiling.derived
        else None,
        healthy_share=None if measured.lower_bound else _healthy_share(machine, ceiling),
    )


def _healthy_share(machine: Machine, ceiling: Ceiling) -> float | None:
    """None where a healthy machine may fall far short, so that the share would prove nothing."""
    other = _OTHER_COMPUTE_SHARE if ceiling.engine and not ceiling.variant else None
    share = _HEALTHY_SHARES.get(kind_of(ceiling), other)
    return None if share and ceiling.level and not _can_fill_bus(machine, ceiling) else share


def _can_fill_bus(machine: Machine, ceiling: Ceiling) -> bool:
    hardware = read_hardware(machine.hardware)
    if machine.kind == "cpu" and hardware["ranks_on_host"] not in (None, 1):
        return False
    if hardware["allowed_cpus"] != hardware["host_cpus"]:
        return False
    if ceiling.threads is None or ceiling.derived is None:
        return True
    one_core = [
        other.measured.value
        for other in machine.ceilings
        if other.measured and (other.threads, other.level, other.pattern) == (1, "dram", "triad")
    ]
    per_core = max(one_core, default=_ASSUMED_CORE_BANDWIDTH)
    return ceiling.threads > 1 and ceiling.threads * per_core >= ceiling.derived.value


def _traits(machine: Machine, hardware: Hardware) -> dict[str, object]:
    # A CPU's DRAM has a derived value only where the user said which memory is fitted.
    fitted = [c.derived.value for c in machine.ceilings if c.level == "dram" and c.derived]
    traits = {
        "kind": machine.kind,
        "architecture": machine.architecture,
        "cores": hardware["cores"],
        "threads": max((ceiling.threads or 0 for ceiling in machine.ceilings), default=0),
        "ranks": (hardware["ranks_on_host"] or 1) if machine.kind == "cpu" else None,
        "memory": max(fitted, default=None) if machine.kind == "cpu" else None,
        "tool": machine.provenance and machine.provenance.tool,
    } | {key: hardware[key] for key in _IDENTITY}
    return {key: value for key, value in traits.items() if value}


def group_alike(nodes: Iterable[Node]) -> list[list[Node]]:
    """Groups of one name whose known traits agree, the largest first."""
    groups = []
    for named in grouped(nodes, lambda node: folded(node.name)).values():
        parts = list(grouped(named, lambda node: node.id).values())
        if len(parts) == len(named):  # ids that never repeat label the nodes, not their hardware
            parts = [named]
        for trait in sorted({trait for node in named for trait in node.traits}):
            parts = [piece for part in parts for piece in _split_by_trait(part, trait)]
        groups += parts
    return sorted(groups, key=len, reverse=True)


def _split_by_trait(nodes: list[Node], trait: str) -> list[list[Node]]:
    parts = grouped(nodes, lambda node: node.traits.get(trait))
    return list(parts.values()) if len(parts.keys() - {None}) > 1 else [nodes]


def describe_hardware(node: Node) -> str:
    cores, ranks = node.traits.get("cores", node.traits.get("threads")), node.traits.get("ranks")
    parts = [
        node.name,
        counted(cores, "core") if isinstance(cores, int) else None,
        f"{ranks} ranks per host" if ranks not in (None, 1) else None,
    ]
    return ", ".join(filter(None, parts))


def folded(name: str) -> str:
    return " ".join(name.casefold().split())
