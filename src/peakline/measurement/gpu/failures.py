"""Lets a kernel that does not compile, launch or verify cost only its own ceiling."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from peakline.measurement.backend import DeviceLostError, DroppedKernelError, Probe, Timing
from peakline.measurement.statistics import Sample
from peakline.model.ceiling import Ceiling, label_of
from peakline.model.errors import PeaklineError, VerificationError
from peakline.model.findings import Finding, finding
from peakline.model.text import shorten

_Result = TypeVar("_Result")
_LONGEST_REASON = 200


class GpuProbe(Probe, Protocol):
    name: str  # of its kernel, and the same in every process


def build_together(
    sources: Mapping[str, str], build: Callable[[str], _Result]
) -> Callable[[str], _Result]:
    """The program that holds each kernel. One for all is the quickest, if all of them compile."""
    try:
        whole = build("".join(sources.values()))
    except Exception:
        return lambda name: build(sources[name])
    return lambda _: whole


def words_of(error: Exception) -> str:
    """In one line. A compiler's log names the cause only further down."""
    first, *log = str(error).strip().splitlines() or [type(error).__name__]
    cause = next((line[at:] for line in log if (at := line.find("error")) >= 0), None)
    words = f"{first.partition(':')[0]}: {cause}" if cause else first
    return shorten(" ".join(words.split()), _LONGEST_REASON)


class Failures:
    """`wait` returns once the device is idle, and raises if a fault has made it unusable."""

    def __init__(self, earlier: Mapping[str, str], wait: Callable[[], object]) -> None:
        self._reasons, self._wait = dict(earlier), wait
        self._costs: dict[str, Sequence[Ceiling]] = {}
        self._first: tuple[str, Exception] | None = None
        self.device_lost = False

    @property
    def ceilings(self) -> list[Ceiling]:
        return [ceiling for each in self._costs.values() for ceiling in each]

    def attempt(
        self, name: str, ceilings: Sequence[Ceiling], step: Callable[[], _Result]
    ) -> _Result | None:
        """The step's result, or None if it fails or has failed before."""
        if name not in self._reasons:
            try:
                result = step()
                self._wait()  # or its fault would be laid to the next step
                return result
            except Exception as error:
                if not self._device_answers():
                    raise self.lose(name, error) from None
                self._record(name, error)
        self._costs[name] = ceilings
        return None

    def passes(self, name: str, ceilings: Sequence[Ceiling], check: Callable[[], None]) -> bool:
        self.attempt(name, ceilings, check)
        return name not in self._reasons

    def lose(self, name: str, error: Exception) -> DeviceLostError:
        self._record(name, error)
        self.device_lost = True
        return DeviceLostError(self.describe(name), self._reasons)

    def describe(self, name: str) -> str:
        return f"{name} failed: {self._reasons[name]}"

    def as_error(self) -> Exception:
        """For a run in which nothing worked. The back end knows the remedy for its own errors."""
        if not self._first:
            return PeaklineError(f"no kernel ran, as {self.describe(next(iter(self._reasons)))}")
        name, error = self._first
        if isinstance(error, VerificationError):
            return VerificationError(
                f"no kernel gave a right result ({self.describe(name)}): check the GPU"
            )
        return error

    def findings(self, measured: Container[str]) -> Iterator[Finding]:
        for name, ceilings in self._costs.items():
            labels = list(dict.fromkeys(map(label_of, ceilings)))
            what = labels[0] if len(labels) == 1 else f"each of {len(labels)} ceilings"
            rivalled = all(ceiling.id in measured for ceiling in ceilings)
            effect = "comes from another kernel" if rivalled else "is not measured"
            cause = (f"{what} {effect}, as " if labels else "") + self.describe(name)
            remedy = "if other programs work on this GPU, report this with its name and driver"
            ids = dict.fromkeys(ceiling.id for ceiling in ceilings)
            yield finding("failed-kernel", cause, remedy, id=f"failed-{name}", ceilings=ids)

    def _record(self, name: str, error: Exception) -> None:
        self._reasons[name] = words_of(error)
        self._first = self._first or (name, error)

    def _device_answers(self) -> bool:
        try:
            self._wait()
        except Exception:
            return False
        return True


class WatchedProbe:
    """Tells its failures, and keeps every run that had a clock."""

    def __init__(self, probe: GpuProbe, failures: Failures) -> None:
        self._probe, self._failures = probe, failures
        self.ceiling, self.work, self.shape = probe.ceiling, probe.work, probe.shape
        self.clocked: list[Sample] = []

    def verify(self) -> None:
        name = self._probe.name
        if not self._failures.passes(name, [self.ceiling], self._probe.verify):
            raise DroppedKernelError(self._failures.describe(name))

    def run(self, repetitions: int) -> Timing:
        try:
            timing = self._probe.run(repetitions)
        except Exception as error:
            raise self._failures.lose(self._probe.name, error) from None
        if timing.clock and timing.seconds:
            self.clocked.append(Sample(self.work * repetitions / timing.seconds, timing.clock))
        return timing
