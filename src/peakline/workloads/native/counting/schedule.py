"""Decides which functions are copied, and which version of each runs in the next slice."""

import random
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from peakline.workloads.native.binaries import Binary, Span
from peakline.workloads.native.caches.bursts import Bursts
from peakline.workloads.native.caches.geometry import CacheLevel, host_caches
from peakline.workloads.native.caches.probes import Probes
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Ledger, Slice
from peakline.workloads.native.counting.pacing import Pacer
from peakline.workloads.native.counting.versions import Body, Builder, Version
from peakline.workloads.native.counting.work import computes
from peakline.workloads.native.counting.x86 import UncountableError, decode
from peakline.workloads.native.functions import Function, function_of

_HOT_SAMPLES, _HOT_SHARE = 6, 0.005
_SHARE_TO_MODEL = 0.002
# Seconds for making copies, while the program is held: at once, and for each second of the run.
_FOR_HOT, _FOR_THE_REST = (1.0, 0.2), (-0.01, 0.05)
_TINY_BYTES, _MOST_BYTES_AT_EXEC = 48 << 10, 192 << 10
_SLICE_SECONDS = {Mode.COUNTED: 0.007, Mode.PACED: 0.016, Mode.MODELLED: 0.012}
_STEADY_SECONDS = 3  # after so long, slices grow with the run, and so their number stays small
_WARM_SECONDS = 0.5  # from then on, slices that give a rate grow to twice their length
_SHARE_HELD = 0.08


class Method(NamedTuple):
    """Tests and benchmarks set all but `thorough`, to get figures to compare with."""

    thorough: bool = False  # more of the run goes into the model of the caches
    always: Mode | None = None  # every copied function stays in this version
    small_bytes: int = 512 << 10  # an executable with no more code is copied as it starts
    caches: Sequence[CacheLevel] | None = None  # in place of this host's
    haste: float = 1  # slices are so many times shorter


@cache
def has_arithmetic(binary: Binary, span: Span) -> bool:
    return any(map(computes, decode(binary.read(span), span.start)))


def does_arithmetic(function: Function) -> bool:
    binary = function.binary
    return bool(binary and any(has_arithmetic(binary, span) for span in function.spans))


