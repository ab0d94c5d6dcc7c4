"""peakline measure: the ceilings of a device in this machine."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from peakline.cli.options import ExplainFlag, JsonFlag, MemoryOption, PlotOption, flag, option
from peakline.cli.output import progress_bar
from peakline.cli.present import present_first_screen, present_health, present_machine
from peakline.model.errors import PeaklineError
from peakline.model.files import guard_outputs
from peakline.model.machine import Machine


def command(
    device: Annotated[str, option("DEVICE", "cpu, cuda[:N] or opencl[:N].")] = "cpu",
    threads: Annotated[int | None, option("N", "CPU cores to use. Default: all.")] = None,
    dtype: Annotated[
        list[str] | None, option("T", "Measure this type's peaks and lower roofs. Repeatable.")
    ] = None,
    engine: Annotated[str | None, option("E", "vector or matrix.")] = None,
    quick: Annotated[bool, flag("--quick", "Fewer samples and kernels.")] = False,
    thorough: Annotated[
        bool, flag("--thorough", "Lower roofs, more kernels, and the bandwidth curve.")
    ] = False,
    memory: MemoryOption = None,
    sustain: Annotated[str | None, option("TIME", "Then hold the compute load, like 60s.")] = None,
    output: Annotated[
        Path | None, option("FILE", "Save the result (a folder with --mpi).", "--output", "-o")
    ] = None,
    plot: PlotOption = None,
    mpi: Annotated[bool, flag("--mpi", "Measure on every MPI rank.")] = False,
    explain: ExplainFlag = False,
    as_json: JsonFlag = False,
) -> int:
    """Measure the compute and bandwidth ceilings of a CPU or GPU."""
    from peakline.api.measure import make_request, run_request

    if quick and thorough:
        raise PeaklineError("--quick and --thorough exclude each other: choose one")
    effort = "quick" if quick else "thorough" if thorough else "default"
    backend, request = make_request(device, threads, dtype or [], engine, effort, memory, sustain)
    if mpi:
        from peakline.api.measure_mpi import measure_ranks

        # Only rank 0 gets a result. It shows a slow rank, but failing on that is check's job.
        if (health := measure_ranks(backend, request, output, plot)) is None:
            return 0
        # A launcher poses as a terminal even when it writes to a log, which colours would garble.
        os.environ.setdefault("TTY_COMPATIBLE", "0")
        present_health(health, as_json=as_json, plot=plot)
        failed_kernels = any(each.rule == "failed-kernel" for each in health.findings)
        return 1 if health.failed_ranks or failed_kernels else 0
    guard_outputs({"-o": output, "--plot": plot}, saves_machine="-o")
    with progress_bar("Measuring") as progress:
        machine = run_request(backend, request, progress)
    details = _measuring_again(machine)
    try:
        if output:
            machine.save(output)
            details = _showing(output) if output.is_file() else details
    finally:  # a disk that filled up meanwhile must not cost the result
        if backend == "cpu" and not (as_json or explain):
            present_first_screen(machine, details=shlex.join(details), plot=plot)
        else:
            present_machine(machine, as_json=as_json, explain=explain, plot=plot)
    rules = {each.rule for each in machine.findings}
    return 130 if "interrupted" in rules else int("failed-kernel" in rules)


def _showing(file: Path) -> list[str]:
    """A bare word could be read as a device, and a leading dash as an option."""
    unmistakable = file.is_absolute() or (file.suffix and not str(file).startswith("-"))
    return ["peakline", "show", str(file) if unmistakable else f"./{file}"]


def _measuring_again(machine: Machine) -> list[str]:
    options = machine.provenance.options if machine.provenance else {}
    words = ["peakline", "measure"]
    if options.get("effort") in ("quick", "thorough"):
        words.append(f"--{options['effort']}")
    for name in ("threads", "dtype", "engine", "memory"):
        words += [f"--{name}", str(options[name])] if options.get(name) else []
    return [*words, "--explain"]
