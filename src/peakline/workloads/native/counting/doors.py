"""The jumps that lead from a function into its copy. All its other bytes stay as they were.

Calls are still made from their old places. They push the return addresses that exceptions and
backtraces expect, so a stack never leads into a copy. Nothing here needs the tracer: a thread that
comes in by an unforeseen way runs the function's own code, uncounted, up to the next door.
"""

import struct
from collections.abc import Callable

from peakline.workloads.native.counting.listing import Listing, is_call
from peakline.workloads.native.counting.x86 import UncountableError

JUMP_BYTES, _HOP_BYTES = 5, 2


def put_jump(code: bytearray, offset: int, distance: int) -> None:
    """`distance` is from the jump's own first byte."""
    struct.pack_into("<Bi", code, offset, 0xE9, distance - JUMP_BYTES)


class Doors:
    """An entry with too little room for a jump gets a short hop to one in a hole nearby."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self.jumps: dict[int, int] = {}  # where each lies, and the entry that it serves
        self.running: set[int] = set()  # the function's addresses that still run
        self._dead: set[int] = set()  # bytes that no thread reaches once the doors are in
        todo = sorted(listing.certain_entries() | listing.possible_entries())
        self._find_padding(set(todo))
        seen = set(todo)
        while todo:
            cramped = [entry for entry in todo if not self._open(entry)]
            shut = [entry for entry in cramped if not self._hop(entry)]
            todo = sorted({after for entry in shut for after in self._pass_through(entry)} - seen)
            seen.update(todo)
        if not self.jumps:
            raise UncountableError("it is too short to hold a jump")
        self.running.update(*self.jumps.items())
        self.running.update(each.ip for each in listing.instructions if is_call(each))

    def code(self, address_of_copy: Callable[[int], int]) -> bytes:
        """The argument gives the copy of a block, in the file's own addresses."""
        code, start = bytearray(self._listing.code), self._listing.span.start
        for at, entry in self.jumps.items():
            put_jump(code, at - start, address_of_copy(entry) - at)
            if at != entry:
                struct.pack_into("<Bb", code, entry - start, 0xEB, at - entry - _HOP_BYTES)
        return bytes(code)

    def _room(self, block: int) -> range:
        """Its bytes, up to any call."""
        last = self._listing.instructions[self._listing.blocks[block][-1]]
        return range(block, last.ip if is_call(last) else last.next_ip)

    def _find_padding(self, entries: set[int]) -> None:
        listing = self._listing
        reached = entries | {
            after for block in listing.blocks for after in listing.successors(block)
        }
        for block in listing.blocks.keys() - reached:
            if listing.is_padding(block):
                self._dead.update(self._room(block))

    def _open(self, entry: int) -> bool:
        room = self._room(entry)
        if not self._dead.issuperset(range(room.stop, entry + JUMP_BYTES)):
            return False
        self._dead.update(room)
        self._place(entry, entry)
        return True

    def _hop(self, entry: int) -> bool:
        if len(self._room(entry)) >= _HOP_BYTES:
            for at in range(entry + _HOP_BYTES - 128, entry + _HOP_BYTES + 128):
                if at in self._dead and self._dead.issuperset(range(at, at + JUMP_BYTES)):
                    self._place(at, entry)
                    return True
        return False

    def _place(self, at: int, entry: int) -> None:
        self.jumps[at] = entry
        self._dead.difference_update(range(at, at + JUMP_BYTES))

    def _pass_through(self, entry: int) -> list[int]:
        """The block stays as it is, so those that follow it need doors."""
        listing = self._listing
        own = [listing.instructions[row] for row in listing.blocks[entry]]
        if own[-1].is_jmp_near_indirect and listing.jumps_indirectly:
            raise UncountableError("it has no room for a jump before its switch")
        self.running.update(each.ip for each in own)
        return listing.successors(entry)
