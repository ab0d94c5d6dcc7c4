"""Samples with the kernel's software CPU clock, which needs no hardware counter and no root.

Without root, a sample that falls in the kernel is dropped. The gaps that this leaves are the
system's time, and are charged to page faults where samples of those show them.
"""

import ctypes
import fcntl
import mmap
import os
import platform
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Protocol

from peakline.measurement.cpu.host.topology import parse_cpu_list, read_text
from peakline.workloads.native.counting.registers import Move
from peakline.workloads.native.process.memory import Region
from peakline.workloads.native.timing.addresses import AddressSpace

_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
_PERIODS, _FAULTS_A_SAMPLE = (0.00025, 0.0005), 31
_SHARE_LOST = 0.04  # beyond that, the longer period is taken
_CPUS_AT_FULL_RATE = 6  # more are sampled less often, so that reading stays a small job
_FAULTING_PERIODS = 16  # after a sample of faults, gaps are theirs for so long
_RING_BYTES = 256 << 10  # half of what an unprivileged user may lock for each CPU
_RING_POSITIONS = 1024  # where the ring's first page has its head and its tail

_SOFTWARE, _CPU_CLOCK, _PAGE_FAULTS = 1, 0, 2
_ADDRESS_THREAD_AND_TIME, _DATA_ADDRESS, _REGISTERS = 1 | 2 | 4, 8, 1 << 12
_GENERAL_REGISTERS = 0xFF007F  # of x86-64, in the order of `registers.NAMES`
_FLAG_BITS = {
    "inherit": 1,
    "exclude_kernel": 5,
    "exclude_hv": 6,
    "sample_id_all": 18,
    "use_clockid": 25,
}
_NEWS_BITS = {"mmap": 8, "comm": 9, "task": 13, "mmap2": 23, "comm_exec": 24, "context_switch": 26}
_FROM_EXEC_BITS = {"disabled": 0, "enable_on_exec": 12}
_CLOSE_ON_EXEC, _SET_OUTPUT = 8, 0x2405
_LOST, _COMM, _EXIT, _FORK, _SAMPLE, _MMAP, _SWITCH = 2, 3, 4, 7, 9, 10, 14
_RENAMED_BY_EXEC = _SWITCHED_OUT = 1 << 13
_PREEMPTED = 1 << 14
_HEADER, _TIME = struct.Struct("IHH"), struct.Struct("Q")
_SAMPLE_START = struct.Struct("8xQIIQ")
_FAULT_BYTES = _SAMPLE_START.size + 8  # as it has an address too. Registers begin there


class SamplingDeniedError(Exception):
    pass


class Sink(Protocol):
    spaces: dict[int, AddressSpace]  # by process

    def sampled(
        self, pid: int, tid: int, address: int, when: float, seconds: float, move: Move | None
    ) -> None:
        """The thread has run its program for so many seconds, and is now at that address."""

    def in_kernel(self, pid: int, tid: int, end: float, seconds: float, fault: int | None) -> None:
        """`fault` is the address of an instruction whose page faults took that time."""

    def preempted(self, tid: int, seconds: float) -> None:
        """Something other than the program, such as this sampler, had the thread's CPU."""


@dataclass(slots=True)
class _Clock:
    """Of one thread."""

    since: float | None = None  # its last sample, or when it last got a CPU
    earlier: float = 0.0  # CPU time since that sample, before `since`
    stopped: float = 0.0  # when it last lost its CPU
    pid: int = 0
    registers: bytes = b""  # at its last sample, if it has run ever since
    fault: int = 0
    fault_at: float = float("-inf")


