"""Machines side by side, one row per ceiling that any of them has."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from peakline.derive.balance import rated_power, ridge_of
from peakline.model.caveats import caveats, saved_uncertainty
from peakline.model.ceiling import (
    Basis,
    Ceiling,
    Measured,
    kind_of,
    label_of,
    reading_order,
    reported_share,
    unit_of,
    value_of,
)
from peakline.model.errors import PeaklineError
from peakline.model.hardware import read_hardware, unit_count
from peakline.model.machine import Machine, Provenance
from peakline.model.selection import (
    BASES,
    MEASURED_FIRST,
    CeilingValue,
    main_ceilings,
    select_bandwidth,
    select_peak,
)
from peakline.model.text import counted


class Run(NamedTuple):
    machine: Machine
    source: str | None = None  # the name or path that it was loaded by
    folder: str | None = None  # if the user named that, and not the file


class Row(NamedTuple):
    """Its lists have one entry for each column."""

    id: str
    label: str
    unit: str
    readings: list[CeilingValue | None]
    by_run: list[list[CeilingValue]]  # the values that each reading is the median of
    ratios: list[float | None]  # to the first machine
    ranges: list[tuple[float, float] | None]  # the lowest and the highest of several runs


class Comparison(Struct, frozen=True):
    """Public: `machines`, `basis` and `to_records`."""

    machines: Sequence[Machine]  # of each column, its first run
    rows: list[Row]
    runs: list[list[Machine]]
    sources: list[list[str]]
    headings: list[str]
    merged: bool
    basis: Basis  # that of the most values. Each reading has its own.

    def ridges(self, row: Row) -> list[float | None]:
        """A compute row over DRAM's: the triad's, or else the fastest pattern's."""
        drams = [each for each in self.rows if each.id.partition("-")[0] == "dram"]
        ridges: list[float | None] = []
        for place, peak in enumerate(row.readings):
            known = filter(None, (each.readings[place] for each in drams))
            memory = max(known, key=lambda e: (e.ceiling.pattern == "triad", e.value), default=None)
            ridges.append(ridge_of(peak, memory) if peak and peak.ceiling.dtype else None)
        return ridges

    def per_watt(self, row: Row) -> list[float | None]:
        powers = zip(row.readings, map(rated_power, self.machines), strict=True)
        return [e.value / watts if e and e.ceiling.dtype and watts else None for e, watts in powers]

    def to_records(self) -> list[dict[str, Any]]:
        """One for each value that a machine has, as `pandas.DataFrame` takes them."""
        return [
            {
                "ceiling": row.id,
                "machine": self.machines[column].id,
                "column": column,
                "value": each.value,
                "unit": row.unit,
                "basis": each.basis,
                "ratio": row.ratios[column],
                "caveats": caveats(each.ceiling, each.basis),
                "condition": each.ceiling.condition,
                "uncertainty": saved_uncertainty(each.ceiling, each.basis),
                "reported": value_of(each.ceiling, "reported"),
                "reported_share": reported_share(each.ceiling),
                "runs": len(row.by_run[column]),
                "low": min(run.value for run in row.by_run[column]),
                "high": max(run.value for run in row.by_run[column]),
            }
            for row in self.rows
            for column, each in enumerate(row.readings)
            if each
        ]


def side_by_side(
    runs: Sequence[Run], basis: Basis | None, *, sparse: bool, merge: bool
) -> Comparison:
    groups: dict[object, list[Run]] = {}
    for place, run in enumerate(runs):
        measured = any(ceiling.measured for ceiling in run.machine.ceilings)
        groups.setdefault(_identity(run) if merge and measured else place, []).append(run)
    columns = [[run.machine for run in group] for group in groups.values()]
    questions = _questions([run.machine for run in runs])
    rows = [_row(each, columns, basis) for each in questions if sparse or not each.sparse]
    if not (rows := [row for row in rows if any(row.readings)]):
        remedy = "choose another basis" if basis else "compare others"
        raise PeaklineError(f"none of these machines has a {basis or 'known'} value: {remedy}")
    sources = [[run.source or run.machine.id for run in group] for group in groups.values()]
    firsts = [group[0] for group in groups.values()]
    used = [each.basis for row in rows for each in row.readings if each]
    return Comparison(
        machines=[run.machine for run in firsts],
        rows=rows,
        runs=columns,
        sources=sources,
        headings=_headings(firsts, merge),
        merged=merge,
        basis=max(BASES, key=used.count),
    )


