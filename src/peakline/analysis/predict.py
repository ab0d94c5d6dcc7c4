"""Predicts a workload's time under other roofs: a timed kernel keeps its share of its roof.

The other roofs are another machine's or, in a what-if, the same machine's scaled.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from peakline.analysis.limits import CORE_LIMITS, UNKNOWN, is_scalar, judge_loops, loop_kernel
from peakline.analysis.place.findings import timing_findings
from peakline.analysis.place.placement import Before, Bound, Placement, meet_roof, place
from peakline.analysis.roofs.reach import Efficiency, Reach
from peakline.analysis.roofs.resolver import LINK, Roofs
from peakline.analysis.roofs.roof import WIDE, Roof
from peakline.model.findings import Finding, finding
from peakline.model.formatting import format_ratio, format_share, format_time
from peakline.model.kernel import Kernel, LoopProfile, RunRecord
from peakline.model.options import command, option
from peakline.model.text import counted, quoted

Range = tuple[float, float]
_NOTABLE_SHARE = 0.05
_MOST_UNEXPLAINED = 0.5  # of a program's time: with more, its total would be a guess


class KernelForecast(Struct, kw_only=True, gc=False):
    """One kernel on one machine. None means unknown."""

    name: str
    seconds: float | None = None
    speedup: float | None = None
    rate: float | None = None
    intensity: float | None = None  # at DRAM, if that traffic is known
    bound: Bound | None = None
    level: str | None = None  # that binds it
    limit: str | None = None  # of a native function, where that is no roof


class Forecast(Struct, kw_only=True):
    """A workload on one machine. `peak` and `bandwidth` are the rates taken to be within reach."""

    machine: str
    seconds: float | None
    speedup: float | None
    seconds_range: Range | None = None  # where the ranges of the roofs make it wide
    speedup_range: Range | None = None
    peak: float | None
    bandwidth: float
    dtype: str | None
    peak_basis: str | None
    bandwidth_basis: str
    assumptions: list[str]
    kernels: list[KernelForecast]

    def __repr__(self) -> str:
        time = format_time(self.seconds)
        return f"<Forecast for {quoted(self.machine)}: {time}, {format_ratio(self.speedup)}>"


class Projection(NamedTuple):
    forecasts: list[Forecast]  # the source's first. All list the kernels by their time on it.
    roofs: list[tuple[Roof | None, Roof]]  # each machine's peak and bandwidth
    timed: int
    findings: list[Finding]
    run: RunRecord | None = None  # of the native program whose kernels these are


class WhatIf(NamedTuple):
    """Factors on every compute peak, and on the bandwidth of every level."""

    compute: float = 1.0
    bandwidth: float = 1.0

    def scale(self, roof: Roof) -> Roof:
        return roof.times(self.bandwidth if roof.level else self.compute)


class _Work(Struct, kw_only=True, gc=False):
    """What a kernel asks of any machine. One that has only an intensity moves one byte."""

    placed: Placement
    judged: bool  # whether its counts show what limits it
    sized: bool
    flops: dict[str | None, float]  # by dtype
    engine: str | None
    traffic: list[tuple[str, str | None, float]]  # level, pattern and bytes
    threads: int | None  # None where it would use all of any machine
    fills: bool = False  # it is spread over all of another machine, whatever it used here
    loop: LoopProfile | None = None  # if it is one of a native function's
    loops: "Sequence[_Work]" = ()  # that function's, where their limits are known

    def threads_on(self, reach: Reach, source: Reach) -> int | None:
        return None if self.fills and reach.roofs is not source.roofs else self.threads

    @property
    def guesses_level(self) -> bool:
        return self.placed.level_unknown and not self.placed.limit

    @property
    def unjudged_seconds(self) -> float:
        if self.loops:
            return self.placed.own_seconds - sum(w.loop.seconds for w in self.loops if w.loop)
        return 0.0 if self.judged else self.placed.own_seconds


class _Least(NamedTuple):
    seconds: float
    level: str | None  # that binds, unless the peak does


def project(
    machines: Sequence[Roofs],
    kernels: Sequence[Kernel],
    efficiency: float | None,
    dtype: str | None,
    *,
    fill: bool = False,
) -> Projection:
    """The kernels ran on the first machine. `dtype` is that of those which name none."""
    shares = Efficiency(machines, efficiency)
    source, *_ = reaches = [Reach(roofs, shares) for roofs in machines]
    usual = dtype or machines[0].peak.dtype
    if not dtype and any(not k.dtype and (k.flops or k.intensity) for k in kernels):
        source.assume(f"kernels that name no dtype are {usual} (set it with {option('dtype')})")
    working = (kernel for kernel in kernels if not kernel.idle)
    placed = place((k if k.dtype else replace(k, dtype=usual) for k in working), machines[0])
    for kernel in placed:
        judge_loops(kernel)
    placed.sort(key=lambda kernel: kernel.seconds or kernel.seconds_at_roof or 0.0, reverse=True)
    works = [_ported(_work_of(kernel), fill) for kernel in placed]
    flops = Counter[tuple[str | None, str | None]]()
    for work in works:
        flops.update({(name, work.engine): n for name, n in work.flops.items() if work.judged})
    kind = max(flops, key=flops.__getitem__, default=(usual, None))
    roofs = [
        (each.peak(*kind, None), each.bandwidth("dram", None, None) or each.roofs.memory)
        for each in reaches
    ]
    findings = [*timing_findings(machines[0], placed), *_count_findings(works)]
    is_guess = (_share_without_limit(works) or 0) > _MOST_UNEXPLAINED
    forecasts: list[Forecast] = []
    for reach, (peak, memory) in zip(reaches, roofs, strict=True):
        predicted, total = _run(works, source, reach)
        total = 0.0 if is_guess and reach is not source else total
        start = (forecasts[0].seconds or 0.0) if forecasts else total
        ends = [(start, total), *_extremes(works, source, reach)] if total else [(0.0, 1.0)]
        if total and (error := reach.error_from(source)) > 1:
            ends += [
                (here, there * factor) for here, there in ends for factor in (error, 1 / error)
            ]
        forecast = Forecast(
            machine=reach.roofs.machine.id,
            seconds=total or None,
            speedup=ends[0][0] / ends[0][1] or None,
            seconds_range=_wide([there for _, there in ends]),
            speedup_range=_wide([here / there for here, there in ends]),
            peak=peak.value if peak else None,
            bandwidth=memory.value,
            dtype=peak.dtype if peak else None,
            peak_basis=peak.basis if peak else None,
            bandwidth_basis=memory.basis,
            assumptions=list(reach.assumptions),
            kernels=predicted,
        )
        forecasts.append(forecast)
        findings += _peak_findings(works, predicted, reach.roofs.machine.name)
    return Projection(forecasts, roofs, sum(bool(kernel.seconds) for kernel in placed), findings)


def apply_what_if(
    kernels: Sequence[Placement], roofs: Roofs, what_if: WhatIf | None
) -> tuple[float | None, Range | None]:
    """Move the kernels to the scaled roofs. Returns the speed-up of them all, and its range."""
    if not what_if:
        return None, None
    works, real = list(map(_work_of, kernels)), Reach(roofs, Efficiency())

    def gains_from(source: Reach) -> list[float | None]:
        target = source.changed(what_if.scale)
        return [_what_if_gain(work, source, target, what_if) for work in works]

    def overall(gains: list[float | None]) -> float:
        after = sum(k.weight / (gain or 1.0) for k, gain in zip(kernels, gains, strict=True))
        return after and sum(kernel.weight for kernel in kernels) / after

    gains = gains_from(real)
    ends = (Roof.lowest, Roof.highest) if real.has_wide_range else ()
    speedups = [overall(gains), *(overall(gains_from(real.changed(end))) for end in ends)]
    for kernel, gain in zip(kernels, gains, strict=True):
        _move(kernel, what_if, gain)
    return speedups[0] or None, _wide(speedups)


def _what_if_gain(work: _Work, source: Reach, target: Reach, what_if: WhatIf) -> float | None:
    if not work.judged:
        return None
    least = _least_times(work, source, target)
    gain = least[0].seconds / least[1].seconds if least and least[1].seconds else what_if.bandwidth
    # The least that it gains, whichever level binds it.
    return min(gain, what_if.bandwidth) if work.placed.level_unknown and not work.loops else gain


def _move(kernel: Placement, what_if: WhatIf, gain: float | None) -> None:
    before = kernel.before = Before(kernel.attainable, kernel.bound)
    kernel.speedup, kernel.peak = gain, kernel.peak and kernel.peak * what_if.compute
    if kernel.bandwidth and kernel.level != LINK:
        kernel.bandwidth *= what_if.bandwidth
    for level in kernel.levels or ():
        level.bandwidth = level.bandwidth and level.bandwidth * what_if.bandwidth
    meet_roof(kernel)
    if kernel.level_unknown:
        kernel.bound = "memory" if before.bound == kernel.bound == "memory" else None
    # A region without a roof does not keep its time if those inside it gain.
    known = gain or kernel.self_seconds is None
    if known and (seconds := kernel.seconds or kernel.seconds_at_roof):
        kernel.predicted_seconds = seconds / (gain or 1.0)
        kernel.predicted_rate = kernel.flops and kernel.flops / kernel.predicted_seconds


def _wide(values: Sequence[float]) -> Range | None:
    return (min(values), max(values)) if max(values) > WIDE * min(values) else None


def _work_of(placed: Placement) -> _Work:
    kernel, sized = placed.given, bool(placed.flops or placed.bytes)
    flops, moved = (placed.flops, placed.bytes) if sized else (placed.intensity, 1.0)
    mix = kernel.flops_by_dtype if kernel.flop_mix else {kernel.dtype: 1.0}
    traffic = [(each.level, each.pattern, each.bytes) for each in placed.levels or ()]
    loops = [_loop_work(each, placed) for each in placed.loops or () if each.limit != UNKNOWN]
    return _Work(
        placed=placed,
        loops=loops,
        judged=bool(loops if placed.limit else placed.bound or placed.level_unknown),
        sized=sized,
        flops={d: flops * part / sum(mix.values()) for d, part in mix.items()} if flops else {},
        engine=None if kernel.flop_mix else kernel.engine,
        traffic=traffic or [(str(placed.level), placed.pattern, moved or 0.0)],
        threads=kernel.threads,
    )


def _loop_work(loop: LoopProfile, function: Placement) -> _Work:
    [placed] = place([loop_kernel(loop, function.threads)], function.met.roofs)
    placed.level_unknown = False  # its limit is known
    return replace(_work_of(placed), loop=loop)


def _ported(work: _Work, fill: bool) -> _Work:
    """For another machine, which it fills if it filled this one."""
    placed, roofs = work.placed, work.placed.met.roofs
    work.fills, work.loops = fill, [_ported(each, fill) for each in work.loops]
    if not (work.threads and roofs.cores and work.threads < max(roofs.cores, 2)):
        work.threads = None
    if work.guesses_level:  # its data comes from the outermost level that is fast enough
        moved = work.traffic[-1][2]
        enough = roofs.levels_delivering(moved / placed.seconds if placed.seconds else 0.0)
        work.traffic.append((enough[-1] if enough else next(iter(roofs.levels)), None, moved))
    return work


def _run(
    works: Sequence[_Work], source: Reach, target: Reach
) -> tuple[list[KernelForecast], float]:
    """Each kernel on the target, and their total, which is 0 if it cannot run some of them."""
    pairs = [(work, _predicted(work, source, target)) for work in works]
    total = sum(
        work.placed.own_seconds / (each.speedup or 1) if work.placed.seconds else each.seconds or 0
        for work, each in pairs
    )
    runs = all(each.speedup or not work.judged for work, each in pairs)
    return [each for _, each in pairs], total if runs else 0.0


def _extremes(works: Sequence[_Work], source: Reach, target: Reach) -> Iterator[Range]:
    """The total on each, with their roofs at opposite ends of their ranges."""
    if target is not source and (source.has_wide_range or target.has_wide_range):
        for ours, theirs in ((Roof.lowest, Roof.highest), (Roof.highest, Roof.lowest)):
            here = source.changed(ours)
            yield _run(works, here, here)[1], _run(works, here, target.changed(theirs))[1]


def _predicted(work: _Work, source: Reach, target: Reach) -> KernelForecast:
    placed = work.placed
    result = KernelForecast(name=placed.given.name, intensity=_dram_intensity(placed))
    if not work.judged:
        holds_others = placed.self_seconds is not None and target is not source
        result.seconds = None if holds_others else placed.seconds
        if placed.seconds and (gain := _spread(work, source, target)) != 1:
            result.seconds, result.speedup = placed.seconds / gain, gain
    elif least := _least_times(work, source, target):
        here, there = least
        result.speedup = here.seconds / there.seconds if there.seconds else 1.0
        if placed.seconds and placed.seconds < here.seconds:
            result.speedup = min(result.speedup, _most_speedup(work, source, target))
        if placed.seconds or work.sized:
            result.seconds = placed.seconds / result.speedup if placed.seconds else there.seconds
        else:
            result.rate = sum(work.flops.values()) / there.seconds if there.seconds else None
        if work.loops or not placed.level_unknown:
            result.bound, result.level = "memory" if there.level else "compute", there.level
        if work.loops and not there.level and placed.limit in (*CORE_LIMITS, "latency"):
            result.limit = placed.limit
            result.bound = "memory" if placed.limit == "latency" else "compute"
    if placed.flops is not None and result.seconds:
        result.rate = placed.flops / result.seconds
    return result


def _most_speedup(work: _Work, source: Reach, target: Reach) -> float:
    """A kernel that beats the usual rates still cannot pass the target's ceilings."""
    least = _least_times(work, source.ceilings, target.ceilings)
    assert least
    here, there = least
    return max(work.placed.seconds or 0.0, here.seconds) / there.seconds


