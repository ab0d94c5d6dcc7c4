"""What limits each hot loop of a native program, what to do, and the most that this can save.

Every figure is a share of the loop's time. A limit is named only if it explains most of that.
"""

from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from peakline.analysis.place.placement import Advice, Placement, place
from peakline.analysis.roofs.resolver import Roofs
from peakline.model.dtypes import DTYPES
from peakline.model.kernel import Kernel, LoopProfile, Replay, flops_by_width

CORE_LIMITS = ("chain", "divider", "issue", "branches", "denormals")  # these follow the clock
UNKNOWN, PAGE_FAULTS = "unknown", "page-faults"
NOTABLE_IMBALANCE = 1.15
_MOST, _HALF, _NEARLY_ALL = 0.6, 0.5, 0.9
_NEAR_ENOUGH = 0.4  # of a bandwidth: streams that get less wait for latency instead
_FASTER = 1.3  # than the replay: a variant then shows its cause
_FASTER_FLUSHED = 1.2  # that variant runs only if the CPU has met denormals
_BUSY_ISSUE, _WIDTH = 1.5, 6  # instructions a cycle
_BUSIEST = 0.35
_UNPREFETCHED = 0.25  # of the lines that it fetches
_WASTE = 1.5  # a level's traffic over the bytes that the loop uses
_NOTABLE_SHARE = 0.1
_NOTABLE_WRITE_ALLOCATE = 0.15
_LINE, _ELEMENT = 64, 8
_USUAL_CLOCK, _USUAL_BITS, _INTEGER_LANES = 3e9, 256, 8


class Shares(NamedTuple):
    """Of a loop's time: how long each resource would take by itself."""

    replay: Replay | None
    peak: float
    levels: dict[str, float]  # as compiled code is served
    least: dict[str, float]  # at the roofs
    waits: float  # for its misses, if none overlapped another
    per_cycle: float  # instructions, in its real time

    @property
    def outer(self) -> tuple[str, float]:
        """The busiest level beyond L1."""
        beyond = [each for each in self.levels.items() if each[0] != "l1"]
        return max(beyond, key=lambda each: each[1], default=(UNKNOWN, 0.0))


def loop_kernel(loop: LoopProfile, threads: int | None) -> Kernel:
    """As if its threads had equal shares, so that their imbalance does not hide its limit."""
    kernel = Kernel(
        name=loop.address,
        seconds=loop.cpu_seconds / (threads or 1),
        threads=threads,
        flops=loop.flops,
        flop_mix=loop.flop_mix,
        traffic=loop.traffic,
        write_allocate=loop.write_allocate,
        loaded_bytes=loop.loaded_bytes,
        stored_bytes=loop.stored_bytes,
    )
    work = kernel.flops_by_dtype
    return replace(kernel, dtype=max(work, key=work.__getitem__, default=None))


def judge_loops(kernel: Placement) -> None:
    """Its verdict becomes that of its longest loop, or of its page faults."""
    given, roofs = kernel.given, kernel.met.roofs
    if not (kernel.seconds and given.threads and (given.loops or given.page_fault_seconds)):
        return
    loops = [_judged(each, given, roofs) for each in given.loops or () if each.cpu_seconds > 0]
    faults = given.page_fault_seconds or 0.0
    if faults > max((each.seconds for each in loops), default=_HALF * kernel.seconds):
        kernel.limit, kernel.reasons = PAGE_FAULTS, [Advice(PAGE_FAULTS)]
    elif loops:
        kernel.limit, kernel.reasons = loops[0].limit, [Advice(loops[0].rule, loops[0].figures)]
    else:
        return
    kernel.loops = loops or None
    kernel.saveable = faults + sum(each.saveable or 0.0 for each in loops)
    if (given.imbalance or 1) >= NOTABLE_IMBALANCE:
        figures = {"factor": given.imbalance, "count": given.threads}
        kernel.reasons.append(Advice("imbalance", figures))


def is_scalar(loop: LoopProfile) -> bool:
    widths = flops_by_width(loop.flop_mix)
    return widths["scalar"] >= _HALF * widths.total()