class _Identity(NamedTuple):
    """Equal for runs that measured the same thing."""

    folder: str
    host: str
    threads: str
    device: str
    hardware: object


def _identity(run: Run) -> _Identity:
    machine, hardware = run.machine, read_hardware(run.machine.hardware)
    made = machine.provenance or Provenance(tool="")
    threads = max((ceiling.threads or 0 for ceiling in machine.ceilings), default=0)
    rank = made.options.get("rank") if (hardware["ranks_on_host"] or 1) > 1 else None
    model = (machine.id, machine.name, unit_count(hardware), hardware["uuid"], made.tool)
    return _Identity(
        host=made.host or "",
        folder=run.folder or "",
        threads=counted(threads, "thread"),
        device=str(made.options.get("device") or "") if rank is None else f"rank {rank}",
        hardware=(*model, hardware["ranks_on_host"] or 1),
    )


def _headings(columns: Sequence[Run], merge: bool) -> list[str]:
    """Runs on one model of machine share an id, and then the first thing that differs tells."""
    names = [_names(run, merge) for run in columns]
    alike: dict[str, list[list[str]]] = {}
    for run, own in zip(columns, names, strict=True):
        alike.setdefault(run.machine.id, []).append(own)
    telling = {
        model: [len(set(each) - {""}) == len(group) for each in zip(*group, strict=True)]
        for model, group in alike.items()
    }
    return [
        next(compress(own, telling[run.machine.id]), run.source or run.machine.id)
        for run, own in zip(columns, names, strict=True)
    ]


def _names(run: Run, merge: bool) -> list[str]:
    if not merge:
        return [run.machine.id, Path(run.source or "").name]
    folder, host, threads, device, _ = _identity(run)
    pairs = (f"{host}, {threads}", f"{host}, {device}")
    return [run.machine.id, folder, host, threads, device, *pairs]


def _row(question: Ceiling, columns: Sequence[Sequence[Machine]], basis: Basis | None) -> Row:
    by_run = []
    for runs in columns:
        readings = list(filter(None, (_read(machine, question, basis) for machine in runs)))
        # A run that lacks the measurement must not put its derived value into the median.
        best = min((each.basis for each in readings), key=BASES.index, default=None)
        by_run.append([each for each in readings if each.basis == best])
    medians = [_median(readings) for readings in by_run]
    first, values = medians[0], [[each.value for each in column] for column in by_run]
    return Row(
        id=question.id,
        label=label_of(question),
        unit=unit_of(question),
        readings=medians,
        by_run=by_run,
        ratios=[each.value / first.value if each and first else None for each in medians],
        ranges=[(min(each), max(each)) if each[1:] else None for each in values],
    )


def _median(readings: Sequence[CeilingValue]) -> CeilingValue | None:
    if len(readings) < 2:
        return readings[0] if readings else None
    ceiling, basis, _ = readings[0]
    value = median(each.value for each in readings)
    if basis == "measured":  # one run's error bar says nothing of the median
        bounded = any(
            each.ceiling.measured and each.ceiling.measured.lower_bound for each in readings
        )
        ceiling = replace(ceiling, measured=Measured(value=value, lower_bound=bounded))
    return CeilingValue(ceiling, basis, value)


def _questions(machines: Sequence[Machine]) -> list[Ceiling]:
    """Empty ceilings. A level with patterns has a row for each, and none for the bare level."""
    kinds = dict.fromkeys(kind_of(each) for machine in machines for each in main_ceilings(machine))
    bare = {kind._replace(pattern=None) for kind in kinds if kind.pattern}
    questions = [
        Ceiling(kind="bandwidth" if kind.level else "compute", **kind._asdict())
        for kind in kinds
        if kind not in bare
    ]
    return sorted(questions, key=reading_order)


def _read(machine: Machine, question: Ceiling, basis: str | None) -> CeilingValue | None:
    dtype, engine, sparse, level, pattern, _ = kind_of(question)
    try:
        if level:
            return select_bandwidth(machine, level, pattern=pattern, basis=basis)
        reading = select_peak(
            machine, dtype, engine=engine, sparse=sparse, basis=basis, prefer=MEASURED_FIRST
        )
    except PeaklineError:
        return None
    # tf32 may answer a question about fp32, but here it has a row of its own.
    return reading if reading.ceiling.dtype == question.dtype else None