def _dram_intensity(kernel: Placement) -> float | None:
    """Another level may bind it on each machine, and only DRAM has a roof on all."""
    if kernel.telling_intensity == 0:
        return 0.0
    at_dram = (each.intensity for each in kernel.levels or () if each.level == "dram")
    return next(filter(None, at_dram), kernel.intensity)


def _least_times(work: _Work, source: Reach, target: Reach) -> list[_Least] | None:
    """At the roofs of each. None if either has no peak that could do the work."""
    if work.loops:
        return _loop_times(work, source, target)
    times, threads = [], work.threads_on(target, source)
    for reach in (source, target):
        seconds = 0.0
        clock = work.placed.given.clock if reach.roofs is source.roofs else None  # a profiler's
        for dtype, flops in work.flops.items():
            if not (peak := reach.peak(dtype, work.engine, work.threads_on(reach, source))):
                return None
            seconds += flops / peak.value_at(clock)
        times.append(_Least(seconds, None))
    assumed: dict[str | None, str | None] = {}
    for level, pattern, moved in work.traffic:
        if here := source.bandwidth(level, pattern, work.threads):
            rates, assumed[level] = _bandwidths(
                here, pattern, (work.threads, threads), source, target
            )
            for side, rate in enumerate(rates):
                if moved / rate > times[side].seconds:
                    times[side] = _Least(moved / rate, level)
    if target.roofs is not source.roofs:
        kept = (
            "keep their number of threads" if target.roofs.cores else "are ported to use all of it"
        )
        kept = "are spread over all of it" if work.fills else kept
        threading = f"kernels that left cores idle {kept}" if work.threads else None
        # What was assumed of a level that binds on neither machine changes no time.
        target.assume(*filter(None, (threading, *(assumed.get(each.level) for each in times))))
    return times


