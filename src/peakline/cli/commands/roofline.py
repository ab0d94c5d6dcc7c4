"""`peakline roofline`."""

import re
from pathlib import Path
from typing import Annotated

from peakline.cli.options import (
    HtmlOption,
    JsonFlag,
    MeasuredFirstBasisOption,
    MemoryOption,
    PlotOption,
    SparseFlag,
    TopOption,
    argument,
    option,
)
from peakline.cli.present import present_roofline
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import guard_outputs
from peakline.model.kernel import Kernel
from peakline.model.patterns import PATTERNS
from peakline.model.quantities import parse_number
from peakline.model.text import printable, quoted


def command(
    machine: Annotated[str | None, argument("MACHINE", "A catalog name or a file.")] = None,
    peak: Annotated[str | None, option("Q", "The compute peak, like 2400GFLOP/s.")] = None,
    bandwidth: Annotated[str | None, option("Q", "The DRAM bandwidth, like 320GB/s.")] = None,
    memory: MemoryOption = None,
    pattern: Annotated[str | None, option("P", f"{', '.join(PATTERNS)}. Default: triad.")] = None,
    dtype: Annotated[
        str | None, option("T", "By default fp64 on a CPU, and 16 bits on an accelerator.")
    ] = None,
    engine: Annotated[str | None, option("E", "vector or matrix.")] = None,
    sparse: SparseFlag = False,
    basis: MeasuredFirstBasisOption = None,
    threads: Annotated[int | None, option("N", "Use the roofs of N threads of a CPU.")] = None,
    kernel: Annotated[
        list[str] | None, option("NAME=INTENSITY", "A kernel and its FLOP per byte. Repeatable.")
    ] = None,
    kernels: Annotated[
        list[Path] | None,
        option("FILE", "A CSV, or a file of run -o, ncu, likwid or torch.profiler. Repeatable."),
    ] = None,
    gemm: Annotated[list[str] | None, option("MxNxK", "A matrix product. Repeatable.")] = None,
    what_if: Annotated[
        list[str] | None, option("NAME=FACTOR", "compute=2 or bandwidth=2. Both may be given.")
    ] = None,
    before: Annotated[
        Path | None, option("FILE", "An earlier run's kernels: print each one's speed-up.")
    ] = None,
    top: TopOption = 20,
    plot: PlotOption = None,
    html: HtmlOption = None,
    json: JsonFlag = False,
) -> None:
    """Place kernels on a machine's roofline, and say what bounds each.

    With no kernel given, five classic ones are shown.
    """
    from peakline.api.roofline import roofline
    from peakline.workloads.classics import classic_kernels

    inputs = [*(kernels or []), machine or "", before or ""]
    guard_outputs({"--plot": plot, "--html": html}, inputs=inputs)
    if before and not (kernel or kernels or gemm):
        raise PeaklineError("--before has nothing to be compared with: add --kernels FILE")
    with blaming("--kernel"):
        sources: list[Kernel | Path] = [*map(_parse_kernel, kernel or []), *(kernels or [])]
    with blaming("--what-if"):
        factors = _parse_what_if(what_if or [])
    result = roofline(
        machine,
        sources if sources or gemm else classic_kernels(),
        dtype=dtype,
        engine=engine,
        sparse=sparse,
        basis=basis,
        pattern=pattern,
        threads=threads,
        peak=peak,
        bandwidth=bandwidth,
        memory=memory,
        gemms=gemm or [],
        what_if=factors,
        before=before,
    )
    present_roofline(result, plot=plot, html=html, as_json=json, top=top)


def _parse_kernel(text: str) -> Kernel:
    name, _, intensity = text.rpartition("=")
    if not name.strip():
        raise PeaklineError(f"{quoted(text)} is not NAME=INTENSITY: write it like stencil=0.42")
    number = re.sub(r"(?i:(fl)?ops?)/(B|(?i:byte))\s*$", "", intensity)
    value = parse_number(number, example="stencil=0.42", allow_zero=True)
    return Kernel(name=printable(name.strip()), intensity=value)


def _parse_what_if(texts: list[str]) -> dict[str, str]:
    factors = {}
    for text in texts:
        name, equals, factor = text.partition("=")
        if not equals:
            raise PeaklineError(f"{quoted(text)} has no factor: write it like compute=2")
        name = name.strip().lower()
        if name in factors:
            raise PeaklineError(f"{name} is given twice: run once for each factor")
        factors[name] = factor
    return factors
