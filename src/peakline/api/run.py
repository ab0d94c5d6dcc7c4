"""Puts the hot functions of a native program on the roofline."""

import os
import platform
import shlex
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from peakline.api.host import host_machine
from peakline.api.kernels import KernelsLike, gather_kernels
from peakline.api.load import MachineLike
from peakline.api.roofline import Roofline, roofline
from peakline.importers.saved_kernels import save_kernels
from peakline.model.arguments import as_count, as_flag, as_list, as_path, as_quantity, refusal
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import FilePath, guard_outputs, read_text
from peakline.model.kernel import Kernel, RunRecord
from peakline.model.options import option
from peakline.model.quantities import DURATION
from peakline.workloads.native.errors import failure

if TYPE_CHECKING:
    from peakline.workloads.native.messages import Request
    from peakline.workloads.native.observe import Observation

_LARGEST_SOURCE = 16_000_000


class Run(NamedTuple):
    roofline: Roofline
    record: RunRecord
    name: str
    observation: "Observation"

    def wait(self) -> None:
        """For the program's end, which after a `duration` may be far off."""
        self.record.exit_status = self.observation.wait()

    def save(self, path: FilePath | None) -> None:
        if path is not None:
            save_kernels(path, self.observation.recording.kernels, self.record)

    @property
    def interrupted(self) -> bool:
        return signal.SIGINT in self.observation.signals


def run(
    command: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    machine: MachineLike | None = None,
    *,
    cache: bool = False,
    before: KernelsLike | None = None,
    output: FilePath | None = None,
    delay: float | str | None = None,
    duration: float | str | None = None,
    pid: int | None = None,
) -> Roofline:
    """Run a program once, time and count its hot functions, and place them.

    `command` is a list of words, or text that is split as a shell would, but is not given to one.
    `pid` joins a running process instead. `delay` and `duration`, in seconds or like "2min",
    choose a part of the run. Without `machine`, this host is measured, and remembered. `cache`
    spends more of the run in the model of the caches. `output` saves the kernels, for `before` or
    `roofline` to read. A program that fails raises PeaklineError, with its profile in `result`.
    """
    words = _words(command)
    output = None if output is None else as_path(output, "output")
    guard_run_outputs({option("output"): output}, words)
    request = make_request(words, pid, delay, duration, as_flag(cache, "cache"))
    with running(request, machine, before) as result:
        result.wait()
        result.save(output)
    if result.interrupted and not pid:
        raise KeyboardInterrupt
    if status := result.record.exit_status:
        error = failure(result.name, status)
        error.result = result.roofline
        raise error
    return result.roofline


def guard_run_outputs(outputs: dict[str, FilePath | None], inputs: Sequence[FilePath]) -> None:
    """The files that the shell has opened for the program are its own, as those it names are."""
    opened = []
    for link in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            opened += [link.readlink()] if link.is_file() else []
    streams = ("/dev/stdout", "/dev/stderr")
    files = {name: None if str(path) in streams else path for name, path in outputs.items()}
    guard_outputs(outputs, inputs=inputs)
    guard_outputs(files, inputs=opened)


def make_request(
    words: Sequence[str],
    pid: int | None,
    delay: float | str | None,
    duration: float | str | None,
    cache: bool,
) -> "Request":
    if sys.platform != "linux":
        raise PeaklineError("run needs Linux: elsewhere, time your code with peakline.region")
    from peakline.workloads.native.messages import Request
    from peakline.workloads.native.observe import require_runnable
    from peakline.workloads.native.process.launch import Program, users_environment

    delay = None if delay is None else as_quantity(delay, DURATION, option("delay"))
    duration = None if duration is None else as_quantity(duration, DURATION, option("duration"))
    if pid is None:
        require_runnable(words)
        name, program = Path(words[0]).name, Program(list(words), users_environment())
    elif words:
        raise PeaklineError(f"give a command to start or {option('pid')} to join, not both")
    else:
        pid = as_count(pid, option("pid"))
        name, program = Path(_command_of(pid)[0]).name, None
    return Request(name, program, pid, delay, duration, thorough=cache)


@contextmanager
def running(
    request: "Request",
    machine: MachineLike | None,
    before: KernelsLike | None,
    *,
    stdout: int | None = None,
    announce: Callable[[str], object] = lambda _: None,
) -> Iterator[Run]:
    """Whatever can be refused is refused before the program starts."""
    from peakline.workloads.native.observe import observed

    with blaming(option("before")):
        earlier = None if before is None else gather_kernels(before)[0]
    words = request.program.arguments if request.program else _command_of(request.pid or 0)
    host = host_machine(machine, announce)
    roofline(host)
    began = datetime.now(UTC).isoformat(timespec="seconds")
    with observed(request, stdout) as seen:
        kernels = seen.recording.kernels
        record = RunRecord(
            command=[word.encode(errors="replace").decode() for word in words],
            host=platform.node(),
            cpu=host.name,
            architecture=host.architecture,
            time=began,
            wall_seconds=seen.recording.seconds,
            exit_status=seen.recording.status,
            findings=seen.findings,
        )
        result = roofline(host, kernels, before=earlier)
        result.findings += seen.findings
        result.run, result.sources = record, _sources(kernels)
        yield Run(result, record, request.name, seen)


def _sources(kernels: Sequence[Kernel]) -> dict[str, list[str]]:
    """For the page. A saved run holds no source, and a file that one names is never opened."""
    sources = {}
    for file in {loop.file for kernel in kernels for loop in kernel.loops or () if loop.file}:
        with suppress(PeaklineError):
            if os.path.isfile(file):  # noqa: PTH113 (it takes any text)
                sources[file] = read_text(file, _LARGEST_SOURCE).split("\n")
    return sources


def _command_of(pid: int) -> list[str]:
    import psutil

    if pid == os.getpid():
        raise PeaklineError("peakline cannot join its own process: time it with peakline.region")
    try:
        process = psutil.Process(pid)
        return process.cmdline() or [process.name()]
    except (psutil.Error, OverflowError):
        raise PeaklineError(f"there is no process {pid}: find its number with ps") from None


def _words(command: object) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else as_list(command)
        return [os.fsdecode(word) for word in words]
    except (TypeError, ValueError):
        raise refusal("command", command, 'a list of words, like ["./solver", "input"]') from None
