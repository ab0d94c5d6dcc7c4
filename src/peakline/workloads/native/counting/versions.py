"""The versions of a function that can stand in for it, built once for all processes."""

import mmap
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from iced_x86 import Instruction

from peakline.workloads.native.binaries import Binary
from peakline.workloads.native.caches.probes import Probes
from peakline.workloads.native.counting.copying import INCREMENT, Copier, count_keeping_flags
from peakline.workloads.native.counting.counters import Counters, Meaning, Mode
from peakline.workloads.native.counting.doors import JUMP_BYTES, Doors, put_jump
from peakline.workloads.native.counting.listing import Listing, branches_into, with_padding
from peakline.workloads.native.counting.x86 import JUMP, Assembler, UncountableError, iced
from peakline.workloads.native.functions import Function
from peakline.workloads.native.loops.finding import Loop, find_loops

_LARGEST_BYTES = 512 << 10


class Body:
    """A function's instructions, doors and loops. Raises UncountableError if it has no copy."""

    def __init__(self, function: Function) -> None:
        assert function.binary
        self.function, self.binary = function, function.binary
        if sum(span.end - span.start for span in function.spans) > _LARGEST_BYTES:
            raise UncountableError("it is too large to copy")
        self.listings = [
            Listing(with_padding(self.binary, span), span.start, branches_into(self.binary, span))
            for span in function.spans
        ]
        self.doors = [Doors(listing) for listing in self.listings]
        self.outside = Loop(function, function.spans[0].start)
        self.loops: dict[int, Loop] = {}  # by the address of each instruction
        for listing in self.listings:
            self.loops |= find_loops(listing, self.outside)

    @cached_property
    def running(self) -> set[int]:
        """Its addresses that still run while it has doors."""
        return set().union(*(doors.running for doors in self.doors))

    @cached_property
    def entries(self) -> dict[int, int]:
        """For the address of each door's jump, the instruction that it stands for."""
        return {at: entry for doors in self.doors for at, entry in doors.jumps.items()}

    def listing_at(self, address: int) -> Listing:
        return next(each for each in self.listings if each.holds(address))

    def room_for_pace(self, block: int) -> Sequence[Instruction]:
        """Instructions of the block that can make way for a jump, if there are any."""
        listing = self.listing_at(block)
        rows = listing.blocks.get(block, range(0))
        own = listing.instructions[rows.start : rows.stop]
        movable = [each for each in own if each.flow_control == iced.FlowControl.NEXT]
        if long := next((each for each in movable if each.len >= JUMP_BYTES), None):
            return [long]
        if not listing.jumps_indirectly and not any(each.is_string_instruction for each in own):
            for row, each in enumerate(movable):
                if each.next_ip - block >= JUMP_BYTES:
                    return movable[: row + 1]
        return []


class Batch:
    """Added code for some functions of one file. A process gets it as one mapping."""

    def __init__(self, binary: Binary, mode: Mode) -> None:
        self.binary, self.mode, self.out = binary, mode, Assembler()
        self._starts: list[int] = []
        self._versions: list[Version] = []

    @property
    def size(self) -> int:
        return (len(self.out.code) // mmap.PAGESIZE + 1) * mmap.PAGESIZE

    def add(self, version: "Version", start: int) -> None:
        self._starts.append(start)
        self._versions.append(version)

    def version_at(self, offset: int) -> "Version | None":
        """None within the model of the caches, which comes first."""
        row = bisect_right(self._starts, offset)
        return self._versions[row - 1] if row else None

    def original_near(self, offset: int) -> int:
        """The address of the instruction that the code there belongs to."""
        offsets, addresses = self._places
        return addresses[max(bisect_right(offsets, offset) - 1, 0)]

    @cached_property
    def _places(self) -> tuple[list[int], list[int]]:
        blocks = {at: name for name, at in self.out.labels.items() if isinstance(name, int)}
        places = blocks | self.out.before
        return sorted(places), [places[offset] for offset in sorted(places)]


@dataclass(eq=False)
class Version:
    body: Body
    batch: Batch
    paces: dict[int, Sequence[Instruction]] = field(default_factory=dict)  # by their blocks

    @property
    def mode(self) -> Mode:
        return self.batch.mode

    @cached_property
    def jumps(self) -> set[int]:
        """The addresses in the function at which a jump has taken an instruction's place."""
        if self.mode is Mode.PACED:
            return {moved[0].ip for moved in self.paces.values()}
        return {*self.body.entries, *self.body.entries.values()}

    def code(self, distance: int) -> list[bytes]:
        """Each listing's bytes, once the batch lies at `distance` in the file's own addresses."""
        labels, body = self.batch.out.labels, self.body
        if self.mode is not Mode.PACED:
            return [doors.code(lambda block: distance + labels[block]) for doors in body.doors]
        return [self._paced(listing, lambda at: distance + labels[at]) for listing in body.listings]

    def _paced(self, listing: Listing, address_of_stub: Callable[[int], int]) -> bytes:
        code = bytearray(listing.code)
        for at in (moved[0].ip for moved in self.paces.values() if listing.holds(moved[0].ip)):
            put_jump(code, at - listing.span.start, address_of_stub(at) - at)
        return bytes(code)


class Builder:
    """Versions go into one batch for each file and mode, until `finish`."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._open: dict[tuple[Binary, Mode], Batch] = {}

    def copy(self, body: Body, probes: Probes | None = None) -> Version:
        batch = self._batch(body.binary, Mode.MODELLED if probes else Mode.COUNTED)
        if probes and not batch.out.code:
            probes.add_simulator(batch.out)
        version = Version(body, batch)
        batch.add(version, len(batch.out.code))
        for listing in body.listings:
            Copier(
                batch.out, self._counters, listing, body.loops, probes.add if probes else None
            ).copy()
        return version

    def pace(self, body: Body, blocks: Iterable[int]) -> Version:
        """The function's own code, but for a detour by a counter in each of these blocks."""
        batch = self._batch(body.binary, Mode.PACED)
        version = Version(body, batch, {at: body.room_for_pace(at) for at in blocks})
        out = batch.out
        batch.add(version, len(out.code))
        for block, moved in version.paces.items():
            listing = body.listing_at(block)
            rows = listing.blocks[block]
            out.align(16)
            out.label(moved[0].ip)
            meaning = Meaning(body.loops[block], [listing.instructions[rows.start]], Mode.PACED)
            counter = self._counters.add(meaning)
            first = next(row for row in rows if listing.instructions[row] is moved[0])
            if listing.flags_free_before(range(first, rows.stop)):
                out.emit(INCREMENT, counter)
            else:
                count_keeping_flags(out, counter)
            for instruction in moved:
                out.begin(instruction)
                out.keep(instruction, listing.bytes_of(instruction))
            out.to_original(JUMP, moved[-1].next_ip)
        return version

    def finish(self) -> None:
        while self._open:
            self._open.popitem()[1].out.finish()

    def _batch(self, binary: Binary, mode: Mode) -> Batch:
        return self._open.setdefault((binary, mode), Batch(binary, mode))
