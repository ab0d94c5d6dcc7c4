"""Builds a roofline from any machine and any kernels."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from peakline.analysis.place.roofline import MemoryCheck, RooflineAnalysis
from peakline.analysis.predict import WhatIf
from peakline.analysis.roofs.resolver import RoofChoice, Roofs
from peakline.analysis.roofs.roof import GIVEN, Roof
from peakline.api.kernels import (
    KernelsLike,
    as_sources,
    files_among,
    gather_kernels,
    other_device_findings,
)
from peakline.api.load import MachineLike, load
from peakline.derive.memory import fit_memory, judge_triad, parse_memory
from peakline.importers.saved_kernels import recorded_run
from peakline.model.arguments import (
    as_count,
    as_flag,
    as_list,
    as_number,
    as_path,
    as_quantity,
    as_text,
    refusal,
)
from peakline.model.dtypes import parse_dtype
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import FilePath, guard_outputs, write_atomically
from peakline.model.findings import Finding
from peakline.model.machine import Machine
from peakline.model.options import option
from peakline.model.quantities import BYTE_RATE, FLOP_RATE, parse_number
from peakline.model.selection import parse_basis, parse_choice, parse_engine, parse_pattern
from peakline.report.figures import drawn
from peakline.report.roofline.advice import advice_text, loop_advice
from peakline.report.roofline.document import kernel_record
from peakline.workloads.gemm import gemm_kernel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_NO_MACHINE = Machine(id="given", name="The given machine", ceilings=[])


class Roofline(RooflineAnalysis):
    """Public: `peak`, `bandwidth`, `ridge`, `kernels`, `speedup`, `findings` and `warnings`.

    So are the methods here. Each of `kernels` has the fields of one in `peakline roofline --json`.
    """

    inputs: Sequence[FilePath] = ()  # which no output may replace

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw on `ax` or on a new figure, and save it if `path` (PNG, SVG or PDF) is given."""

        def draw(axes: "Axes") -> None:
            from peakline.report.roofline.plot import plot_roofline

            plot_roofline(self, axes, own_figure=ax is None)

        return drawn(draw, path, ax, self.inputs)

    def save_html(self, path: FilePath) -> None:
        """Write one page that needs no other file and no network."""
        from peakline.report.roofline.page import roofline_page

        guard_outputs({"path": as_path(path, "path")}, self.inputs)
        write_atomically(as_path(path, "path"), roofline_page(self))

    def to_records(self) -> list[dict[str, Any]]:
        """The fields of each kernel, flat, as `pandas.DataFrame` takes them."""
        records = [asdict(kernel_record(kernel)) for kernel in self.kernels]
        for record in records:
            del record["given"], record["reasons"]
            if before := record.pop("before"):
                record |= {"attainable_before": before.attainable, "bound_before": before.bound}
            if previous := record.pop("previous"):
                record |= {f"previous_{key}": each for key, each in asdict(previous).items()}
            for place in record.pop("levels") or ():
                record[f"share_of_roof_{place.level}"] = place.share_of_roof
            for level, moved in (record.pop("traffic") or {}).items():
                record[f"bytes_{level}"] = moved
        return records

    def __repr__(self) -> str:
        from peakline.report.roofline.terminal import roofline_text

        return roofline_text(self)

    def _repr_html_(self) -> str:
        from peakline.report.roofline.page import roofline_fragment

        return roofline_fragment(self)


