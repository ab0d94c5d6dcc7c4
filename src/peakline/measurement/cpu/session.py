"""One measurement of a CPU: its probes, and the Machine that their results make."""

import math
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from functools import cache

import numpy as np

from peakline.derive.memory import parse_memory
from peakline.measurement.backend import Winner
from peakline.measurement.cpu.host.caches import CACHE_LEVELS, capacity
from peakline.measurement.cpu.host.disturbance import (
    OVERLOADED,
    judge_disturbance,
    read_usage,
    share_taken,
)
from peakline.measurement.cpu.host.identity import design_of
from peakline.measurement.cpu.plan.run import RunPlan
from peakline.measurement.cpu.probes.base import CpuProbe
from peakline.measurement.cpu.probes.hierarchy import (
    contradictions,
    measure_curve,
    measure_latencies,
)
from peakline.measurement.cpu.probes.stream import StreamProbe
from peakline.measurement.cpu.results import doubts
from peakline.measurement.cpu.results.checks import check_cpu, one_core_of
from peakline.measurement.cpu.results.derivation import (
    CoreGroup,
    derive,
    explain,
    explain_in_flight,
)
from peakline.measurement.cpu.results.placement import review_placement
from peakline.measurement.cpu.results.shortfalls import shortfalls
from peakline.measurement.cpu.runtime.jit import llvm_version
from peakline.measurement.plausibility import measured_value
from peakline.measurement.statistics import is_steady
from peakline.model.ceiling import Ceiling, Measured, reading_order
from peakline.model.findings import Finding, finding
from peakline.model.hardware import read_hardware
from peakline.model.machine import Machine, Provenance
from peakline.model.patterns import PLAIN_STORES

# Short, so that many shapes get a trial, but a hundred times what it takes the cores to meet.
SAMPLE_SECONDS, _SECONDS_PER_CORE, _LONGEST_SAMPLE = 0.00025, 0.00001, 0.001
PATIENCE = 3
BYTE_COUNTING = "bytes are counted as STREAM counts them: reads plus writes, with no write-allocate"