def _loop_times(work: _Work, source: Reach, target: Reach) -> list[_Least] | None:
    """A function's time on each. What no loop's limit explains stays as it is."""
    times = []
    for part in work.loops:
        assert part.loop
        if not (least := _least_times(part, source, target)):
            return None
        here, there = least
        own, gain = _time_beside_the_roofs(part, source, target)
        if own / gain > there.seconds:
            there = _Least(own / gain, None)
        share = there.seconds / max(here.seconds, own) if here.seconds or own else 1
        times.append(_Least(part.loop.seconds * share, there.level))
    rest = work.unjudged_seconds / _spread(work, source, target)
    after = rest + sum(each.seconds for each in times)
    longest = max(times, key=lambda each: each.seconds)
    return [_Least(work.placed.own_seconds, None), _Least(after, longest.level)]


def _spread(work: _Work, source: Reach, target: Reach) -> float:
    """What filling the target gains a native function's time that has no known limit."""
    if not (work.fills and work.placed.threads and target.roofs is not source.roofs):
        return 1.0
    here, there = source.bandwidth("dram", None, work.threads), target.bandwidth("dram", None, None)
    target.assume("time without a known limit shrinks as the DRAM bandwidth grows")
    return there.value / here.value if here and there else 1.0


def _time_beside_the_roofs(work: _Work, source: Reach, target: Reach) -> tuple[float, float]:
    """The seconds of a loop that no roof sets, and by what factor the target shortens them."""
    loop, seconds = work.loop, work.placed.seconds or 0.0
    assert loop
    if loop.limit not in (*CORE_LIMITS, "latency"):
        seconds *= (loop.core_share or 0) * is_scalar(loop)
    if not seconds or target.roofs is source.roofs:
        return seconds, 1.0
    here, there = (each.roofs.own_peak("fp32", "vector") for each in (source, target))
    clocks = (here.clock, there.clock) if here and there and here.clock and there.clock else None
    threads = min(work.placed.threads or 1, source.roofs.cores or 1)
    wanted, cores = work.threads_on(target, source), target.roofs.cores
    if not cores and there and there.clock:  # a GPU's lane does one instruction a cycle at most
        cores = round(there.value / 2 / there.clock)
        if clocks and not wanted:
            cores = round(cores / max(loop.instructions / loop.cpu_seconds / clocks[0], 1))
    gain = min(wanted or cores or threads, cores or threads) / threads
    if loop.limit == "latency":
        target.assume("a load that waits for memory takes as long as it does here")
        return seconds, gain
    pace = "follows the clock" if clocks else "is as fast as here, since a clock is unknown"
    target.assume(f"scalar or chained code {pace}" + ", on as many threads as here" * bool(wanted))
    return seconds, gain * (clocks[1] / clocks[0] if clocks else 1)