def roofline(
    machine: MachineLike | None = None,
    kernels: KernelsLike = (),
    *,
    dtype: object = None,
    engine: str | None = None,
    sparse: bool = False,
    basis: str | None = None,
    pattern: str | None = None,
    threads: int | None = None,
    peak: float | str | None = None,
    bandwidth: float | str | None = None,
    memory: str | None = None,
    gemms: Iterable[str] = (),
    what_if: Mapping[str, float | str] | None = None,
    before: KernelsLike | None = None,
) -> Roofline:
    """Place kernels, or the kernels in files, under a machine's roofs.

    The options are those of `peakline roofline`. `peak` and `bandwidth` are floats in base units
    or text with a unit, and `what_if` is like `{"bandwidth": 2}`. `before` is an earlier run's
    kernels, or their file.
    """
    given = None if bandwidth is None else as_quantity(bandwidth, BYTE_RATE, option("bandwidth"))
    choice = RoofChoice(
        dtype=None if dtype is None else parse_dtype(dtype),
        engine=None if engine is None else parse_engine(engine),
        sparse=as_flag(sparse, "sparse"),
        basis=parse_basis(basis),
        pattern=parse_pattern(pattern),
        threads=None if threads is None else as_count(threads, "threads"),
        peak=None if peak is None else as_quantity(peak, FLOP_RATE, option("peak")),
        dram=_dram_roof(given, GIVEN) if given else None,
        may_type_roofs=True,
    )
    with blaming(option("what_if")):
        factors = None if what_if is None else _factors(what_if)
    if machine is None and (peak is None or (bandwidth is None and memory is None)):
        raise PeaklineError(
            "a roofline needs a MACHINE (a catalog name or a saved measurement), or both "
            f"roofs, like {option('peak', '2400GFLOP/s')} {option('bandwidth', '320GB/s')}"
        )
    loaded = _NO_MACHINE if machine is None else load(machine)
    check, cuts = None, list[Finding]()
    if memory is not None:
        fitted, cuts = fit_memory(loaded, as_text(memory, "memory"))
        choice, check = _with_memory(loaded, choice, fitted if cuts else memory)
    roofs = Roofs(loaded, choice)
    sources = as_sources(kernels)
    placed, findings = gather_kernels(sources)
    for shape in as_list(gemms):
        if roofs.peak.dtype is None:
            example = option("dtype", "fp16")
            raise PeaklineError(f"a GEMM's bytes depend on its dtype: add one, like {example}")
        placed.append(gemm_kernel(shape, roofs.peak.dtype))
    findings += other_device_findings(loaded, placed)
    findings += cuts
    before = None if before is None else as_sources(before)  # an iterator can be read only once
    with blaming(option("before")):
        earlier = None if before is None else gather_kernels(before)[0]
    result = Roofline(
        roofs, placed, before=earlier, what_if=factors, memory=check, findings=findings
    )
    result.inputs = files_among(machine, sources, before)
    result.run = recorded_run(files_among(sources)) if result.has_loops else None
    for kernel in result.kernels:
        kernel.advice = " ".join(map(advice_text, kernel.reasons))
        for loop in kernel.loops or ():
            loop.advice = loop_advice(loop.rule, loop.figures)
    return result


def _dram_roof(value: float, basis: str, *remarks: str) -> Roof:
    return Roof(label="DRAM", value=value, unit="B/s", basis=basis, level="dram", remarks=remarks)


def _factors(what_if: object) -> WhatIf | None:
    if not isinstance(what_if, Mapping):
        raise refusal("what_if", what_if, 'factors by name, like {"bandwidth": 2}')
    factors = {}
    for name, given in what_if.items():
        factor = parse_number(given.strip("x× "), example="2") if isinstance(given, str) else given
        factors[parse_choice(name, WhatIf._fields, "roof")] = as_number(factor, name)
    return WhatIf(**factors) if factors else None


def _with_memory(
    machine: Machine, choice: RoofChoice, spec: str
) -> tuple[RoofChoice, MemoryCheck | None]:
    """The memory judges a measured triad. It is the roof itself where nothing was measured."""
    derived = parse_memory(spec)
    triad = choice.dram.value if choice.dram else None
    with suppress(PeaklineError):
        triad = triad or machine.bandwidth(basis="measured")
    if not choice.dram and (choice.basis == "derived" or triad is None):
        choice = replace(choice, dram=_dram_roof(derived.value, "derived", spec.strip()))
    if triad is None:
        return choice, None
    verdict = judge_triad(triad, derived.value)
    return choice, MemoryCheck(derived.value, triad / derived.value, verdict)
