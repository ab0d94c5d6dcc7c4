"""Chooses a machine's roofs: their basis, their threads, and what stands in for a missing one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

from msgspec.structs import replace

from peakline.analysis.roofs.roof import GIVEN, Roof, roof_of
from peakline.analysis.roofs.threads import PRIVATE_CACHES, cores_of, on_threads
from peakline.model.ceiling import MEMORY_LEVELS, Basis, Ceiling, kind_of
from peakline.model.dtypes import DTYPES, find_dtype, rate_unit
from peakline.model.errors import PeaklineError
from peakline.model.findings import Finding, finding
from peakline.model.hardware import cache_bytes, read_hardware
from peakline.model.machine import Machine
from peakline.model.options import option
from peakline.model.selection import (
    MEASURED_FIRST,
    main_ceilings,
    reading_of,
    select_bandwidth,
    select_peak,
)

LINK = "interconnect"
# These notes can change an answer, so they go with the roofs as every warning does.
_CARRIED_NOTES = (
    "assumed-variant",
    "assumed-boost-clock",
    "excess-channels",
    "excess-memory-speed",
)
_BY_WIDTH = sorted(
    (dtype for dtype in DTYPES.values() if dtype.rate_unit == "FLOP/s"), key=lambda d: d.bits
)


class Level(NamedTuple):
    roof: Roof
    fastest: Roof  # of all access patterns: only a rate above this one is impossible
    capacity: float | None
    patterns: dict[str, Roof]  # those with a roof of their own, on the basis of `roof`


@dataclass(frozen=True, kw_only=True)
class RoofChoice:
    """What the user asked for. Names are canonical, and rates are in base units."""

    dtype: str | None = None
    engine: str | None = None
    sparse: bool = False
    basis: str | None = None
    pattern: str | None = None
    threads: int | None = None
    peak: float | None = None
    dram: Roof | None = None
    may_type_roofs: bool = False  # whether the command has options for a roof that is missing


def doubts_about(machine: Machine) -> list[Finding]:
    """Those of its findings that go wherever its figures do."""
    doubts = []
    for each in machine.findings:
        if each.rule == "core-placement" and (loss := each.figures.get("loss")):
            cause = f"DRAM is up to {loss:.0%} slower where the hypervisor puts the cores together"
            doubts.append(finding(each.rule, cause, ceilings=each.ceilings, figures=each.figures))
        elif each.severity == "warning" or each.rule in _CARRIED_NOTES:
            doubts.append(each)
    return doubts


class Roofs:
    """The roofs of one machine under one choice, on the threads given, chosen or available.

    `machine` has the ceilings of those threads, and `whole` has all.
    """

    def __init__(self, machine: Machine, choice: RoofChoice, threads: int | None = None) -> None:
        self.choice, self.cores = choice, cores_of(machine)
        asked = threads or choice.threads
        if asked and not self.cores:
            raise PeaklineError(
                f"the roofs of {machine.name} are not known by thread: "
                f"leave {option('threads')} out"
            )
        # More threads than cores meet the roofs of all the cores.
        self.threads = min(asked, self.cores) if asked and self.cores else self.cores
        self.machine = on_threads(machine, self.threads) if asked and self.threads else machine
        self.whole, self._by_threads = machine, {self.threads: self}
        self.findings = doubts_about(machine)
        # Others report few of a machine's ceilings, so the rest keep their usual basis.
        self._basis, self._prefer = choice.basis, MEASURED_FIRST
        if choice.basis == "reported":
            self._basis, self._prefer = None, ("reported", *MEASURED_FIRST)
            if not any(ceiling.reported for ceiling in machine.ceilings):
                raise PeaklineError(
                    f"the catalog has no reported value for {machine.name}: "
                    f"leave {option('basis')} out"
                )

    def on_threads(self, threads: int | None) -> "Roofs":
        if not (threads and self.cores):
            return self
        threads = min(threads, self.cores)
        if threads not in self._by_threads:
            self._by_threads[threads] = Roofs(self.whole, self.choice, threads)
        return self._by_threads[threads]

    def select_peak(self, dtype: str | None, engine: str | None, *, sparse: bool = False) -> Roof:
        machine, basis = self.machine, self._basis
        peak = select_peak(
            machine, dtype, engine=engine, sparse=sparse, basis=basis, prefer=self._prefer
        )
        return roof_of(peak, self.findings)

    def select_bandwidth(self, level: str, pattern: str | None) -> Roof:
        reading = select_bandwidth(
            self.machine, level, pattern=pattern, basis=self._basis, prefer=self._prefer
        )
        return roof_of(reading, self.findings)

    @cached_property
    def peak(self) -> Roof:
        """The main one."""
        choice = self.choice
        if choice.peak is None:
            return self._usual_peak()
        dtype, engine = choice.dtype, choice.engine
        with suppress(PeaklineError):
            replaced = self._usual_peak()
            dtype, engine = replaced.dtype, replaced.engine
        label = " ".join(filter(None, (dtype, engine))) or "compute"
        unit = rate_unit(dtype)
        return Roof(
            label=label, value=choice.peak, unit=unit, basis=GIVEN, dtype=dtype, engine=engine
        )

    @cached_property
    def levels(self) -> dict[str, Level]:
        """The nearest first."""
        levels, sizes = {}, cache_bytes(read_hardware(self.machine.hardware))
        for name in MEMORY_LEVELS:
            if name == "dram" and self.choice.dram:
                levels[name] = Level(self.choice.dram, self.choice.dram, None, {})
            elif roof := self._bandwidth(name):
                share = self._share_of_cores if name in PRIVATE_CACHES else 1
                capacity = sizes[name] * share if name in sizes else None
                patterns = self._patterns(roof)
                rivals = patterns.values() if roof.basis == "measured" else ()
                fastest = max([roof, *rivals], key=lambda rival: rival.value)
                levels[name] = Level(roof, fastest, capacity, patterns)
        if not levels:
            examples = f"{option('bandwidth', '320GB/s')} or {option('memory', '8x DDR5-4800')}"
            raise self._lacking("memory bandwidth", examples)
        return levels

    @cached_property
    def memory(self) -> Roof:
        """That of the outermost level."""
        return list(self.levels.values())[-1].roof

    @cached_property
    def link(self) -> Roof | None:
        """From one device to the others, in one direction, on whichever basis has it."""
        prefer = sorted(self._prefer, key=lambda basis: basis != self._basis)
        with suppress(PeaklineError):
            return roof_of(select_bandwidth(self.machine, LINK, prefer=prefer), self.findings)
        return None

    @property
    def shares_memory_roof(self) -> bool:
        """Whether the bandwidth of all cores stands in for that of these threads."""
        some = self.threads != self.cores and self.memory.basis != GIVEN
        return some and self.memory.threads != self.threads

    def assured_bandwidth(self) -> float:
        """What these threads get of the outermost level at the least."""
        return self.memory.value * (self._share_of_cores if self.shares_memory_roof else 1)

    def own_peak(self, dtype: str | None, engine: str | None) -> Roof | None:
        """The peak of just that dtype and engine, or None if the machine has none."""
        main = self.peak
        name = main.dtype if dtype is None else find_dtype(dtype)
        if main.dtype is None or (name == main.dtype and engine in (None, main.engine)):
            return main
        with suppress(PeaklineError):
            return self.select_peak(name, engine)
        return None

    def peak_for(self, dtype: str | None, engine: str | None) -> Roof | None:
        """A kernel's own peak. Else another engine's, or that of the next type that holds it."""
        own = DTYPES.get(find_dtype(dtype or self.peak.dtype) or "")
        # A typed peak tells nothing of what else the machine has.
        wider = [d.name for d in _BY_WIDTH if own and d.bits >= own.bits and self.machine.ceilings]
        # tf32 takes the room of fp32 but has the precision of fp16.
        unfit = ("tf32", "fp8") if dtype == "int8" else ("tf32",)
        for name in (dtype, *(each for each in wider if each not in unfit)):
            peaks = (self.own_peak(name, each) for each in (engine, None, "matrix"))
            if peak := next(filter(None, peaks), None):
                if own and peak.dtype not in (None, own.name):
                    wanted = " ".join(filter(None, (own.name, engine)))
                    return peak.assuming(f"the {peak.label} peak stands in for {wanted}")
                return peak
        return None

    def level_named(self, name: str | None, pattern: str | None = None) -> Level:
        """That level or else the outermost, with the pattern's roof or else its usual one."""
        if name == LINK and self.link:
            return Level(self.link, self.link, None, {})
        level = self.levels.get(str(name).lower()) or self.levels[str(self.memory.level)]
        return level._replace(roof=level.patterns.get(pattern or "", level.roof))

    def level_of(self, working_set: float | None) -> str | None:
        """The nearest cache that is known to hold so many bytes."""
        for name, level in self.levels.items() if working_set else ():
            if level.capacity and (working_set or 0) <= level.capacity:
                return name
        return None

    def levels_delivering(self, rate: float) -> list[str]:
        """Those whose fastest pattern reaches so many B/s, the nearest first."""
        return [name for name, level in self.levels.items() if level.fastest.value >= rate]

    @cached_property
    def dense_peaks(self) -> list[Roof]:
        """One for each dtype and engine, slowest first."""
        kinds = dict.fromkeys((c.dtype, c.engine) for c in self.machine.ceilings if c.dtype)
        peaks = dict.fromkeys(self.own_peak(dtype, engine) for dtype, engine in kinds)
        return sorted(filter(None, peaks), key=lambda roof: roof.value)

    def variants_of(self, roof: Roof) -> list[Roof]:
        """What other code reaches on the same cores, such as scalar code."""
        if not (main := self._measured_ceiling(roof)):
            return []
        return self._roofs_of(
            c
            for c in self.machine.ceilings
            if c.variant and kind_of(c)._replace(variant=main.variant) == kind_of(main)
            if (c.threads, c.core_class) == (main.threads, main.core_class)
        )

    def reported(self, roof: Roof) -> Roof | None:
        """What others reach under this roof. A measured bandwidth needs no second opinion."""
        if roof.basis == "reported" or (roof.level and roof.basis == "measured"):
            return None
        return self._reported.get(roof.ceiling)

    @cached_property
    def _reported(self) -> dict[str | None, Roof]:
        roofs = self._roofs_of(self.machine.ceilings, "reported")
        return {each.ceiling: replace(each, label=f"reported {each.label}") for each in roofs}

    def one_core(self, roof: Roof) -> Roof | None:
        """What a single core reaches of a roof that was measured on several."""
        if (roof.threads or 1) == 1 or not (main := self._measured_ceiling(roof)):
            return None
        alone = (c for c in self.machine.ceilings if c.threads == 1 and kind_of(c) == kind_of(main))
        return max(self._roofs_of(alone), key=lambda each: each.value, default=None)

    def vector_bits(self, peak: Roof | None) -> int | None:
        """The width that a measured peak was reached at."""
        ceiling = peak and self._measured_ceiling(peak)
        bits = ceiling.measured.shape.get("vector_bits") if ceiling and ceiling.measured else None
        return bits if isinstance(bits, int) else None

    @property
    def _share_of_cores(self) -> float:
        return (self.threads or 1) / (self.cores or 1)

    def _measured_ceiling(self, roof: Roof) -> Ceiling | None:
        own = (ceiling for ceiling in self.machine.ceilings if ceiling.id == roof.ceiling)
        return next(own, None) if roof.basis == "measured" else None

    def _roofs_of(self, ceilings: Iterable[Ceiling], basis: Basis = "measured") -> list[Roof]:
        readings = (reading_of(ceiling, [basis]) for ceiling in ceilings)
        return [roof_of(each, self.findings) for each in readings if each]

    def _usual_peak(self) -> Roof:
        if not any(ceiling.kind == "compute" for ceiling in self.machine.ceilings):
            raise self._lacking("compute peak", option("peak", "2.4TFLOP/s"))
        errors: dict[str, PeaklineError] = {}
        for dtype, engine in self._wanted_peaks():
            try:
                return self.select_peak(dtype, engine, sparse=self.choice.sparse)
            except PeaklineError as error:
                errors.setdefault(dtype, error)
        present = {ceiling.dtype for ceiling in self.machine.ceilings}
        raise errors[min(errors, key=lambda dtype: dtype not in present)]

    def _wanted_peaks(self) -> Iterator[tuple[str, str | None]]:
        engine = self.choice.engine
        if self.choice.dtype:
            yield self.choice.dtype, engine
            return
        if self.machine.kind != "cpu" and engine != "vector":
            yield from (("bf16", "matrix"), ("fp16", "matrix"))
        if self.machine.kind in ("gpu", "accelerator"):
            yield "fp32", engine
        yield from ((dtype, engine) for dtype in DTYPES)

    def _bandwidth(self, level: str) -> Roof | None:
        """A cache that has no figure for this choice is left out. DRAM never is."""
        try:
            return self.select_bandwidth(level, self.choice.pattern)
        except PeaklineError as error:
            if level != "dram":
                return None
            if not any(ceiling.level == level for ceiling in self.machine.ceilings):
                if self.choice.may_type_roofs:
                    return None
                raise self._lacking("DRAM bandwidth", "") from None
            if not self.choice.may_type_roofs:
                raise
            remedy = option("memory" if self.choice.basis == "derived" else "bandwidth")
            raise PeaklineError(f"{error}, or pass {remedy}") from None

    def _patterns(self, roof: Roof) -> dict[str, Roof]:
        """Of several with one pattern, the highest."""
        ceilings = (c for c in main_ceilings(self.machine) if c.level == roof.level)
        roofs = sorted(self._roofs_of(ceilings, cast("Basis", roof.basis)), key=lambda r: r.value)
        return {each.pattern: each for each in roofs if each.pattern}

    def _lacking(self, what: str, example: str) -> PeaklineError:
        remedy = "use a machine that has one, such as a file from 'peakline measure'"
        if self.choice.may_type_roofs:
            remedy = f"add one, like {example}"
        return PeaklineError(f"{self.machine.name} has no {what}: {remedy}")
