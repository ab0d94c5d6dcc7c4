"""A function's hot loops as the user wrote them, each with its counts and its replay."""

import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from peakline.model.kernel import LoopProfile, Replay
from peakline.workloads.native.counting.ledger import Ledger
from peakline.workloads.native.loops.evidence import replay_of
from peakline.workloads.native.loops.finding import Loop
from peakline.workloads.native.loops.lines import Lines, lines_of
from peakline.workloads.native.loops.windows import Window
from peakline.workloads.native.parts import Part, counts_of, misses_of, seconds_of
from peakline.workloads.native.timing.callers import is_library

_LEAST_SHARE = 0.003  # of the program's time
_SECONDS_FOR_LINES, _SECONDS_FOR_REPLAYS = 0.9, 0.8
_SHARE_FOR_REPLAYS = 0.05  # of the program's time, on top of that
_MOST = 0.6
_SELDOM = 0.02  # of the runs of a loop's commonest instruction


class Profiler:
    """Call it for the longest function first, as its time is limited."""

    def __init__(
        self, ledger: Ledger, windows: Mapping[Loop, Sequence[Window]], parts: Sequence[Part]
    ) -> None:
        self.names: dict[Loop, str] = {}  # of their functions, as the debug information has them
        self.lacks_time = False  # for the lines of some loops
        self._ledger, self._windows = ledger, windows
        self._least = _LEAST_SHARE * seconds_of(parts)
        counted = (each for each in parts if each.estimate.work and each.estimate.seconds)
        self._paces = {each.loop: each.estimate.seconds / each.estimate.work for each in counted}
        self._for_lines, self._for_replays = _SECONDS_FOR_LINES, _SECONDS_FOR_REPLAYS
        self._for_replays += _SHARE_FOR_REPLAYS * min(seconds_of(parts), 100)

    def loops(self, parts: Sequence[Part], wall_share: float, kept: float) -> list[LoopProfile]:
        """`wall_share` turns CPU time into wall time. `kept` is the part not lost to sampling."""
        hot = [each for each in parts if each.loop in self._paces]
        hot.sort(key=lambda each: -each.estimate.seconds)
        groups: list[tuple[Lines | None, list[Part]]] = []
        if hot and is_library(hot[0].loop.function.binary):
            groups, hot = [(None, hot)], []
        for part in (each for each in hot if each.estimate.seconds >= self._least):
            lines = self._lines(part.loop)
            twin = next(
                (g for g in groups if _same_loop(g[0], g[1][0].loop, lines, part.loop)), None
            )
            if twin:
                twin[1].append(part)
            else:
                groups.append((lines, [part]))
        profiles = [self._profile(lines, group, wall_share, kept) for lines, group in groups]
        return sorted(profiles, key=lambda each: -each.seconds)

    def _profile(
        self, lines: Lines | None, parts: list[Part], wall_share: float, kept: float
    ) -> LoopProfile:
        main, counts, seconds = parts[0].loop, counts_of("", parts), kept * seconds_of(parts)
        file = Path(main.function.binary.path).name if main.function.binary else ""
        return LoopProfile(
            file=lines.file if lines else None,
            lines=(lines.first, lines.last) if lines else None,
            function=lines.inlined if lines else None,
            address=f"{file}+{main.header:#x}",
            seconds=seconds * wall_share,
            cpu_seconds=seconds,
            instructions=sum(each.estimate.work for each in parts),
            flops=counts.flops or 0,
            flop_mix=counts.flop_mix,
            loaded_bytes=counts.loaded_bytes or 0,
            stored_bytes=counts.stored_bytes or 0,
            traffic=counts.traffic or {},
            write_allocate=counts.write_allocate,
            fetched={k: float(n.filled - n.allocated) for k, n in misses_of(parts).items()} or None,
            replay=self._replay(parts, kept),
        )

    def _replay(self, parts: list[Part], kept: float) -> Replay | None:
        """The mean over those that have one, by their time."""
        began, paces = time.monotonic(), {loop: kept * pace for loop, pace in self._paces.items()}
        found = [
            (replay, part.estimate.seconds)
            for part in parts
            if time.monotonic() - began < self._for_replays
            and (replay := replay_of(part.loop, self._windows.get(part.loop, ()), paces))
        ]
        self._for_replays -= time.monotonic() - began
        if not found:
            return None
        total, means = sum(seconds for _, seconds in found), {}
        for field in Replay.__struct_fields__:
            if any(getattr(replay, field) is not None for replay, _ in found):
                means[field] = sum(_share(each, field) * n for each, n in found) / total
        return Replay(**means)

    def _lines(self, loop: Loop) -> Lines | None:
        assert loop.function.binary
        ledger, began, lines = self._ledger, time.monotonic(), None
        runs, now = {}, 0
        for instruction in loop.instructions:
            if (loop, instruction.ip) in ledger.counters.by_block:
                now = ledger.counters.runs(ledger.counts, (loop, instruction.ip))
            runs[instruction.ip] = now
        seldom = _SELDOM * max(runs.values(), default=0)
        usual = {at: n for at, n in runs.items() if n > seldom}
        # pyelftools raises many kinds of error on what it does not know.
        with suppress(Exception), _time_limit(self._for_lines):
            lines = lines_of(loop.function.binary, usual)
        self._for_lines -= time.monotonic() - began
        self.lacks_time |= lines is None and self._for_lines <= 0
        if lines and lines.outermost:
            self.names[loop] = lines.outermost
        return lines


def _share(replay: Replay, field: str) -> float:
    """A variant that did not run changed nothing."""
    share: float | None = getattr(replay, field)
    usual = (field == "freed" and replay.unchained) or replay.flushed or replay.core
    return usual if share is None else share


def _same_loop(lines: Lines | None, loop: Loop, other_lines: Lines | None, other: Loop) -> bool:
    """A compiler makes a vector loop and its remainders of one, and may unroll these around it."""
    if not (lines and other_lines):
        return False
    if (lines.file, lines.inlined) != (other_lines.file, other_lines.inlined):
        return False
    within = sum(n for line, n in other_lines.runs.items() if lines.first <= line <= lines.last)
    around = other_lines.first <= lines.first and lines.last <= other_lines.last
    return within >= _MOST * sum(other_lines.runs.values()) or (
        around and other.parent is loop.parent
    )


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise TimeoutError

    if seconds <= 0:
        expire()
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