@lru_cache(maxsize=256)
def _bandwidths(
    here: Roof,
    pattern: str | None,
    threads: tuple[int | None, int | None],
    source: Reach,
    target: Reach,
) -> tuple[tuple[float, float], str | None]:
    """A level's rate on the source and on the target, and what was assumed of the latter."""
    there = target.bandwidth(str(here.level), pattern, threads[1])
    old, new = source.roofs.on_threads(threads[0]), target.roofs.on_threads(threads[1])
    if there and here.level == "dram":
        few = old.shares_memory_roof or new.shares_memory_roof
        if new is not old and new.cores and few and threads[0] == threads[1]:
            rate = min(here.value, there.value)
            text = (
                "the DRAM bandwidth of a few cores is unknown, and assumed to be the same on both"
            )
            return (rate, rate), text
        return (here.value, there.value), None
    if there and (there.basis == "measured") == (here.basis == "measured"):
        return (here.value, there.value), None
    if here.level == LINK:
        return (here.value, here.value), "its link is unknown, and assumed to be as fast"
    # Caches feed the vector units, though a GPU's feed far more of them than a CPU's do.
    dtypes = ("fp32", "fp64") if old.machine.kind == new.machine.kind else ()
    rivals = [("vector peak", old.own_peak(d, "vector"), new.own_peak(d, "vector")) for d in dtypes]
    drams = (r.bandwidth("dram", None, n) for r, n in zip((source, target), threads, strict=True))
    for name, ours, theirs in [*rivals, ("DRAM bandwidth", next(drams), next(drams))]:
        if ours and theirs:
            text = f"the speed of its caches is unknown, and assumed to grow as the {name} does"
            return (here.value, here.value * theirs.value / ours.value), text
    return (here.value, here.value), None