class CpuSession:
    def __init__(self, machine: Machine, plan: RunPlan, probes: Sequence[CpuProbe], budget: float):
        self.probes, self.budget = probes, budget
        self.sample_seconds = min(
            _LONGEST_SAMPLE, SAMPLE_SECONDS + _SECONDS_PER_CORE * len(plan.chosen.cores)
        )
        self.patience = math.inf if plan.request.effort == "thorough" else PATIENCE
        self._machine, self._plan = machine, plan
        self._usage = read_usage(plan.chosen.cores)

    def is_overloaded(self) -> bool:
        cores = self._plan.chosen.cores
        return share_taken(self._usage, read_usage(cores), len(cores)) >= OVERLOADED

    def lagging(self, leads: Sequence[Winner[CpuProbe]]) -> list[CpuProbe]:
        gaps = shortfalls(leads, self._plan.chosen.cores)
        return [probe for probe, gap in gaps.items() if gap.is_far]

    def is_sure(self, lead: Winner[CpuProbe], per_cycle: Sequence[float]) -> bool:
        """More samples would not still a wandering clock, and the bars are for one clock."""
        probe, measured = lead
        if (level := probe.ceiling.level) == "dram":
            return is_steady(measured.samples, level)
        alone = self._plan.runner.siblings.had_cores_to_itself(probe.history, measured.value)
        return alone and is_steady(per_cycle, level)

    def rest(self) -> None:
        self._plan.runner.workers.rest()

    def conclude(self, results: Sequence[Winner[CpuProbe]]) -> Machine:
        machine, plan = self._machine, self._plan
        self.rest()
        cores = plan.chosen.cores
        usage = read_usage(cores)
        disturbances = judge_disturbance(self._usage, usage, len(cores))
        taken = share_taken(self._usage, usage, len(cores))
        kept = doubts.undisturbed(results) if taken >= OVERLOADED else results
        winners = [_record(probe, measured) for probe, measured in kept]
        machine.ceilings = sorted((probe.ceiling for probe in winners), key=self._place)
        for probe in winners:
            self._derive(probe)
        planned = {probe.ceiling.id: probe.ceiling for probe in self.probes}
        lost = [ceiling for ceiling in planned.values() if not ceiling.measured]
        streams = [probe for probe in winners if isinstance(probe, StreamProbe)]
        reads = [p for p in streams if p.ceiling.pattern == "read" and not p.ceiling.variant]
        if not lost and not self.is_overloaded():
            if plan.request.effort == "thorough":
                self._add_curve(reads)
            if plan.request.effort != "quick":
                machine.latencies = measure_latencies(plan, _one_core_rates(reads))
        machine.findings += disturbances
        if read_hardware(machine.hardware)["virtual"]:
            doubts.allow_for_guests(machine.ceilings)
        if disturbances:
            doubts.allow_for_load(winners, taken)
        else:
            machine.findings += doubts.allow_for_siblings(winners, plan.runner.siblings)
            machine.findings += review_placement(winners, cores, cache(self._dram_latency))
            machine.findings += check_cpu(machine.ceilings, hybrid=bool(plan.chosen.other_classes))
        doubts.allow_for_shortfalls(kept, cores)
        _keep_the_faster_triad(machine.ceilings)
        self._explain()
        machine.ceilings = sorted(planned.values(), key=self._place)
        machine.findings += [*doubts.report_lost(lost, len(planned)), *self._unresolved_levels()]
        machine.note = BYTE_COUNTING
        software = {"llvm": llvm_version(), "numpy": np.__version__}
        machine.provenance = Provenance(tool="peakline", software=software)
        return machine

    def _place(self, ceiling: Ceiling) -> tuple[object, ...]:
        """One core of the fastest class, all cores, then one core of each other class."""
        other_class = ceiling.core_class not in (None, self._plan.chosen.cores[0].core_class)
        return *reading_order(ceiling), other_class, ceiling.threads

    def _explain(self) -> None:
        ceilings = self._machine.ceilings
        nominal = read_hardware(self._machine.hardware)["nominal_clock"]
        for ceiling in ceilings:
            one = None if ceiling.threads == 1 else one_core_of(ceiling, ceilings)
            # The OS's clock is that of the fastest class.
            fastest = ceiling.core_class == self._plan.chosen.cores[0].core_class
            ceiling.explanation = explain(ceiling, one, nominal if fastest else None)
            read = (ceiling.level, ceiling.pattern, ceiling.variant) == ("dram", "read", None)
            if read and ceiling.threads == 1 and self._machine.latencies:
                ceiling.explanation = explain_in_flight(self._machine.latencies[-1])

    def _derive(self, probe: CpuProbe) -> None:
        ceiling, plan = probe.ceiling, self._plan
        assert ceiling.measured
        if ceiling.level == "dram":
            whole = ceiling.threads == len(plan.chosen.cores) and not ceiling.variant
            if whole and plan.request.memory:
                ceiling.derived = parse_memory(plan.request.memory)
            return
        counts = Counter(plan.chosen.cores[member].identity for member in probe.members)
        clock = ceiling.measured.clock or 0
        groups = [
            CoreGroup(
                count, design_of(identity), probe.class_clocks.get(identity.core_class, clock)
            )
            for identity, count in counts.items()
        ]
        one = one_core_of(ceiling, self._machine.ceilings) or ceiling
        seen = max(each.measured.per_cycle or 0 for each in (one, ceiling) if each.measured)
        bits = max(plan.runner.target.vector_isas[0].bits, int(probe.shape.get("vector_bits") or 0))
        ceiling.derived = derive(ceiling, groups, bits, seen)

    def _unresolved_levels(self) -> list[Finding]:
        plan = self._plan
        missing = [
            f"L{level}"
            for level in CACHE_LEVELS
            if not all(plan.working_sets(team, level) for team in plan.chosen.teams)
        ]
        if not missing:
            return []
        text = (
            f"{' and '.join(missing)} was skipped for some numbers of cores: the cache is "
            "absent, or too small to measure apart from the one inside it"
        )
        return [finding("no-level", text)]

    def _add_curve(self, reads: list[StreamProbe]) -> None:
        machine = self._machine
        machine.curve = measure_curve(self._plan, reads)
        sizes = {f"l{n}": capacity(self._plan.chosen.cores[:1], n) for n in CACHE_LEVELS}
        machine.findings += contradictions(machine.curve, _one_core_rates(reads), sizes)

    def _dram_latency(self) -> float:
        """A quick run measures it only if this is asked."""
        latencies = self._machine.latencies or measure_latencies(self._plan, {"dram": 1.0})
        return latencies[-1].seconds


def _record(probe: CpuProbe, measured: Measured) -> CpuProbe:
    probe.ceiling.measured = measured
    if isinstance(probe, StreamProbe):
        probe.ceiling.working_set = probe.working_set
    probe.ceiling.isa = str(probe.shape["isa"])
    if measured.clock:
        measured.per_cycle = measured.value / measured.clock / (probe.ceiling.threads or 1)
    return probe


def _keep_the_faster_triad(ceilings: list[Ceiling]) -> None:
    """The triad is the best with any stores, so also at least what plain ones reached."""
    triads = [each for each in ceilings if (each.level, each.pattern) == ("dram", "triad")]
    for plain in (each for each in triads if each.variant == PLAIN_STORES):
        for main in triads:
            if main.threads == plain.threads and measured_value(main) < measured_value(plain):
                main.measured, main.isa = deepcopy(plain.measured), plain.isa


def _one_core_rates(reads: list[StreamProbe]) -> dict[str, float]:
    ceilings = (probe.ceiling for probe in reads)
    return {
        c.level: c.measured.value for c in ceilings if c.threads == 1 and c.level and c.measured
    }
