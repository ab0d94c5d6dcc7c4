"""Changes which version of its functions one process runs, while its threads are held."""

import mmap
import struct
from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from peakline.workloads.native.binaries import Binary
from peakline.workloads.native.counting.arena import MMAP, MUNMAP, Arena, Syscall
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.versions import Batch, Version
from peakline.workloads.native.counting.x86 import UncountableError
from peakline.workloads.native.functions import Function
from peakline.workloads.native.process.memory import Memory, Region, regions_of, syscall_filters
from peakline.workloads.native.process.ptrace import Thread, caller_among
from peakline.workloads.native.process.untraceable import find_syscall_instruction

_LOWEST_ADDRESS = 1 << 16
_REACH = 1 << 30  # half of what a jump spans: the rest is for the file's own size
_ANONYMOUS_AT_FREE_ADDRESS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x100000
_MOST_STEPS = 600  # out of a copy. A thread that needs more stays, and leaves when it returns
# A signal's frame has the user's code and stack segments two words after the address to go on at.
_SEGMENTS, _SEGMENTS_AFTER_ADDRESS, _SEGMENTS_AFTER_LINK = 0x002B_0000_0000_0033, 2, 22
_HANDLERS_STACK, _FRAME_BYTES, _MOST_STACKS = 256 << 10, 16 << 10, 64


class Mapped(NamedTuple):
    base: int
    end: int
    bias: int  # what the loader added to the addresses of its file
    batch: Batch


class Installed(NamedTuple):
    version: Version
    mapped: Mapped
    code: list[bytes]  # in place of each of its listings