def _judged(loop: LoopProfile, function: Kernel, roofs: Roofs) -> LoopProfile:
    [placed] = place([loop_kernel(loop, function.threads)], roofs)
    shares = _shares(loop, placed)
    limit = limit_of(shares)
    widest = placed.met.roofs.vector_bits(placed.met.peak) or _USUAL_BITS
    advice, floor = _action(loop, limit, shares, widest)
    if function.callers is not None:
        advice = Advice("library", {"callers": [each.name for each in function.callers[:2]]})
    waits = shares.waits if limit == "latency" or _is_unforeseen(loop.replay) else 0
    stalls = min(waits, 1 - shares.replay.core if shares.replay else 1)
    return replace(
        loop,
        limit=limit,
        core_share=min(shares.replay.core, 1) if shares.replay else None,
        memory_share=min(max(shares.outer[1], stalls), 1) if len(loop.traffic) > 1 else None,
        saveable=None if limit == UNKNOWN else loop.seconds * max(1 - floor, 0),
        rule=advice.rule,
        figures=advice.figures,
        previous_seconds=None,
    )


def _shares(loop: LoopProfile, placed: Placement) -> Shares:
    seconds, roofs, replay = placed.seconds or 0.0, placed.met.roofs, loop.replay
    least = {each.level: each.share_of_roof or 0.0 for each in placed.levels or ()}
    levels = dict(least)
    if "dram" in least and (dram := roofs.levels.get("dram")):
        # Compiled loops have none of the prefetching by which some patterns get further.
        slowest = min(each.value for each in (dram.roof, *dram.patterns.values()))
        levels["dram"] = loop.traffic["dram"] / slowest / seconds
    if replay and "l1" in levels:  # a vector across two lines takes two turns
        levels["l1"] *= 1 + replay.split
    clock = (placed.met.peak and placed.met.peak.clock) or _USUAL_CLOCK
    per_cycle = loop.instructions / loop.cpu_seconds / clock
    peak = placed.least_seconds[0] / seconds
    return Shares(replay, peak, levels, least, _waits(loop, roofs), per_cycle)


def _waits(loop: LoopProfile, roofs: Roofs) -> float:
    """A core hides L2's latency from loads whose addresses it can foresee."""
    latencies = {each.level: each.seconds for each in roofs.machine.latencies}
    if not _is_unforeseen(loop.replay):
        latencies.pop("l2", None)
    fetched, seconds = list((loop.fetched or {}).items()), 0.0
    for (level, amount), (_, beyond) in pairwise([*fetched, ("", 0.0)]):
        seconds += max(amount - beyond, 0) / _LINE * latencies.get(level, 0)
    # A scattered miss may need as long again for its page's address.
    return seconds / loop.cpu_seconds * (1 + (loop.replay.scattered if loop.replay else 0))


def _is_unforeseen(replay: Replay | None) -> bool:
    return bool(replay and replay.scattered + replay.strided >= _UNPREFETCHED)


def limit_of(shares: Shares) -> str:
    (level, memory), replay = shares.outer, shares.replay
    core = replay.core if replay else max(shares.peak, shares.levels.get("l1", 0))
    if memory >= max(_MOST, min(core, _NEARLY_ALL)):
        return level
    if core >= max(_HALF, memory if core < _MOST else 0):
        return _core_limit(shares, core)
    if replay is None:
        return level if memory >= _HALF else UNKNOWN
    waits, branches = shares.waits * _is_unforeseen(replay), replay.mispredicted
    if core + waits + branches >= _MOST and max(waits, branches) > max(core / 2, memory):
        return "latency" if waits > branches else "branches"
    # With its data in L1 it would take under half as long, so most of its time is the memory's.
    if core + branches < _HALF and len(shares.levels) < 2:
        return "latency" if replay.scattered >= _HALF else UNKNOWN
    if core + branches < _HALF and core + max(shares.waits, 2 * memory) >= _NEARLY_ALL:
        return level if memory >= _NEAR_ENOUGH and not _is_unforeseen(replay) else "latency"
    return UNKNOWN


