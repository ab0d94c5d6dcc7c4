"""Follows the program, and between slices holds it to change the versions of its functions."""

import os
import platform
import resource
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from peakline.workloads.native.binaries import Binary, open_binary
from peakline.workloads.native.caches.geometry import host_caches
from peakline.workloads.native.caches.simulator import state_bytes
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Ledger
from peakline.workloads.native.counting.process import Process
from peakline.workloads.native.counting.registers import Move
from peakline.workloads.native.counting.schedule import Method, Schedule
from peakline.workloads.native.counting.swapping import Swapper
from peakline.workloads.native.counting.x86 import UncountableError
from peakline.workloads.native.functions import ADDED, SYSTEM, Function, faults_of
from peakline.workloads.native.inspection import Inspector
from peakline.workloads.native.process.memory import regions_of, syscall_filters
from peakline.workloads.native.process.ptrace import FAULTS, GONE, Thread
from peakline.workloads.native.process.tracer import Tracer
from peakline.workloads.native.process.untraceable import gains_privileges, repeat_exec
from peakline.workloads.native.timing.addresses import AddressSpace, Place
from peakline.workloads.native.timing.perf import PerfSampler, SamplingDeniedError
from peakline.workloads.native.timing.stops import StopSampler
from peakline.workloads.native.timing.timeline import Timeline

_SYSTEM_FOLDERS = ("/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/")  # of launchers and shells
_SAMPLES_TO_PREPARE = 4
_RESUMING_SECONDS = 0.0002  # beyond this, a resumed thread has taken the tracer's CPU
_POLL_SECONDS, _LONGEST_POLL = 0.004, 0.05
_FAULTS = "it raises signals, whose handlers must find it in its place"
_LEAK_CHECK = "its sanitizer's leak check does not work under a tracer"


class _Spaces(dict[int, AddressSpace]):
    def __missing__(self, pid: int) -> AddressSpace:
        return self.setdefault(pid, AddressSpace(pid))


