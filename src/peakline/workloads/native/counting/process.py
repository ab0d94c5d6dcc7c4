"""One process of the program: the versions that it runs, and its threads' counters."""

from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from peakline.workloads.native.caches import simulator
from peakline.workloads.native.counting.arena import COUNTERS, Arena
from peakline.workloads.native.counting.counters import Counts, added
from peakline.workloads.native.counting.ledger import Ledger, Slice
from peakline.workloads.native.counting.swapping import Swapper
from peakline.workloads.native.counting.versions import Version
from peakline.workloads.native.counting.x86 import UncountableError
from peakline.workloads.native.functions import Function
from peakline.workloads.native.process.memory import regions_of
from peakline.workloads.native.process.ptrace import GONE, Thread, caller_among
from peakline.workloads.native.process.tracer import stack_pointers

_USES_GS = "the program uses the gs register, as the counters do"
_numbers = count()


class Process:
    """`refusal` says why it is left as it is. What it does is added to `slice`."""

    def __init__(self, swapper: Swapper, ledger: Ledger, shared_bytes: int) -> None:
        self.pid, self.swapper, self.slice = swapper.pid, swapper, ledger.latest
        self.refusal: str | None = None
        self.arena: Arena | None = None
        self.faulted = False  # a thread is held, to have its fault in the original code
        self.fresh_samples = 0  # since it was last held, in functions that can be counted
        self._ledger, self._shared_bytes = ledger, shared_bytes
        self._number = next(_numbers)
        self._slots: dict[int, int] = {}  # by thread
        self._seen: dict[int, tuple[Counts, Counts]] = {}  # by slot; shared with its forks
        self._programs_gs: dict[Thread, int] = {}

    def fork(self, pid: int) -> "Process":
        child = Process(self.swapper.fork(pid), self._ledger, self._shared_bytes)
        child.slice = self.slice
        child.refusal, child.arena, child._seen = self.refusal, self.arena, self._seen
        return child

    def give_slot(self, thread: Thread) -> None:
        """A new thread has its maker's gs, and would count in the same slot."""
        if not self.arena or thread.tid in self._slots:
            return
        if (base := thread.registers().gs_base) and not self.arena.owns(base):
            self.refusal = _USES_GS
        elif (slot := self.arena.take()) is None:
            self.refusal = "the program has more threads than the counters have room for"
            thread.set_registers(gs_base=self.arena.gs_base(0))
        else:
            self._slots[thread.tid] = slot
            words, tag = self.arena.slots[slot], self._number % simulator.PROCESSES
            words[simulator.PROCESS // 8] = tag << simulator.PROCESS_SHIFT
            words[simulator.SHARED_STATE // 8] = self.arena.shared_from(slot)
            thread.set_registers(gs_base=self.arena.gs_base(slot))

    def end_thread(self, tid: int) -> None:
        if self.arena and tid in self._slots:
            self.collect([tid])
            self.arena.give_back(self._slots.pop(tid))

    def collect(self, tids: Sequence[int] | None = None) -> None:
        """Add to its slice what has been counted since the last time."""
        if not (self.arena and self._slots):
            return
        none = np.zeros(0, "i8")
        counts = tallies = none
        for slot in self._slots.values() if tids is None else map(self._slots.__getitem__, tids):
            words = self.arena.slots[slot]
            counted = words[COUNTERS // 8 :][: len(self._ledger.counters.meanings)].copy()
            tallied = words[simulator.TALLIES // 8 :][: self._ledger.tally_words].copy()
            earlier, self._seen[slot] = self._seen.get(slot, (none, none)), (counted, tallied)
            counts = added(counts, added(counted, -earlier[0]))
            tallies = added(tallies, added(tallied, -earlier[1]))
        self._ledger.add_counts(self.slice, counts, tallies)

    def switch(
        self, to: Slice, wanted: Mapping[Function, Version], held: Sequence[Thread], tids: set[int]
    ) -> None:
        """`tids` are all its threads. Those that are not held sleep in the kernel."""
        self.slice, self.fresh_samples = to, 0
        try:
            self._check_gs(held)
            if wanted and not (self.arena or self.refusal):
                self._prepare(held)
            if self.arena:
                sleeping = stack_pointers(tids - {thread.tid for thread in held})
                self.swapper.switch({} if self.refusal else wanted, held, sleeping)
        except UncountableError as reason:
            self.refusal = str(reason)
        except GONE:
            pass
        except OSError as error:
            self.refusal = f"the process could not be prepared ({error.strerror or error})"
        while self._programs_gs:
            thread, base = self._programs_gs.popitem()
            thread.set_registers(gs_base=base)

    def restore(self, held: Sequence[Thread], tids: set[int]) -> None:
        """Give it its own code back and, where no thread can need them, take the copies away."""
        self.switch(self.slice, {}, held, tids)
        self.collect()
        caller = caller_among(held)
        if self.arena and caller and not (self.swapper.in_use or self.swapper.installed):
            self.swapper.unmap(caller, self.arena)
            for thread in held:
                if self.arena.owns(thread.registers().gs_base):
                    thread.set_registers(gs_base=0)
            self.arena = None

    def _prepare(self, held: Sequence[Thread]) -> None:
        if (thread := caller_among(held)) is None:
            return
        swapper, regions = self.swapper, regions_of(thread.tid)
        syscall = swapper.syscall(thread)
        self.arena = Arena(thread.tid, syscall, swapper.memory, regions, self._shared_bytes)
        self._seen = {}
        for each in held:
            self.give_slot(each)

    def _check_gs(self, held: Sequence[Thread]) -> None:
        """A thread whose gs the program has set borrows ours, to get out of its copy."""
        for thread in held:
            self.give_slot(thread)
            if self.arena and not self.arena.owns(base := thread.registers().gs_base):
                self.refusal = _USES_GS
                self._programs_gs[thread] = base
                thread.set_registers(gs_base=self.arena.gs_base(0))