def _core_limit(shares: Shares, core: float) -> str:
    replay = shares.replay or Replay(core=core)
    flushed = replay.flushed or core
    if core > _FASTER_FLUSHED * flushed:
        return "denormals"
    # The units that it keeps busiest. Unlike a share, this holds beside a busy sibling thread.
    units = {
        "peak": shares.peak,
        "l1": shares.levels.get("l1", 0),
        "issue": shares.per_cycle / _WIDTH,
    }
    busiest = max(units, key=units.__getitem__)
    if busiest == "peak" and shares.peak >= _MOST * core:
        return "peak"
    if flushed > _FASTER * (replay.unchained or flushed):
        return "chain"
    if flushed > _FASTER * min(replay.undivided or flushed, replay.freed or flushed):
        return "divider"
    if busiest != "issue" and units[busiest] >= _BUSIEST * min(core, 1):
        return busiest
    return "issue" if shares.replay and shares.per_cycle >= _BUSY_ISSUE * min(core, 1) else UNKNOWN


def _action(loop: LoopProfile, limit: str, shares: Shares, widest: int) -> tuple[Advice, float]:
    """With the share of the loop's time that must remain after it."""
    replay, (_, memory) = loop.replay, shares.outer
    wasteful = max(loop.traffic.values(), default=0) >= _WASTE * (
        loop.traffic.get("l1", 0) + max((loop.write_allocate or {}).values(), default=0)
    )
    strided = bool(replay and replay.strided >= _UNPREFETCHED and memory >= _NOTABLE_SHARE)
    outer = max((n for level, n in shares.least.items() if level != "l1"), default=0.0)
    roofs = max(
        shares.peak,
        shares.least.get("l1", 0),
        outer * (_ELEMENT / _LINE if wasteful or strided else 1),
    )
    figures: dict[str, object] = {"strided": strided}
    if limit == UNKNOWN:
        return Advice("unexplained" if replay else "not-replayed"), 1
    if limit == "peak":
        return Advice("at-peak"), shares.peak
    if limit in shares.levels:
        if wasteful and limit != "l1":
            return Advice("wasted-lines", {"level": limit}), roofs
        if limit == "l1" and replay and replay.split >= _UNPREFETCHED:
            return Advice("misaligned"), roofs
        fetched = (loop.write_allocate or {}).get(limit, 0) / (loop.traffic[limit] or 1)
        avoidable = limit == "dram" and fetched >= _NOTABLE_WRITE_ALLOCATE
        return Advice("plain-stores" if avoidable else "at-level", {"level": limit}), roofs
    assert replay
    lanes = _lanes_to_gain(loop, widest)
    if limit == "latency":
        kind = "strided" if replay.strided > replay.scattered else "scattered"
        return Advice(f"{kind}-loads" if _is_unforeseen(replay) else "short-streams"), roofs
    if limit == "issue":
        kind = "scalar" if is_scalar(loop) else "narrow" if lanes > _WASTE else "vector"
        kind = kind if loop.flops * _LINE > loop.instructions else "integer"
        floor = replay.core / lanes if kind in ("scalar", "narrow") and not strided else 0
        return Advice(f"{kind}-issue", figures | {"bits": widest}), max(roofs, floor)
    after = {"chain": replay.unchained, "divider": replay.undivided, "denormals": replay.flushed}
    alone = after.get(limit) or replay.core
    both = limit != "denormals" and alone > _FASTER * (replay.freed or alone)
    floor = 0 if strided else min(alone, replay.freed or alone) / lanes
    return Advice("chained-divides" if both else limit, figures), max(roofs, floor)


def _lanes_to_gain(loop: LoopProfile, widest: int) -> float:
    """How many times fewer instructions the widest vectors would need."""
    now = after = 0.0
    for dtype, widths in (loop.flop_mix or {}).items():
        bits = DTYPES[dtype].bits if dtype in DTYPES else 64
        for width, flops in widths.items():
            now += flops * bits / (int(width) if width.isdecimal() else bits)
            after += flops * bits / widest
    return max(now / after, 1) if after else _INTEGER_LANES