class Swapper:
    """`biases` has the files whose place in the process is known."""

    def __init__(self, pid: int, filters: int) -> None:
        """So many filters of system calls are known to allow what a loader does."""
        self.pid, self._filters = pid, filters
        self.biases: dict[Binary, int] = {}
        self.installed: dict[Function, Installed] = {}
        self.refused: dict[Function, str] = {}
        self.doubted: set[Function] = set()  # their doors may be gone, as after dlclose and dlopen
        self.in_use = False  # a thread may yet return into added code, so that must stay mapped
        self._mapped: list[Mapped] = []  # by address
        self._codes: dict[tuple[Version, Mapped], list[bytes]] = {}
        self._signalled_at: dict[int, None] | None = None  # stack pointers, once there is a signal

    def fork(self, pid: int) -> "Swapper":
        child = Swapper(pid, self._filters)
        vars(child).update({key: copy(getattr(self, key)) for key in vars(child) if key != "pid"})
        return child

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.pid)

    @cached_property
    def _syscall_instruction(self) -> int:
        return find_syscall_instruction(self.memory, regions_of(self.pid))

    def syscall(self, thread: Thread) -> Syscall:
        if syscall_filters(thread.tid) > self._filters:  # a call of ours could kill it
            raise UncountableError("the program restricts its own system calls")
        return partial(thread.syscall, self._syscall_instruction)

    def mapped_at(self, address: int) -> Mapped | None:
        row = bisect_right(self._mapped, address, key=lambda each: each.base)
        return self._mapped[row - 1] if row and address < self._mapped[row - 1].end else None

    def note_signal(self, address: int = 0, stack: int = 0) -> None:
        """A handler is about to run, which will return to `address`."""
        self.in_use |= self.mapped_at(address) is not None
        stacks = self._signalled_at = self._signalled_at or {}
        stacks[stack & -mmap.PAGESIZE] = None
        if len(stacks) > _MOST_STACKS:
            del stacks[next(iter(stacks))]

    def switch(
        self, wanted: Mapping[Function, Version], threads: Sequence[Thread], sleeping: Iterable[int]
    ) -> None:
        """`sleeping` are the stack pointers of the threads that sleep, and so need not be held."""
        old = dict(self.installed)
        new = dict(self._prepare(wanted, threads))
        places = {thread: self._way_out(thread, new) for thread in threads}
        frames = list(self._signal_frames(threads, sleeping))
        changed = [f for f in old.keys() | new.keys() if old.get(f) is not new.get(f)]
        for function in changed:
            self._rewrite(function, old.get(function), new.get(function))
        self.doubted.clear()
        moves = _Moves([(old.get(f), self.installed.get(f)) for f in changed], self.installed)
        for thread, (address, left) in places.items():
            if left or moves.destination(address) != address:
                with suppress(ProcessLookupError):
                    thread.set_registers(rip=moves.destination(address, left))
        for frame in frames:
            if (to := moves.destination(address := self.memory.word(frame))) != address:
                self.memory.write(frame, struct.pack("q", to))
                self.in_use = True

    def unmap(self, thread: Thread, arena: Arena) -> None:
        self.syscall(thread)(MUNMAP, arena.address, arena.size)
        while self._mapped:
            base, end, _, _ = self._mapped.pop()
            self.syscall(thread)(MUNMAP, base, end - base)

    def _prepare(
        self, wanted: Mapping[Function, Version], threads: Sequence[Thread]
    ) -> Iterator[tuple[Function, Installed]]:
        """Maps what is missing, which the program does not yet notice."""
        places = {(each.batch, each.bias): each for each in self._mapped}
        caller = caller_among(threads)
        for function, version in wanted.items():
            now, bias = self.installed.get(function), self.biases.get(version.batch.binary)
            if bias is None or function in self.refused:
                continue
            if now and now.mapped.bias != bias:  # the old place is restored first
                continue
            if now and now.version is version and function not in self.doubted:
                yield function, now
                continue
            try:
                if (version.batch, bias) not in places and caller:
                    places[version.batch, bias] = self._map(version.batch, bias, caller)
                if mapped := places.get((version.batch, bias)):
                    if (version, mapped) not in self._codes:
                        self._codes[version, mapped] = version.code(mapped.base - bias)
                    yield function, Installed(version, mapped, self._codes[version, mapped])
            except struct.error:
                self.refused[function] = "its data lies too far from any room for a copy"
            except UncountableError as reason:
                self.refused[function] = str(reason)

    def _map(self, batch: Batch, bias: int, thread: Thread) -> Mapped:
        near, rights = bias + batch.binary.segments[0].start, mmap.PROT_READ | mmap.PROT_EXEC
        places = _free_places(regions_of(thread.tid), batch.size, near)
        if (place := min(places, key=lambda place: abs(place - near), default=None)) is None:
            raise UncountableError("there is no room near it for a copy")
        code = batch.out.placed(place - bias)
        base = self.syscall(thread)(
            MMAP, place, batch.size, rights, _ANONYMOUS_AT_FREE_ADDRESS, -1, 0
        )
        mapped = Mapped(base, base + batch.size, bias, batch)
        self.memory.write(base, code if base == place else batch.out.placed(base - bias))
        insort(self._mapped, mapped, key=lambda each: each.base)
        return mapped

    def _way_out(
        self, thread: Thread, new: Mapping[Function, Installed]
    ) -> tuple[int, Function | None]:
        """Where the thread goes on, in the original's addresses if it leaves a function's copy."""
        address: int = thread.registers().rip
        if (mapped := self.mapped_at(address)) is None:
            return address, None
        if version := mapped.batch.version_at(address - mapped.base):
            staying = new.get(version.body.function)
            if staying and staying.version is version and staying.mapped is mapped:
                return address, None
        if address - mapped.base not in mapped.batch.out.before and thread.is_free:
            with thread.stepping():
                for _ in range(_MOST_STEPS):
                    stepped, address = thread.step(), thread.registers().rip
                    mapped = self.mapped_at(address)
                    if not (stepped and mapped) or address - mapped.base in mapped.batch.out.before:
                        break
        if not mapped:
            return address, None
        out, offset = mapped.batch.out, address - mapped.base
        version, own = mapped.batch.version_at(offset), out.before.get(offset, out.at.get(offset))
        if version is None or own is None:
            self.in_use = True
            return address, None
        return mapped.bias + own, version.body.function

    def _rewrite(self, function: Function, old: Installed | None, new: Installed | None) -> None:
        """Only over the bytes that are expected, as a library may have been unloaded."""
        known = old or new
        assert known
        bias, listings = known.mapped.bias, known.version.body.listings
        own = [listing.code for listing in listings]
        found = [self.memory.read(bias + each.span.start, len(each.code)) for each in listings]
        self.installed.pop(function, None)
        if found != own and not (old and found == old.code):
            self.in_use |= old is not None
            if not function.binary or self.biases.get(function.binary) == bias:
                self._note_change(function, found)
            return
        for listing, before, after in zip(listings, found, new.code if new else own, strict=True):
            if before != after:
                self.memory.write(bias + listing.span.start, after)
        if new:
            self.installed[function] = new

    def _note_change(self, function: Function, found: list[bytes]) -> None:
        if all(found):
            self.refused[function] = "the program changes this code"
        elif function.binary:
            del self.biases[function.binary]

    def _signal_frames(self, threads: Sequence[Thread], sleeping: Iterable[int]) -> Iterator[int]:
        """Where running handlers keep the address of the instruction that they interrupted."""
        if self._signalled_at is None:
            return
        tops = [*(thread.registers().rsp for thread in threads), *sleeping]
        areas = [(top & -8, _HANDLERS_STACK) for top in tops]
        for page in self._signalled_at:  # a handler may have switched to another stack
            pages = range(page - _FRAME_BYTES, page + 1, mmap.PAGESIZE)
            first = next((each for each in pages if self.memory.read(each, 1)), page)
            areas.append((first, page + mmap.PAGESIZE - first))
        found = set()
        for start, size in areas:
            stack = self.memory.read(start, size)
            words = np.frombuffer(stack, "i8", len(stack) // 8)
            for row in np.flatnonzero(words == _SEGMENTS).tolist():
                if row >= _SEGMENTS_AFTER_LINK and not words[row - _SEGMENTS_AFTER_LINK]:
                    found.add(start + 8 * (row - _SEGMENTS_AFTER_ADDRESS))
        yield from found


class _Moves:
    """Where a thread must go on, now that these functions have changed from and to a version."""

    def __init__(
        self,
        changes: list[tuple[Installed | None, Installed | None]],
        installed: Mapping[Function, Installed],
    ) -> None:
        self._changes, self._installed = changes, installed

    def destination(self, address: int, left: Function | None = None) -> int:
        """`left` is the function whose added code the thread has just left."""
        if left:
            return _way_in(address, self._installed.get(left))
        for old, new in self._changes:
            if (known := old or new) is None:
                continue
            own = address - known.mapped.bias
            if any(listing.holds(own) for listing in known.version.body.listings):
                if not (old and old.version.mode is not Mode.PACED):
                    return _way_in(address, new)
                if not (new and new.version.mode is not Mode.PACED):  # else the doors are the same
                    return _way_in(address - own + old.version.body.entries.get(own, own), new)
        return address


def _way_in(address: int, installed: Installed | None) -> int:
    """A paced function has added code for only a few instructions."""
    if installed is None:
        return address
    base, _, bias, batch = installed.mapped
    offset = batch.out.labels.get(("body", address - bias))
    return address if offset is None else base + offset


def _free_places(regions: list[Region], size: int, near: int) -> Iterator[int]:
    """The top of each gap, as a heap grows from the bottom of one. The stack's gap is its own."""
    bottom = _LOWEST_ADDRESS
    for region in regions:
        place = min(region.start, near + _REACH & -mmap.PAGESIZE) - size
        if place >= max(bottom, near - _REACH) and region.path != "[stack]":
            yield place
        bottom = region.end