class PerfSampler:
    def __init__(self, sink: Sink, tids: Iterable[int], *, from_exec: bool) -> None:
        self.unsampled_seconds = 0.0  # of threads that ended before their first sample
        self.share_lost = 0.0  # of a sampled thread's time, once that has been gauged
        self._sink = sink
        thinning = max(1, len(os.sched_getaffinity(0)) / _CPUS_AT_FULL_RATE)
        # Past its own limit, which it lowers on slow hosts, the kernel would skip samples.
        limit = int(read_text(Path("/proc/sys/kernel/perf_event_max_sample_rate")) or 100_000)
        self._clocks: dict[int, _Clock] = defaultdict(_Clock)
        self._sampled: set[int] = set()
        self._threads: Counter[int] = Counter()  # of each process, beyond its first
        self._preempted: tuple[int, float] | None = None  # which thread, and when
        self._events: list[int] = []
        self._rings: list[mmap.mmap] = []
        self._cost = self._cost_of_a_sample()
        period = min(max(self._cost / _SHARE_LOST, _PERIODS[0]), _PERIODS[1])
        self._period = max(period, _PERIODS[0] * thinning, 2 / limit)
        common = [*_FLAG_BITS.values(), *(_FROM_EXEC_BITS.values() if from_exec else ())]
        on_x86 = platform.machine() == "x86_64"
        kinds = [
            (
                _CPU_CLOCK,
                round(self._period * 1e9),
                _REGISTERS * on_x86,
                [*common, *_NEWS_BITS.values()],
            ),
            (_PAGE_FAULTS, round(_FAULTS_A_SAMPLE * thinning), _DATA_ADDRESS, common),
        ]
        cpus = parse_cpu_list(read_text(Path("/sys/devices/system/cpu/online")))
        try:
            for cpu in cpus or os.sched_getaffinity(0):  # an inherited event has a ring for each
                first, *others = (self._open(tid, cpu, *kind) for tid in tids for kind in kinds)
                self._rings.append(mmap.mmap(first, mmap.PAGESIZE + _RING_BYTES))
                for event in others:
                    fcntl.ioctl(event, _SET_OUTPUT, first)
        except OSError as error:
            self.close()
            raise SamplingDeniedError(error.strerror) from None

    def gauge_loss(self) -> None:
        """After `close`. A sample's cost varies, so it is gauged again at the end."""
        cost = (self._cost + self._cost_of_a_sample()) / 2
        self.share_lost = min(cost / self._period, 2 * _SHARE_LOST)

    def close(self) -> None:
        while self._rings:
            self._rings.pop().close()
        while self._events:
            os.close(self._events.pop())

    def read(self, *, ignoring: Iterable[int] = ()) -> None:
        """In order of time. The threads to ignore have only been run for the tracer's purposes."""
        content, ignored = b"".join(map(_drain, self._rings)), set(ignoring)
        for when, kind, details, record in sorted(_records(content), key=itemgetter(0)):
            if kind == _SAMPLE:
                address, pid, tid, _ = _SAMPLE_START.unpack_from(record)
                if len(record) == _FAULT_BYTES:
                    self._clocks[tid].fault, self._clocks[tid].fault_at = address, when
                elif tid not in ignored:
                    self._sample(pid, tid, address, when, record[_FAULT_BYTES:])
            elif kind == _SWITCH:
                pid, tid = struct.unpack_from("II", record, 8)
                self._switch(pid, tid, when, details)
            else:
                self._apply(kind, details, when, record)
        for tid in ignored:
            self._clocks[tid].since, self._clocks[tid].earlier = None, 0

    def settle(self, held: Iterable[int]) -> None:
        """Report the system's time that these threads have had since their last samples."""
        for tid in self._clocks.keys() & held:
            self._report_gap(tid, self._clocks[tid].since or self._clocks[tid].stopped)

    def _cost_of_a_sample(self) -> float:
        """Up to 25 µs in a guest. It shows as jumps in a clock that is read without a pause."""
        samples, bits = 24, [_FLAG_BITS[name] for name in ("exclude_kernel", "use_clockid")]
        try:
            self._open(0, -1, _CPU_CLOCK, round(_PERIODS[0] * 1e9), 0, bits)
        except OSError:
            return 0
        times = [time.perf_counter()]
        while times[-1] < times[0] + samples * _PERIODS[0]:
            times.append(time.perf_counter())
        self.close()
        jumps = sorted((later - earlier for earlier, later in pairwise(times)), reverse=True)
        return jumps[min(samples // 2, len(jumps) - 1)]

    def _open(self, tid: int, cpu: int, kind: int, period: int, more: int, bits: list[int]) -> int:
        if platform.machine() not in _PERF_EVENT_OPEN:
            raise OSError(0, f"not known on {platform.machine()}")
        flags, contents = sum(1 << bit for bit in bits), _ADDRESS_THREAD_AND_TIME | more
        fields = (_SOFTWARE, 96, kind, period, contents, 0, flags)
        registers = _GENERAL_REGISTERS if more & _REGISTERS else 0
        event: int = ctypes.CDLL(None, use_errno=True).syscall(
            ctypes.c_long(_PERF_EVENT_OPEN[platform.machine()]),
            struct.pack("IIQQQQQ32xQ4xi", *fields, registers, time.CLOCK_MONOTONIC),
            *map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC)),
        )
        if event < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._events.append(event)
        return event

    def _sample(self, pid: int, tid: int, address: int, when: float, registers: bytes) -> None:
        clock, move = self._clocks[tid], None
        if (
            clock.registers
            and registers
            and 0 < (ran := when - (clock.since or 0)) < 2 * self._period
        ):
            move = Move(clock.registers, registers, ran)
        clock.pid, clock.registers = pid, registers
        self._report_gap(tid, when)
        clock.since = when
        self._sampled.add(tid)
        self._sink.sampled(pid, tid, address, when, self._period, move)

    def _report_gap(self, tid: int, when: float) -> None:
        clock, period = self._clocks[tid], self._period
        ran, clock.earlier = clock.earlier + (0 if clock.since is None else when - clock.since), 0
        if ran > 1.5 * period and clock.pid:
            faulting = when - clock.fault_at < ran + _FAULTING_PERIODS * period
            fault = clock.fault if faulting else None
            self._sink.in_kernel(clock.pid, tid, when - period, ran - period, fault)

    def _switch(self, pid: int, tid: int, when: float, details: int) -> None:
        clock = self._clocks[tid]
        clock.pid, clock.registers = pid, b""
        if details & _SWITCHED_OUT and clock.since is not None:
            clock.earlier += when - clock.since
            clock.stopped = when
        clock.since = None if details & _SWITCHED_OUT else when
        if details & _PREEMPTED:
            self._preempted = tid, when
        elif self._preempted and not details & _SWITCHED_OUT:  # it, or another in its place
            self._sink.preempted(self._preempted[0], when - self._preempted[1])
            self._preempted = None

    def _apply(self, kind: int, details: int, when: float, record: bytes) -> None:
        spaces = self._sink.spaces
        if kind == _MMAP:
            pid, _, start, size, offset, inode = struct.unpack_from("IIQQQ8xQ", record, 8)
            path = os.fsdecode(record[72:].partition(b"\0")[0])
            spaces[pid].add(Region(start, start + size, offset, True, path, inode))
        elif kind == _COMM and details & _RENAMED_BY_EXEC:
            spaces.pop(struct.unpack_from("I", record, 8)[0], None)
        elif kind == _LOST:
            self._clocks.clear()
        elif kind in (_FORK, _EXIT):
            pid, parent, tid = struct.unpack_from("III", record, 8)
            if kind == _FORK and pid != parent:
                spaces[pid] = spaces[parent].copy(pid)
            elif kind == _FORK:
                self._threads[pid] += 1
            else:
                self._end(pid, tid, when)

    def _end(self, pid: int, tid: int, when: float) -> None:
        self._switch(pid, tid, when, _SWITCHED_OUT)
        if tid not in self._sampled:
            self.unsampled_seconds += min(self._clocks[tid].earlier, self._period)
        self._report_gap(tid, when)
        del self._clocks[tid]
        self._sampled.discard(tid)
        self._threads[pid] -= 1
        if self._threads[pid] < 0:
            del self._threads[pid]
            self._sink.spaces.pop(pid, None)


def _drain(ring: mmap.mmap) -> bytes:
    head, tail = struct.unpack_from("QQ", ring, _RING_POSITIONS)
    if head == tail:
        return b""
    start = mmap.PAGESIZE + tail % _RING_BYTES
    content = ring[start : start + head - tail]
    content += ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(content)]
    ctypes.c_uint64.from_buffer(ring, _RING_POSITIONS + 8).value = head
    return content


def _records(content: bytes) -> Iterator[tuple[float, int, int, bytes]]:
    """Each with its time, which except in a sample is its last field, its kind and its details."""
    at = 0
    while at < len(content):
        kind, details, size = _HEADER.unpack_from(content, at)
        time_at = at + (_SAMPLE_START.size if kind == _SAMPLE else size) - _TIME.size
        yield _TIME.unpack_from(content, time_at)[0] / 1e9, kind, details, content[at : at + size]
        at += size
