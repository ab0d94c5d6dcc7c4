"""A piece of a user's code, as a roofline sees it."""

import shlex
from collections import Counter
from typing import Any

from msgspec import Struct

from peakline.model.arguments import as_quantity, refusal
from peakline.model.ceiling import Engine
from peakline.model.findings import Finding
from peakline.model.patterns import Pattern
from peakline.model.quantities import DURATION, FREQUENCY, SIZE
from peakline.model.text import shorten

_UNITS = {"bytes": SIZE, "working_set": SIZE, "seconds": DURATION, "clock": FREQUENCY}


class Nesting(Struct, gc=False):
    """So many of a region's seconds passed inside these regions, the outermost first."""

    regions: tuple[str, ...]
    seconds: float


class Operator(Struct, frozen=True, gc=False):
    """What a profile or a trace of PyTorch knows of a kernel, beyond its counts."""

    # product, convolution, attention, experts, elementwise, copy, generated (by a compiler),
    # collective, or group (of several operators)
    kind: str
    run: tuple[str, ...] = ()  # the elementwise operators in a row that it is mostly one of
    channels_first: bool = False  # of the images of a convolution or pooling
    sent: float | None = None  # the least bytes that a collective passes over the device's link


class RunRecord(Struct, kw_only=True):
    """The run of a native program that some kernels come from."""

    command: list[str]
    host: str
    cpu: str
    architecture: str | None = None
    time: str  # when it began
    wall_seconds: float  # that were watched
    exit_status: int | None = None  # negative for a signal, and None if it was still running
    findings: list[Finding] = []

    @property
    def title(self) -> str:
        return shorten(shlex.join(self.command), 150)


class Replay(Struct, kw_only=True, gc=False):
    """A loop's own instructions, run with all their data in L1, as shares of its real time."""

    core: float
    flushed: float | None = None  # with denormals taken as zero, as in the next three
    undivided: float | None = None  # with multiplies for divides and roots
    unchained: float | None = None  # with no turn waiting for an earlier one
    freed: float | None = None  # with both of those changes
    mispredicted: float = 0.0  # what its branches would add, if the CPU cannot learn them
    # Of the cache lines that it fetches, the shares at no steady stride, and at a long one.
    scattered: float = 0.0
    strided: float = 0.0
    split: float = 0.0  # the share of its vectors in memory that lie across two lines


class LoopProfile(Struct, kw_only=True, gc=False):
    """A loop of a native function, without its inner loops. Its counts are as a Kernel's.

    The fields from `limit` on are its verdict, which it has once it is under a machine's roofs.
    """

    file: str | None = None
    lines: tuple[int, int] | None = None
    function: str | None = None  # the inlined one
    address: str  # in its executable or library, like "solver+0x1a40"
    seconds: float
    cpu_seconds: float
    instructions: float
    flops: float
    flop_mix: dict[str, dict[str, float]] | None = None
    loaded_bytes: float
    stored_bytes: float
    traffic: dict[str, float]
    write_allocate: dict[str, float] | None = None
    fetched: dict[str, float] | None = None  # the part of `traffic` that the core waits for
    replay: Replay | None = None
    limit: str | None = None
    core_share: float | None = None
    memory_share: float | None = None
    saveable: float | None = None  # at most, by its advice
    rule: str = ""  # of its advice, with the figures for that
    figures: dict[str, Any] = {}
    advice: str = ""
    previous_seconds: float | None = None


class Caller(Struct, gc=False):
    name: str
    share: float


class Kernel(Struct, kw_only=True, gc=False):
    """Work, traffic and time, each summed over all calls. None means unknown, never zero.

    `intensity` (FLOP/B) is for a kernel that is known by nothing else; where `flops` and `bytes`
    are given, it follows from them. `incomplete` says why the counts fall short of the truth.
    `pattern`, such as "update", chooses among the bandwidths of its level.

    `traffic` is its bytes by level, where "l1" is what it loads and stores. `write_allocate` is the
    part of a level's traffic that only fetches lines which are about to be overwritten.
    `flop_mix` splits `flops` by dtype and then by vector width: {"fp64": {"scalar": 1, "256": 8}}.

    An `elementwise` kernel's FLOP are uncounted, but too few to bound it. `device` is where it
    ran: "cpu", an accelerator's name, "gpu", or "meta" for PyTorch's device that runs nothing.
    """

    name: str
    flops: float | None = None
    bytes: float | None = None
    seconds: float | None = None
    intensity: float | None = None
    calls: int = 1
    dtype: str | None = None
    engine: Engine | None = None
    level: str | None = None
    pattern: Pattern | None = None
    working_set: float | None = None
    clock: float | None = None  # in Hz, where a profiler held the device at one
    incomplete: str | None = None
    note: str | None = None
    threads: int | None = None
    traffic: dict[str, float] | None = None
    write_allocate: dict[str, float] | None = None
    loaded_bytes: float | None = None
    stored_bytes: float | None = None
    flop_mix: dict[str, dict[str, float]] | None = None
    elementwise: bool = False
    device: str | None = None
    inside: list[Nesting] | None = None
    torch_operator: Operator | None = None
    estimated: float | None = None  # the fraction of its counts that was extrapolated
    loops: list[LoopProfile] | None = None  # the longest first
    callers: list[Caller] | None = None  # of a library's function: the user's that lead to it
    page_fault_seconds: float | None = None  # the part of `seconds` that the system spent on them
    imbalance: float | None = None  # its busiest thread's or rank's time over their mean
    idle: bool = False  # nothing of the program ran, so it says nothing about any machine

    def __post_init__(self) -> None:
        if str in map(type, (self.bytes, self.working_set, self.seconds, self.clock)):
            for field, dimension in _UNITS.items():
                if isinstance(text := getattr(self, field), str):
                    setattr(self, field, as_quantity(text, dimension, field))
        if self.flops is not None and self.bytes is not None:
            try:
                self.intensity = intensity_of(self.flops, self.bytes)
            except (TypeError, ValueError, RuntimeError, OverflowError):
                raise refusal("(flops, bytes)", (self.flops, self.bytes), "two numbers") from None

    @property
    def is_native(self) -> bool:
        """Whether its counts are those of a program's own instructions."""
        return self.loaded_bytes is not None

    @property
    def flops_by_dtype(self) -> dict[str | None, float]:
        """Empty without a `flop_mix`."""
        return {dtype: sum(widths.values()) for dtype, widths in (self.flop_mix or {}).items()}


def intensity_of(flops: float, traffic: float) -> float | None:
    """In FLOP/B. Work that moves no bytes has none."""
    return flops / traffic if traffic else None


def timed_elsewhere(kernel: Kernel, machine_kind: str | None) -> bool:
    """Whether its time is a CPU's and the machine is an accelerator, or the reverse."""
    if not (kernel.seconds and kernel.device and machine_kind):
        return False
    return (kernel.device == "cpu") != (machine_kind == "cpu")


def flops_by_width(mix: dict[str, dict[str, float]] | None) -> Counter[str]:
    return sum(map(Counter, (mix or {}).values()), Counter[str]())