class Schedule:
    def __init__(self, ledger: Ledger, method: Method) -> None:
        self.pacer = Pacer(ledger)
        self.probes: Probes | None = None
        self.refused: dict[Function, str] = {}
        self.wanted: dict[Function, Version] = {}  # in the latest slice
        self.counting: dict[Function, Version] = {}
        self._ledger, self._method = ledger, method
        self._builder = Builder(ledger.counters)
        self._bursts = Bursts(ledger, thorough=method.thorough)
        self._modelling: dict[Function, Version] = {}
        self._pacing: dict[tuple[Function, frozenset[int]], Version] = {}
        self._building_seconds = 0.0
        self._random = random.Random(0)

    def copy_executable(self, binary: Binary, *, only_chance: bool) -> dict[Function, Version]:
        """What it runs from its first instruction on, so that those counts can be exact."""
        if binary.code_bytes > self._method.small_bytes * (8 if only_chance else 1):
            return {}
        spans, left = binary.spans(), _MOST_BYTES_AT_EXEC
        if self._method.always:
            left = binary.code_bytes
        elif binary.code_bytes > _TINY_BYTES:
            spans = [span for span in spans if has_arithmetic(binary, span)]
        for span in spans:
            if (left := left - (span.end - span.start)) >= 0:
                self._copy(function_of(binary, span))
        if self._method.always is Mode.MODELLED:
            self._ledger.latest.mode = Mode.MODELLED
            self._model(self.counting, threads=None, programs=1)
        self._builder.finish()
        return self._modelling if self._method.always is Mode.MODELLED else self.counting

    def due(self, elapsed: float) -> list[Function]:
        """The hot functions that have yet to be copied."""
        samples, early = self._ledger.samples, self._ledger.early
        if not self._may_build(_FOR_HOT, elapsed):
            return []
        least = max(_HOT_SAMPLES, _HOT_SHARE * samples.total())
        hot = (each for each in early if samples[each] >= least and each not in self.refused)
        return sorted(hot, key=samples.__getitem__, reverse=True)

    def next_slice(self, seconds: float, elapsed: float, threads: int, programs: int) -> Slice:
        """After one of so many seconds, in which so many threads of so many programs worked."""
        last, ledger, always = self._ledger.latest, self._ledger, self._method.always
        copied = len(self.counting)
        for function in self._affordable(elapsed):
            began = time.monotonic()
            self._copy(function)
            self._building_seconds += time.monotonic() - began
        ledger.end_latest()
        self.pacer.learn(last)
        if always is Mode.MODELLED:
            ledger.believe_model()
        mode = always or self._next_mode(last, seconds, elapsed)
        if len(self.counting) > copied and mode is Mode.PACED:
            mode = Mode.COUNTED
        self.wanted, paces = dict(self.counting), self.pacer.blocks() if mode is Mode.PACED else {}
        if mode is Mode.MODELLED:
            least = 0 if always else max(1, _SHARE_TO_MODEL * ledger.samples.total())
            self._model([f for f in self.counting if ledger.samples[f] >= least], threads, programs)
            self.wanted |= self._modelling
        for function, blocks in paces.items():
            if (function, blocks) not in self._pacing:
                self._pacing[function, blocks] = self._builder.pace(ledger.bodies[function], blocks)
            self.wanted[function] = self._pacing[function, blocks]
        self._builder.finish()
        seen = (
            (loop, address)
            for loop, address in self.pacer.paces.values()
            if loop.function not in paces or address in paces[loop.function]
        )
        ledger.begin(Slice(mode, frozenset(paces), dict.fromkeys(seen, 0)))
        return ledger.latest

    def length(self, elapsed: float, held_seconds: float) -> float:
        """Of the latest slice. It is random, so as not to keep time with the program's steps."""
        mode = self._ledger.latest.mode
        usual = _SLICE_SECONDS[mode] * max(1, elapsed / _STEADY_SECONDS)
        usual *= max(1, held_seconds / _SHARE_HELD / _SLICE_SECONDS[Mode.PACED])
        # A slice starts on cold caches. A rough pace needs that to weigh the same in the copy.
        if mode is Mode.PACED or (mode is Mode.COUNTED and self.pacer.rough):
            usual = max(usual, _SLICE_SECONDS[Mode.PACED] * min(2, max(1, elapsed / _WARM_SECONDS)))
        return usual * self._random.uniform(0.7, 1.3) / self._method.haste

    def _next_mode(self, last: Slice, seconds: float, elapsed: float) -> Mode:
        if last.mode is Mode.COUNTED and self.pacer.blocks():
            return Mode.PACED
        modelled = self._bursts.wanted(last, seconds, elapsed, self.probes)
        return Mode.MODELLED if modelled and (self.probes or self._caches()) else Mode.COUNTED

    def _affordable(self, elapsed: float) -> Iterator[Function]:
        """The hot functions, and then any others that compute, for the program's total."""
        for function in self.due(elapsed):
            if self._may_build(_FOR_HOT, elapsed):
                yield function
        if self._may_build(_FOR_THE_REST, elapsed):
            rest = self._ledger.early.keys() - self.refused.keys()
            for function in sorted(rest, key=self._ledger.samples.__getitem__, reverse=True):
                if self._may_build(_FOR_THE_REST, elapsed) and does_arithmetic(function):
                    yield function

    def _may_build(self, allowance: tuple[float, float], elapsed: float) -> bool:
        return self._building_seconds < allowance[0] + allowance[1] * elapsed

    def _copy(self, function: Function) -> None:
        if function in self.counting or function in self.refused or function.uncounted:
            return
        try:
            if not self._ledger.counters.have_room:
                raise UncountableError("all the counters are in use")
            body = Body(function)
            self.counting[function] = self._builder.copy(body)
            self._ledger.add_body(body)
        except UncountableError as reason:
            self.refused[function] = str(reason)

    def _caches(self, threads: int | None = None, programs: int = 1) -> Sequence[CacheLevel]:
        return self._method.caches or host_caches(threads, programs)

    def _model(self, functions: Iterable[Function], threads: int | None, programs: int) -> None:
        self.probes = self.probes or Probes(self._caches(threads, programs))
        for function in functions:
            body = self._ledger.bodies[function]
            if function in self._modelling or not self._ledger.counters.have_room:
                continue
            if self.probes.have_room(len(set(body.loops.values()))):
                self._modelling[function] = self._builder.copy(body, self.probes)
        self._ledger.tally_words = self.probes.tally_words
