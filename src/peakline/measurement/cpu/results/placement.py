"""Where a hypervisor put the cores, told by the time that a cache line takes between them.

Cores on one complex share its link to memory, and pass a line several times as fast.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import sqrt
from statistics import median, quantiles
from typing import NamedTuple

from peakline.measurement.cpu.host.identity import design_of
from peakline.measurement.cpu.host.topology import Core
from peakline.measurement.cpu.probes.base import CpuProbe
from peakline.measurement.cpu.results.checks import one_core_of
from peakline.measurement.plausibility import measured_value
from peakline.measurement.statistics import confirmed, widen
from peakline.model.caveats import placement_text
from peakline.model.ceiling import Ceiling
from peakline.model.findings import Finding, finding

_MOVED = 2.0  # a line's time changes by less with the clock
_PARTS = 20  # a placement counts if it lasted one part in so many
_FEWEST_SAMPLES = 3
_NOTABLE = 0.05
# Of a load from DRAM. Between complexes a line crosses the same fabric, and inside one only L3.
_BETWEEN_COMPLEXES = 0.7
_FEW_CORES = 8
_ONE_LINK = 1.3  # on one link, all cores get hardly more than one does
_MOST_LOSS = 0.5


class _Watched(NamedTuple):
    ceiling: Ceiling
    samples: list[tuple[float, float]]  # a line's seconds, and the rate
    seconds: float  # at its value: a short spell apart may have set that


# The figures of the finding, and what each ceiling loses on one link.
_States = tuple[dict[str, float], Mapping[str, float]]


def review_placement(
    winners: Sequence[CpuProbe], cores: Sequence[Core], dram_latency: Callable[[], float]
) -> Iterator[Finding]:
    """Records each value's placement, and widens its error bar by what another would cost."""
    watched = [_watch(probe) for probe in winners if probe.history[-1].line_pass]
    if sum(len(each.samples) for each in watched) < _PARTS:
        return
    states = _moves(watched, dram_latency)
    if not states and _could_share_a_complex(cores):
        states = _position(watched, [probe.ceiling for probe in winners], dram_latency())
    if not states:
        return
    figures, losses = states
    ceilings = [each.ceiling for each in watched]
    for ceiling in ceilings:
        assert ceiling.measured
        ceiling.measured.uncertainty_as_placed = ceiling.measured.uncertainty
        widen(ceiling.measured, max(0.0, losses.get(ceiling.id, 0.0)))
    text = placement_text(ceilings) or (
        "these cores share one link to memory now. If the host moves them apart, all-core DRAM "
        "gets faster"
    )
    yield finding("core-placement", text, ceilings=[c.id for c in ceilings], figures=figures)


def _watch(probe: CpuProbe) -> _Watched:
    measured = probe.ceiling.measured
    assert measured
    samples = [(each.line_pass, each.rate) for each in probe.history if each.line_pass]
    nearest = sorted(samples, key=lambda sample: abs(sample[1] - measured.value))
    seconds = median(seconds for seconds, _ in nearest[:_FEWEST_SAMPLES])
    measured.conditions["line_pass_seconds"] = seconds
    return _Watched(probe.ceiling, samples, seconds)


def _moves(watched: Sequence[_Watched], dram_latency: Callable[[], float]) -> _States | None:
    """What moves during the run did to the rates, if anything."""
    times = [seconds for each in watched for seconds, _ in each.samples]
    shortest, *_, longest = quantiles(times, n=_PARTS)
    if longest < _MOVED * shortest or longest < _BETWEEN_COMPLEXES * dram_latency():
        return None
    boundary, losses = sqrt(shortest * longest), {}
    for ceiling, samples, _ in watched:
        near = [rate for seconds, rate in samples if seconds < boundary]
        if min(len(near), len(samples) - len(near)) >= _FEWEST_SAMPLES:
            losses[ceiling.id] = 1 - confirmed(near) / measured_value(ceiling)
    if (loss := median(losses.values()) if losses else 0.0) <= _NOTABLE:
        return None
    figures = {
        "near_seconds": median(seconds for seconds in times if seconds < boundary),
        "far_seconds": median(seconds for seconds in times if seconds >= boundary),
        "loss": loss,
    }
    return figures, {each.ceiling.id: loss for each in watched if each.seconds >= boundary} | losses


def _could_share_a_complex(cores: Sequence[Core]) -> bool:
    """Few enough cores, of a design with complexes, that are said to have one L3."""
    design, caches = design_of(cores[0].identity), {core.cache(3) for core in cores}
    return bool(design and design.core.complexes) and len(caches) == 1 and len(cores) <= _FEW_CORES


def _position(
    watched: Sequence[_Watched], ceilings: Sequence[Ceiling], dram_latency: float
) -> _States | None:
    """Cores that stayed where they were may well be elsewhere in the next run."""
    gains = {
        ceiling.id: measured_value(ceiling) / measured_value(one)
        for ceiling, _, _ in watched
        if (one := one_core_of(ceiling, ceilings))
    }
    gain, seconds = median(gains.values()), median(each.seconds for each in watched)
    apart = seconds >= _BETWEEN_COMPLEXES * dram_latency
    if apart and gain >= _ONE_LINK:
        losses = {name: min(1 - 1 / each, _MOST_LOSS) for name, each in gains.items()}
        return {"far_seconds": seconds, "loss": median(losses.values())}, losses
    if not apart and gain < _ONE_LINK:
        return {"near_seconds": seconds, "loss": 0.0}, {}
    return None
