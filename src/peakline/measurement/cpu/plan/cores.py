"""Chooses the cores to measure. A team is a list of their positions, which run together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from peakline.measurement.cpu.host.topology import Core, Topology
from peakline.model.errors import PeaklineError
from peakline.model.findings import Finding, finding
from peakline.model.grouping import grouped
from peakline.model.options import option
from peakline.model.text import counted

_FEWEST_TO_THIN_OUT = 8
_THINNED_SHARES = (0.75, 0.5)


@dataclass(frozen=True)
class ChosenCores:
    cores: Sequence[Core]

    @property
    def teams(self) -> list[list[int]]:
        """One core, and all of them."""
        return [[0], list(range(len(self.cores)))] if len(self.cores) > 1 else [[0]]

    @property
    def other_classes(self) -> list[list[int]]:
        """One core of each class but the first core's."""
        classes = [core.core_class for core in self.cores]
        return [[classes.index(name)] for name in dict.fromkeys(classes) if name != classes[0]]

    @property
    def thinned_teams(self) -> list[list[int]]:
        """Fewer cores, evenly spread: all of a large server's can crowd its memory."""
        count = len(self.cores)
        sizes = [int(count * share) for share in _THINNED_SHARES if count >= _FEWEST_TO_THIN_OUT]
        return [[index * count // size for index in range(size)] for size in sizes]

    @property
    def remote_owners(self) -> dict[int, int]:
        """For each core, one whose memory is far: on another socket, or else on another node.

        No two share an owner, or they would share its lines in a cache. So where the sides are
        unequal, some cores get none.
        """
        nodes = grouped(range(len(self.cores)), lambda member: self.cores[member].node).values()
        sockets = grouped(nodes, lambda members: self.cores[members[0]].socket).values()
        sides = [list(chain(*each)) for each in sockets] if len(sockets) > 1 else list(nodes)
        half = len(sides) // 2
        opposite = zip(sides, sides[half:] + sides[:half], strict=True) if half else ()
        return dict(pair for near, far in opposite for pair in zip(near, far, strict=False))

    def class_of(self, members: Sequence[int]) -> str | None:
        classes = {self.cores[member].core_class for member in members}
        return classes.pop() if len(classes) == 1 else None


def choose_cores(
    topology: Topology, threads: int | None, quota: float | None
) -> tuple[ChosenCores, list[Finding]]:
    cores, findings = topology.cores, []
    logical = sum(len(core.cpus) for core in cores)
    if threads and threads > logical:
        raise PeaklineError(
            f"{threads} threads were asked for, but this process may use "
            f"{counted(len(cores), 'core')}: "
            "ask for fewer, or widen its affinity mask"
        )
    if threads and threads > len(cores):
        text = (
            f"{threads} threads would share {counted(len(cores), 'core')}, and sibling threads add "
            "no arithmetic units, so one thread ran on each core"
        )
        findings.append(finding("excess-threads", text, f"leave out {option('threads')}"))
    count = min(threads or len(cores), len(cores))
    if quota is not None and quota < count:
        count = count if threads else max(1, math.floor(quota))
        effect = (
            f"only {counted(count, 'core')} ran"
            if count <= quota
            else f"a long job gets only {quota / count:.0%} of these rates"
        )
        text = f"a cgroup quota allows {quota:g} CPUs, so {effect}"
        remedy = "raise the container's CPU limit"
        findings.append(finding("cpu-quota", text, remedy, figures={"cpus": quota}))
    return ChosenCores(cores[:count] if threads else _spread(cores, count)), findings


def _spread(cores: Sequence[Core], count: int) -> list[Core]:
    """So many of the fastest, evenly over the nodes and L3s: a quota binds a job to none."""
    chosen: set[Core] = set()
    for alike in grouped(cores, lambda core: core.core_class).values():
        ordered = list(chain(*grouped(alike, lambda core: (core.node, core.cache(3))).values()))
        wanted = min(count - len(chosen), len(ordered))
        chosen.update(ordered[index * len(ordered) // wanted] for index in range(wanted))
    return [core for core in cores if core in chosen]
