"""The counters in each thread's slot, and the work that one count of each stands for."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from iced_x86 import Instruction
from numpy.typing import NDArray

from peakline.workloads.native.counting.arena import COUNTER_BYTES, COUNTERS
from peakline.workloads.native.counting.work import Work, cost_of, fold_word_products
from peakline.workloads.native.counting.x86 import SLOT
from peakline.workloads.native.loops.finding import Loop

Counts = NDArray[np.int64]  # one for each counter


class Mode(Enum):
    """How a function runs."""

    PLAIN = auto()  # its own code
    PACED = auto()  # its own code, with a few pace counters
    COUNTED = auto()  # a copy that counts
    MODELLED = auto()  # a copy that counts, and feeds the model of the caches


class Meaning(NamedTuple):
    loop: Loop
    instructions: Sequence[Instruction]
    mode: Mode
    sign: int = 1
    by_lane: bool = False  # it counts an instruction's active lanes, or its repetitions

    @property
    def is_block(self) -> bool:
        """Whether it counts the runs of a block."""
        return self.sign > 0 and not self.by_lane


class Counters:
    def __init__(self) -> None:
        self.meanings: list[Meaning] = []
        self.by_block: dict[tuple[Loop, int], list[int]] = defaultdict(list)  # by its address
        self._groups: dict[tuple[Loop, Mode], int] = {}
        self._group_of, self._instructions, self._is_block = (array("q") for _ in range(3))

    @property
    def have_room(self) -> bool:
        """For the copy of any function that is not huge."""
        return 8 * len(self.meanings) < 0.75 * COUNTER_BYTES

    def add(self, meaning: Meaning) -> int:
        """Its offset from the thread's gs base."""
        number = len(self.meanings)
        assert 8 * number < COUNTER_BYTES
        self.meanings.append(meaning)
        group = self._groups.setdefault((meaning.loop, meaning.mode), len(self._groups))
        self._group_of.append(group)
        counts_work = not meaning.by_lane and meaning.mode is not Mode.PACED
        self._instructions.append(meaning.sign * len(meaning.instructions) * counts_work)
        self._is_block.append(meaning.is_block)
        if meaning.is_block:
            self.by_block[meaning.loop, meaning.instructions[0].ip].append(number)
        return SLOT + COUNTERS + 8 * number

    def instructions(self, counts: Counts) -> dict[tuple[Loop, Mode], float]:
        """How many of the program's own each loop has run."""
        return self._by_group(counts * np.array(self._instructions[: len(counts)]))

    def increments(self, counts: Counts) -> dict[tuple[Loop, Mode], float]:
        return self._by_group(counts * np.array(self._is_block[: len(counts)]))

    def runs(self, counts: Counts, block: tuple[Loop, int]) -> int:
        return sum(int(counts[each]) for each in self.by_block[block] if each < len(counts))

    def work(self, counts: Counts) -> dict[Loop, Work]:
        """Of each loop that ran."""
        totals: dict[Loop, Work] = defaultdict(Work)
        for number in np.flatnonzero(counts).tolist():
            meaning = self.meanings[number]
            total, count = totals[meaning.loop], meaning.sign * int(counts[number])
            for instruction in meaning.instructions if meaning.mode is not Mode.PACED else ():
                cost = cost_of(instruction)
                for key, amount in (cost.each if meaning.by_lane else cost.always).items():
                    total[key] += count * amount
        return {loop: fold_word_products(+work) for loop, work in totals.items()}

    def _by_group(self, amounts: Counts) -> dict[tuple[Loop, Mode], float]:
        sums = np.bincount(np.array(self._group_of[: len(amounts)], "i8"), amounts)
        groups = list(self._groups)
        return {groups[row]: float(sums[row]) for row in np.flatnonzero(sums).tolist()}


def added(total: Counts, more: Counts) -> Counts:
    """Counters are added as the program runs, so the two may differ in length."""
    longer, shorter = (total, more) if len(total) >= len(more) else (more, total)
    result = longer.copy()
    result[: len(shorter)] += shorter
    return result