def _share_without_limit(works: Sequence[_Work]) -> float | None:
    """Of a native program's time. None for any other workload."""
    total = sum(work.placed.own_seconds for work in works)
    is_program = total and any(work.placed.given.loops for work in works)
    return sum(work.unjudged_seconds for work in works) / total if is_program else None


def _count_findings(works: Sequence[_Work]) -> Iterator[Finding]:
    total = sum(work.placed.own_seconds for work in works)

    def extent(some: list[Placement]) -> str:
        theirs = sum(kernel.own_seconds for kernel in some)
        share = f" ({format_share(theirs / total)} of the time)" if total else ""
        return counted(len(some), "kernel") + share

    if (unjudged := _share_without_limit(works)) is not None:
        cause = f"{format_share(unjudged)} of the time has no known limit, or is the system's"
        if unjudged > _MOST_UNEXPLAINED:
            remedy = "profile a longer run, or a part without the set-up"
            yield finding("unjudged-time", f"{cause}, so no total is predicted", remedy)
        elif unjudged > _NOTABLE_SHARE and not works[0].fills:
            yield finding("unjudged-time", f"{cause}, and is assumed to stay the same")
    elif kept := [work.placed for work in works if not work.judged and work.placed.seconds]:
        cause = f"{extent(kept)} cannot be judged, so that time is assumed to stay the same"
        yield finding("unjudged-time", cause)
    if unknown := [work.placed for work in works if work.guesses_level]:
        yield finding(
            "unknown-level",
            f"the limiting memory level of {extent(unknown)} is unknown, so their data is assumed "
            "to come from the slowest level that could deliver their rate",
            f"use {command('run', cache=True)}",
        )
    if left_out := [w.placed for w in works if not (w.placed.seconds or (w.judged and w.sized))]:
        yield finding(
            "unsized-kernels",
            f"the totals leave out {counted(len(left_out), 'kernel')} of no known size, such as "
            f"{quoted(left_out[0].name)}",
            "give each its FLOP and bytes, or its time",
        )


def _peak_findings(
    works: Sequence[_Work], predicted: Sequence[KernelForecast], name: str
) -> Iterator[Finding]:
    pairs = zip(works, predicted, strict=True)
    if failed := [work.placed for work, each in pairs if work.judged and each.speedup is None]:
        yield finding(
            "no-roof",
            f"{name} has no {failed[0].dtype} peak, so {counted(len(failed), 'kernel')} and the "
            "total cannot be predicted for it",
            "give them a dtype that it has",
        )
