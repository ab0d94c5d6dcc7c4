"""A machine: its identity, its ceilings and what was found about them."""

import os
from typing import Literal

from msgspec import Struct

from peakline.model.arguments import as_list, as_path, refusal
from peakline.model.ceiling import Basis, Ceiling, Count, Positive, Scalar
from peakline.model.findings import Finding
from peakline.model.patterns import Pattern
from peakline.model.selection import select_bandwidth, select_peak
from peakline.model.text import counted, quoted

FORMAT = 2


class Latency(Struct, kw_only=True):
    """The time of one dependent load, and the bytes that one core keeps in flight."""

    level: str
    seconds: Positive
    working_set: Count
    cycles: Positive | None = None
    bytes_in_flight: Positive | None = None
    settled: bool = True


class CurvePoint(Struct, kw_only=True):
    """Bandwidth at one working set."""

    working_set: Count
    threads: Count
    pattern: Pattern
    value: Positive


class SustainedPoint(Struct, kw_only=True):
    """A ceiling's rate, so many seconds into an unbroken load."""

    ceiling: str
    seconds: Positive
    value: Positive
    clock: Positive | None = None
    conditions: dict[str, Scalar] = {}  # of a GPU, such as power and throttle reasons


class Balance(Struct, kw_only=True):
    """A dense peak, like "bf16-matrix", over the bandwidth of DRAM and over the rated power."""

    peak: str
    basis: Basis
    ridge: float | None = None
    per_watt: float | None = None


class Provenance(Struct, kw_only=True):
    """Who made the figures, where and how."""

    tool: str
    version: str | None = None
    host: str | None = None
    time: str | None = None
    seconds: Positive | None = None
    options: dict[str, Scalar] = {}
    software: dict[str, str] = {}


class Machine(Struct, kw_only=True):
    """A catalog entry, a measurement or another tool's output."""

    format: Count = FORMAT
    id: str
    name: str
    kind: Literal["cpu", "gpu", "accelerator"] | None = None
    architecture: str | None = None
    note: str | None = None
    hardware: dict[str, Scalar] = {}
    ceilings: list[Ceiling]
    findings: list[Finding] = []
    balance: list[Balance] = []  # follows from the ceilings, and is saved for scripts
    latencies: list[Latency] = []
    curve: list[CurvePoint] = []
    sustained: list[SustainedPoint] = []
    provenance: Provenance | None = None

    def __post_init__(self) -> None:
        self.ceilings = as_list(self.ceilings)
        if strays := [each for each in self.ceilings if not isinstance(each, Ceiling)]:
            raise refusal("a machine's ceiling", strays[0], "a Ceiling")

    def __repr__(self) -> str:
        contents = counted(len(self.ceilings), "ceiling"), counted(len(self.findings), "finding")
        return f"<Machine {quoted(self.id)}: {quoted(self.name)}, {', '.join(contents)}>"

    def peak(
        self,
        dtype: object,
        *,
        engine: str | None = None,
        sparse: bool = False,
        basis: str | None = None,
    ) -> float:
        """The compute peak in FLOP/s: published, or else derived, or else measured."""
        return select_peak(self, dtype, engine=engine, sparse=sparse, basis=basis).value

    def bandwidth(
        self, level: str = "dram", *, pattern: str | None = None, basis: str | None = None
    ) -> float:
        """The bandwidth in B/s, as a roofline has it: measured, or else published or derived."""
        return select_bandwidth(self, level, pattern=pattern, basis=basis).value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON file that `peakline.load` and every command read."""
        from peakline.model.files import to_json, write_atomically

        write_atomically(as_path(path, "path"), to_json(self))

    def _repr_html_(self) -> str:
        from peakline.report.html import render

        return render("machine_fragment.html", machine=self)
