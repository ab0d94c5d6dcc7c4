"""The memory of one run: how much data lies well inside each level, and the buffers for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from peakline.measurement.backend import Request
from peakline.measurement.cpu.host.caches import CACHE_LEVELS, last_level_capacity, shares
from peakline.measurement.cpu.host.topology import Core
from peakline.measurement.cpu.plan.cores import ChosenCores
from peakline.measurement.cpu.runtime.arena import HUGE_PAGE, Arena
from peakline.measurement.cpu.runtime.runner import Runner
from peakline.measurement.plausibility import MEASURE_WHEN_IDLE
from peakline.model.errors import PeaklineError
from peakline.model.findings import Finding, finding
from peakline.model.formatting import format_quantity

# At the least, since a virtual machine may report less cache than it has.
DRAM_FLOOR = {"quick": 128 << 20, "default": 384 << 20, "thorough": 1 << 30}
AMPLE_MEMORY = {"quick": 800 << 20, "default": 1000 << 20, "thorough": 1600 << 20}
RESERVE = 150 << 20  # for LLVM and the plots

DRAM_OVER_CACHE = 4
# A cache that keeps some old lines inflates a rate by about its share of the buffer.
AMPLE_OVER_CACHE = 12
SHRUNK_OVER_CACHE = 2  # below this, too much of a "DRAM" figure would be the cache's
SMALLEST_DRAM_SET = 64 << 20
_UNREPORTED_CACHE = 16 << 20  # for each core: more than an EPYC 9684X has, with its stacked L3
# As parts of L1 and of L2, and as multiples of L3's first set.
_LARGER_SETS = {1: (0.75,), 2: (0.5, 0.75, 0.625, 0.375), 3: (2, 1.5)}
# L2 is indexed by physical address, so on small pages (a hypervisor's too) some places crowd its
# sets.
L2_PLACES = 5


@dataclass
class RunPlan:
    runner: Runner
    chosen: ChosenCores
    request: Request
    caches: Arena
    small_page_caches: Arena  # for L2
    rings: Arena | None = None
    small_page_rings: Arena | None = None
    findings: list[Finding] = field(default_factory=list)

    def working_sets(self, team: Sequence[int], level: int) -> list[list[int]]:
        return cache_set_choices([self.chosen.cores[n] for n in team], level, self.request.sharers)


def plan_run(
    runner: Runner,
    chosen: ChosenCores,
    request: Request,
    free_memory: int,
    *,
    swamped: bool = False,
) -> RunPlan:
    """On cores that other work has `swamped`, touching large buffers takes longer than the run."""
    sizes = _largest_sets(chosen, CACHE_LEVELS, request.sharers)
    in_l2 = [L2_PLACES * size for size in _largest_sets(chosen, [2], request.sharers)]
    # Each buffer is rounded up to, and aligned on, a huge page.
    overhead = 6 * HUGE_PAGE * len(sizes)
    room = int(free_memory / request.sharers * 0.9) - sum(sizes) - sum(in_l2) - overhead
    if room < 0:
        raise PeaklineError(
            f"only {format_quantity(free_memory, 'B', 3)} of memory is free, too little even for "
            "the caches: free some, or raise its limit"
        )
    buffers = runner.allocate(sizes), runner.allocate(in_l2, huge_pages=False)
    plan = RunPlan(runner, chosen, request, *buffers)
    if swamped and request.effort == "quick":
        text = "DRAM was skipped, as other work had the cores"
        plan.findings.append(finding("dram-skipped-busy", text, MEASURE_WHEN_IDLE))
        return plan
    remote = [[owners[0]], list(owners.values())] if (owners := chosen.remote_owners) else []
    teams = [*chosen.teams, *chosen.thinned_teams, *remote]
    floor = DRAM_FLOOR[request.effort]
    rings, wanted = dram_rings(chosen.cores, teams, floor, room - RESERVE, request.sharers)
    if rings:
        limit = min(AMPLE_MEMORY[request.effort] // request.sharers, (room - RESERVE) // 2)
        rings = enlarged_rings(chosen.cores, rings, 0 if swamped else limit)
        plan.rings = runner.allocate(rings)
    if sum(rings) < wanted:
        plan.findings.append(_short_of_memory(sum(rings), wanted, free_memory))
    elif request.effort == "thorough" and 2 * sum(rings) <= room - RESERVE:
        plan.small_page_rings = runner.allocate(rings, huge_pages=False)
    return plan


def _largest_sets(chosen: ChosenCores, levels: Sequence[int], sharers: int) -> list[int]:
    sizes = [0] * len(chosen.cores)
    for team in chosen.teams:
        for level in levels:
            for sets in cache_set_choices([chosen.cores[n] for n in team], level, sharers):
                for member, size in zip(team, sets, strict=True):
                    sizes[member] = max(sizes[member], size)
    return sizes


def _short_of_memory(used: int, wanted: int, free_memory: int) -> Finding:
    free, needed, got = (format_quantity(size, "B", 3) for size in (free_memory, wanted, used))
    rule, effect = "dram-skipped", "DRAM was skipped"
    if used:
        rule, effect = "dram-shrunk", f"they were shrunk to {got} and caches may inflate DRAM"
    cause = (
        f"only {free} of memory is free, too little for peakline and {needed} of DRAM buffers, "
        f"so {effect}"
    )
    figures = {"free": free_memory, "wanted": wanted}
    return finding(rule, cause, "free some memory, or raise its limit", figures=figures)


def cache_sets(cores: Sequence[Core], level: int, sharers: int = 1) -> list[int] | None:
    """Each core's working set when all of them run. None if the level cannot be told apart."""
    sizes = []
    for share, inner in zip(
        shares(cores, level, sharers), shares(cores, level - 1, sharers), strict=True
    ):
        if level == 1:
            size = share // 2
        elif level == 2:
            size = min(max(4 * inner, share // 4), share // 2)
        else:
            # Small, as a virtual machine gets less of its L3 than it is told.
            size = min(4 * inner, inner + share // 2)
        if not share or size < 1.25 * inner:
            return None
        sizes.append(size)
    return sizes


def cache_set_choices(cores: Sequence[Core], level: int, sharers: int = 1) -> list[list[int]]:
    """The working sets to search among, as rates vary inside a level. None is below `cache_sets`'.

    A larger set can only add slower misses. A smaller one would add hits in the level below.
    L2 starts from its half: Zen 5 is a quarter slower below about 400 KiB.
    """
    if not (first := cache_sets(cores, level, sharers)):
        return []
    own, inner = shares(cores, level, sharers), shares(cores, level - 1, sharers)
    larger = [
        [max(size, int(part * share)) for size, share in zip(first, own, strict=True)]
        if level < 3
        else [
            min(int(part * size), below + share // 2)
            for size, share, below in zip(first, own, inner, strict=True)
        ]
        for part in _LARGER_SETS[level]
    ]
    larger.insert(1 if level == 2 else 0, first)
    return [list(each) for each in dict.fromkeys(map(tuple, larger))]


def dram_rings(
    cores: Sequence[Core], teams: Sequence[Sequence[int]], floor: int, room: int, sharers: int = 1
) -> tuple[list[int], int]:
    """Size the buffers so that the members of each team together far exceed their caches.

    Returns each core's bytes (none if DRAM cannot be measured), and the total that was wanted.
    """

    def sized(factor: float, least: int) -> list[int]:
        sizes = [0] * len(cores)
        for team in teams:
            cached = last_level_capacity([cores[member] for member in team], sharers)
            cached = cached or _UNREPORTED_CACHE * len(team)
            for member in team:
                sizes[member] = max(sizes[member], int(max(factor * cached, least) / len(team)))
        return sizes

    wanted = sized(DRAM_OVER_CACHE, floor)
    if sum(wanted) <= room:
        return wanted, sum(wanted)
    shrunk = [size * max(0, room) // sum(wanted) for size in wanted]
    least = sized(SHRUNK_OVER_CACHE, SMALLEST_DRAM_SET)
    fits = all(size >= needed for size, needed in zip(shrunk, least, strict=True))
    return shrunk if fits else [], sum(wanted)


def enlarged_rings(cores: Sequence[Core], rings: Sequence[int], limit: int) -> list[int]:
    """Nearer to ample, as far as `limit` bytes in all allow.

    Each is held against its core's whole cache, since a virtual core may have one to itself.
    """
    ample = (AMPLE_OVER_CACHE * last_level_capacity([core]) for core in cores)
    lacking = [max(0, size - ring) for size, ring in zip(ample, rings, strict=True)]
    part = min(1.0, max(0, limit - sum(rings)) / max(1, sum(lacking)))
    return [ring + int(part * more) for ring, more in zip(rings, lacking, strict=True)]
