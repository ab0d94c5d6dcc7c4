"""How fast a loop's counters and pointers move, from the registers of consecutive samples.

That shows the progress of a long loop without changing a byte of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NAMES = ("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{n}" for n in range(8, 16)))
_FEWEST, _STEADY, _MOST_ARE = 8, 0.3, 0.6
_ONWARDS, _FASTER = 0.55, 3  # so many of the moves go the usual way, and at most so much faster
_SLOWEST, _FASTEST = 1e5, 1e14  # in a second

Speeds = NDArray[np.float64]  # for each register, and NaN for one that does not move steadily


class Move(NamedTuple):
    before: bytes
    after: bytes
    seconds: float


def speeds_of(moves: Sequence[Move], known: Speeds | None = None) -> Speeds | None:
    """Moves in which a register was set anew, as when its loop began again, are left out.

    A register that is `known` to have been steady need not be so now: a busy host makes none so.
    """
    if len(moves) < (_FEWEST if known is None else 1):
        return None
    before, after, seconds = zip(*moves, strict=True)
    first, second = (np.frombuffer(b"".join(each), "i8") for each in (before, after))
    spans = np.array(seconds)[:, None]
    speeds = (second - first).reshape(len(moves), -1) / spans
    usual = np.sort(speeds, axis=0)[len(moves) // 2]
    near = abs(speeds - usual) < _STEADY * abs(usual)
    steady = (near.mean(0) >= _MOST_ARE) & (abs(usual) > _SLOWEST) & (abs(usual) < _FASTEST)
    usual = np.where(steady & (len(moves) >= _FEWEST), usual, np.nan if known is None else known)
    onwards = (speeds * usual > 0) & (abs(speeds) < _FASTER * abs(usual))
    if not (moving := onwards.mean(0) >= _ONWARDS).any():
        return None
    with np.errstate(all="ignore"):
        mean = (speeds * spans * onwards).sum(0) / (spans * onwards).sum(0)
    return np.where(moving, mean, np.nan)