class Watch:
    def __init__(self, method: Method) -> None:
        self.timeline, self.ledger = Timeline(), Ledger()
        self.schedule = Schedule(self.ledger, method)
        self.inspector = Inspector(self.ledger)
        self.tracer: Tracer[Process] = Tracer(self)
        self.spaces: dict[int, AddressSpace] = _Spaces()
        self.perf: PerfSampler | None = None
        self.denials: dict[str, str] = {}  # by system call
        self.reasons: dict[Function, str] = {}  # why a process ran a function uncounted
        self.spoiled: dict[Function, str] = {}  # why its counts are wrong
        self.held_seconds = 0.0
        self.began = self.last_ended = self._slice_began = self._slice_ends = time.monotonic()
        self._method, self._stops = method, StopSampler(self, self.tracer, self._pid_of)
        self._shared_bytes = state_bytes(method.caches or host_caches(), shared=True)
        self._processes: dict[int, Process] = {}  # by pid
        self._threads: dict[Process, set[int]] = defaultdict(set)
        self._let_go: set[Process] = set()  # they keep their copies, without a tracer
        self._working: set[int] = set()  # threads, in this slice
        self._switch_seconds = self._next_stop = 0.0
        self._traced = False

    @property
    def sampling(self) -> bool:
        return bool(self.perf) or self._traced

    def start(self, pid: int) -> None:
        """A child that is about to call exec."""
        with suppress(OSError):
            self._seize(pid, self._new_process(pid, 0))
        self._sample([pid], from_exec=True)

    def attach(self, pid: int) -> None:
        """A running process, and its descendants."""
        tids, own_filters = set[int](), syscall_filters(os.getpid())
        while new := _threads_under(pid).items() - {(t, self._pid_of(t)) for t in tids}:
            for tid, owner in new:
                tids.add(tid)
                if owner not in self._processes:
                    inside = _namespace(owner) != _namespace(os.getpid())  # a container's filter
                    self._new_process(owner, own_filters + inside).swapper.note_signal()
                process = self._processes[owner]
                self._threads[process].add(tid)
                if (executable := _executable(owner)) and executable.checks_for_leaks:
                    process.refusal = _LEAK_CHECK
                elif tid not in self.tracer.states:
                    with suppress(OSError):
                        self._seize(tid, process)
                self._stops.skip(tid)
            if not self.tracer.states:
                break
            self.tracer.hold(lambda _: True)
            tids |= self.tracer.states.keys()
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._sample(sorted(tids), from_exec=False)
        self.tracer.go_on()

    def work(self) -> float:
        """Do what is due, and return the seconds until more may be."""
        self.tracer.serve()
        sampling_by_stops = not self.perf
        faulted = bool(self.tracer.held)
        if self.perf:
            self.perf.read()
        elapsed = time.monotonic() - self.began
        if faulted or time.monotonic() >= self._slice_ends or self.schedule.due(elapsed):
            self._end_slice()
        elif sampling_by_stops and time.monotonic() >= self._next_stop:
            self._stops.sample_running()
            if any(self.tracer.states[tid].faulted for tid in self.tracer.held):
                self._end_slice()
            self.tracer.go_on()
            self._next_stop = time.monotonic() + self._stops.period
        poll = min(_POLL_SECONDS * max(1, elapsed), _LONGEST_POLL)
        due = min(self._slice_ends, self._next_stop if sampling_by_stops else self._slice_ends)
        return min(poll, due - time.monotonic())

    def finish(self) -> int:
        """Give every process its own code back. Returns how many working ones still run."""
        self.tracer.hold(lambda _: True)
        if self.perf:
            self.perf.read()
            self.perf.close()
        running = set(self.tracer.states.values())
        working = sum(bool(each.arena) for each in running)
        for process in running:
            with suppress(OSError, UncountableError):
                process.restore(self._held(process), self._threads[process])
        for process in self._let_go:
            process.collect()
        if self._method.always is Mode.MODELLED:
            self.ledger.believe_model()
        self.ledger.end_latest()
        self.tracer.leave()
        if self.perf:  # this takes milliseconds, for which the program need not be held
            self.perf.gauge_loss()
        return working

    # What the tracer reports.

    def executed(self, thread: Thread) -> Process | None:
        began, pid = time.monotonic(), thread.tid
        if self.perf:
            self.perf.read()
        else:
            self.spaces.pop(pid, None)
        if gains_privileges(f"/proc/{pid}/exe") and thread.is_64_bit:
            with suppress(OSError):
                repeat_exec(thread)
            return None
        process = self._new_process(pid, syscall_filters(pid))
        self._threads[process].add(pid)
        if not thread.is_64_bit:
            process.refusal = "it is 32-bit code"
        elif (binary := _executable(pid)) and not binary.path.startswith(_SYSTEM_FOLDERS):
            self._copy_executable(thread, process, binary)
            self.held_seconds += time.monotonic() - began
            if binary.checks_for_leaks:
                self._let_go.add(process)
                process.refusal = _LEAK_CHECK
                return None
        return process

    def forked(self, parent: Process, pid: int) -> Process:
        self._processes[pid] = parent.fork(pid)
        return self._processes[pid]

    def resuming(self, thread: Thread, state: Process) -> None:
        self._threads[state].add(thread.tid)
        state.give_slot(thread)

    def signalled(self, thread: Thread, state: Process, number: int) -> bool:
        """A fault in a copy is made to happen again in the original, where handlers expect it."""
        registers = thread.registers()
        mapped = state.swapper.mapped_at(registers.rip)
        faults = number in FAULTS and thread.caused_its_signal()
        if faults and not mapped:
            state.swapper.refused[self.spaces[state.pid].place(registers.rip).function] = _FAULTS
        elif faults and mapped:
            offset, arena = registers.rip - mapped.base, state.arena
            version = mapped.batch.version_at(offset)
            if version and offset in mapped.batch.out.at:
                state.swapper.refused[version.body.function] = _FAULTS
                state.faulted = True
            elif arena and not arena.owns(registers.gs_base):
                state.faulted = True
            if state.faulted and version:
                return True
        state.swapper.note_signal(registers.rip, registers.rsp)
        return False

    def ended(self, tid: int, state: Process) -> None:
        last = self._threads[state] <= {tid}
        if self.perf and last:  # while its files can still be found
            self.perf.read()
        state.end_thread(tid)
        self.timeline.forget(tid)
        self._threads[state].discard(tid)
        if last:
            self.last_ended = time.monotonic()
            del self._threads[state]
            if self._processes.get(state.pid) is state:
                del self._processes[state.pid]

    # What the sampler reports.

    def sampled(
        self, pid: int, tid: int, address: int, when: float, seconds: float, move: Move | None
    ) -> None:
        process = self._processes.get(pid)
        (function, own, bias), mode = self._locate(process, pid, address)
        seconds = self.timeline.add(
            ADDED if mode is Mode.MODELLED else function, tid, when, seconds, exactly=not self.perf
        )
        if function.uncounted and function is not ADDED:
            return
        self._working.add(tid)
        if function.binary:
            self.ledger.samples[function] += 1
            self.ledger.add_time(
                process.slice if process else None, function, own, mode, seconds, move
            )
        if process is None:
            return
        process.fresh_samples += 1
        if function.binary and mode is Mode.PLAIN:
            process.swapper.biases[function.binary] = bias
            if reason := process.refusal or process.swapper.refused.get(function):
                self.reasons[function] = reason
        elif tid != pid and process in self._let_go:
            self.spoiled[function] = f"{_LEAK_CHECK}, which threads need for their counters"

    def in_kernel(self, pid: int, tid: int, end: float, seconds: float, fault: int | None) -> None:
        owner = SYSTEM
        if fault is not None:
            owner = faults_of(self._locate(self._processes.get(pid), pid, fault)[0].function)
        elif (last := self.timeline.last_function(tid)) and last.waiting:
            owner = last
        self.timeline.add(owner, tid, end, seconds, exactly=True)

    def preempted(self, tid: int, seconds: float) -> None:
        self.timeline.add_delay(tid, seconds)

    def _locate(self, process: Process | None, pid: int, address: int) -> tuple[Place, Mode]:
        if process and (mapped := process.swapper.mapped_at(address)):
            batch, offset = mapped.batch, address - mapped.base
            if (version := batch.version_at(offset)) is None:
                return Place(ADDED, 0, 0), Mode.MODELLED
            return Place(version.body.function, batch.original_near(offset), 0), batch.mode
        place = self.spaces[pid].place(address)
        installed = process.swapper.installed.get(place.function) if process else None
        if not (process and installed and installed.mapped.bias == place.bias):
            return place, Mode.PLAIN
        body, mode = installed.version.body, installed.version.mode
        if mode is Mode.PACED:
            return place, mode
        if place.address not in body.running:
            process.swapper.doubted.add(place.function)
            return place, Mode.PLAIN
        return place._replace(address=body.entries.get(place.address, place.address)), mode

    # Slices.

    def _end_slice(self) -> None:
        began = time.monotonic()
        due = bool(self.schedule.counting or self.schedule.due(began - self.began))
        chosen = {each for each in set(self.tracer.states.values()) if due and _is_active(each)}
        self.tracer.hold(lambda tid: self.tracer.states[tid] in chosen or self._faulted(tid))
        chosen = {self.tracer.states[tid] for tid in self.tracer.held}
        if chosen:
            self._switch(chosen, time.monotonic())
        else:
            self._slice_ends = began + _POLL_SECONDS * max(1, began - self.began)
            self._slice_began = began
        resuming = time.monotonic()
        self.tracer.go_on()
        self.held_seconds += min(time.monotonic() - resuming, _RESUMING_SECONDS) * bool(chosen)

    def _switch(self, processes: set[Process], began: float) -> None:
        if self.perf:
            self.perf.read()
            self.perf.settle(self.tracer.held)
        else:
            self._stops.sample(self.tracer.held.values())
        for process in processes | self._let_go:
            process.collect()
        programs = len({process.arena or process for process in processes})
        seconds, elapsed = began - self._slice_began, began - self.began - self.held_seconds
        for process in processes if not self._method.always else ():
            with suppress(OSError):
                self.inspector.inspect(
                    process, self._held(process), self.spaces[process.pid], elapsed
                )
        new = self.schedule.next_slice(seconds, elapsed, len(self._working), programs)
        for process in processes:
            with suppress(*GONE):
                process.faulted = False
                process.switch(
                    new, self.schedule.wanted, self._held(process), self._threads[process]
                )
        self._working.clear()
        self._ignore_time_of(self.tracer.held)
        now = self._slice_began = time.monotonic()
        self.held_seconds += now - began
        # Building makes some switches long, so this follows the short ones.
        self._switch_seconds = min(now - began, 1.5 * self._switch_seconds + 0.0005)
        self._slice_ends = now + self.schedule.length(elapsed, self._switch_seconds)

    def _copy_executable(self, thread: Thread, process: Process, binary: Binary) -> None:
        wanted = self.schedule.copy_executable(binary, only_chance=binary.checks_for_leaks)
        for region in regions_of(thread.tid) if wanted else ():
            mapped = region.executable and open_binary(region.path, thread.tid, region.inode)
            if mapped is binary and (address := binary.address_of(region.offset)) is not None:
                process.swapper.biases[binary] = region.start - address
                latest = self.ledger.latest
                to = latest if latest.mode is (self._method.always or Mode.COUNTED) else None
                process.switch(to or self.ledger.aside(), wanted, [thread], {thread.tid})
                break
        self._ignore_time_of([thread.tid])

    def _ignore_time_of(self, tids: Iterable[int]) -> None:
        if self.perf:
            self.perf.read(ignoring=tids)
        for tid in tids:
            self.timeline.forget(tid)
            if not self.perf:
                self._stops.skip(tid)

    def _held(self, process: Process) -> list[Thread]:
        return [self.tracer.held[tid] for tid in self._threads[process] & self.tracer.held.keys()]

    def _faulted(self, tid: int) -> bool:
        return self.tracer.states[tid].faulted

    def _pid_of(self, tid: int) -> int:
        state = self.tracer.states.get(tid)
        return (
            state.pid if state else next((p.pid for p, t in self._threads.items() if tid in t), 0)
        )

    def _new_process(self, pid: int, filters: int) -> Process:
        self._processes[pid] = Process(Swapper(pid, filters), self.ledger, self._shared_bytes)
        return self._processes[pid]

    def _seize(self, tid: int, process: Process) -> None:
        try:
            if platform.machine() != "x86_64":
                raise OSError(0, f"not known on {platform.machine()}")
            self.tracer.seize(tid, process)
            self._threads[process].add(tid)
            self._traced = True
        except OSError as error:
            self.denials["ptrace"] = error.strerror or ""
            process.refusal = f"ptrace is denied ({error.strerror})"
            raise

    def _sample(self, tids: list[int], *, from_exec: bool) -> None:
        try:
            self.perf = PerfSampler(self, tids, from_exec=from_exec)
        except SamplingDeniedError as denial:
            self.denials["perf_event_open"] = str(denial)
        self.began = self._slice_began = self._next_stop = time.monotonic()


def _is_active(process: Process) -> bool:
    if process.refusal:
        return bool(process.swapper.installed)
    return process.fresh_samples >= (1 if process.arena else _SAMPLES_TO_PREPARE)


def _executable(pid: int) -> Binary | None:
    with suppress(OSError):
        link = Path(f"/proc/{pid}/exe")
        return open_binary(str(link.readlink()), pid, link.stat().st_ino)
    return None


def _namespace(pid: int) -> Path | None:
    with suppress(OSError):
        return Path(f"/proc/{pid}/ns/mnt").readlink()
    return None


def _threads_under(pid: int) -> dict[int, int]:
    """The process of each thread, without peakline's own."""
    found: dict[int, int] = {}
    with suppress(psutil.Error):
        root, own = psutil.Process(pid), (os.getpid(), os.getppid())
        for process in (each for each in (root, *root.children(recursive=True))):
            with suppress(psutil.Error):
                if process.pid not in own and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {thread.id: process.pid for thread in process.threads()}
    return found
