"""From slices and counts to the figures that `run` prints, on invented ones."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from iced_x86 import Decoder, Instruction

from peakline.workloads.native.binaries import Span
from peakline.workloads.native.caches.bursts import Bursts
from peakline.workloads.native.caches.probes import LineTraffic
from peakline.workloads.native.counting.counters import Meaning, Mode
from peakline.workloads.native.counting.estimate import Estimate, estimate
from peakline.workloads.native.counting.ledger import Ledger, Slice
from peakline.workloads.native.counting.pacing import _Runs
from peakline.workloads.native.counting.registers import NAMES, Move, speeds_of
from peakline.workloads.native.counting.work import Work
from peakline.workloads.native.functions import Function
from peakline.workloads.native.loops.finding import Loop, nest
from peakline.workloads.native.parts import Part, counts_of

FUNCTION = Function("solve")
LOOP = Loop(FUNCTION, 0x20, Loop(FUNCTION, 0))
PACE, RATE = (LOOP.parent, 0x10), 4e9


def add_slice(ledger, mode, work, seconds, loop=LOOP, new=None):
    new = new or Slice(mode, frozenset([FUNCTION] * (mode is Mode.PACED)))
    for each in (new, ledger):
        each.seconds[loop, mode] += seconds
        each.work[loop, mode] += work * (mode is not Mode.PACED)
    ledger.slices.append(new)
    return new


def ledger_of(slowdown, by_registers):
    """A loop that runs RATE instructions a second by itself, for one second."""
    ledger, left = Ledger(), RATE
    speeds = {Mode.COUNTED: RATE / slowdown, Mode.PACED: RATE, Mode.MODELLED: RATE / 20}
    while left > 0:
        for mode, speed in speeds.items():
            work = min(left, 0.01 * speed)
            left, new = left - work, add_slice(ledger, mode, work, work / speed)
            if by_registers and mode is not Mode.MODELLED:
                new.speeds[LOOP] = np.array([speed / 8] + [np.nan] * (len(NAMES) - 1))
            new.ticks = {} if by_registers else {PACE: round(work / 1000)}
    return ledger


@given(st.floats(0.8, 4), st.booleans())
def test_work_and_time_are_those_of_the_programs_own_code(slowdown, by_registers):
    found = estimate(ledger_of(slowdown, by_registers), {LOOP: {PACE}})[LOOP]
    assert (found.work, found.seconds) == pytest.approx((RATE, 1), rel=0.001)
    assert found.own_time
    assert found.counted < 0.6 * RATE


def test_a_pace_that_does_not_follow_the_work_is_not_believed():
    ledger = ledger_of(2, by_registers=False)
    for row, each in enumerate(ledger.slices):
        each.ticks = {PACE: 100_000 * (row == 4) + 1}
    assert not estimate(ledger, {LOOP: {PACE}})[LOOP].own_time


def test_the_cost_of_a_pace_is_told_from_that_of_the_copy():
    """Each of 4e8 turns takes 2.5 ns by itself, 0.4 ns more for a counter and 0.6 for a tick."""
    ledger, block = Ledger(), [Instruction()] * 2
    for mode, counters, turns in ((Mode.COUNTED, 5, 1e6), (Mode.PACED, 1, 3e6)):
        for _ in range(counters):
            ledger.counters.add(Meaning(LOOP, block, mode))
        ledger.counts = np.append(ledger.counts, [int(100 * turns)] * counters)
    for _ in range(100):
        add_slice(ledger, Mode.COUNTED, 1e7, 1e6 * 4.5e-9).ticks = {PACE: 1e6}
        add_slice(ledger, Mode.PACED, 3e7, 3e6 * 3.1e-9).ticks = {PACE: 3e6}
    assert estimate(ledger, {LOOP: {PACE}})[LOOP].seconds == pytest.approx(1)


def test_the_copys_work_takes_the_rate_of_its_own_time():
    """The loop does half of its work, mostly in the copy, at half the rate."""
    ledger = Ledger()
    for rate, copied in ((RATE / 2, 3e7), (RATE, 1e7)):
        for _ in range(100):
            add_slice(ledger, Mode.COUNTED, copied, 2 * copied / rate).ticks = {PACE: copied}
            own = 4e7 - copied
            add_slice(ledger, Mode.PACED, own, own / rate).ticks = {PACE: own}
    assert estimate(ledger, {LOOP: {PACE}})[LOOP].seconds == pytest.approx(3, rel=0.04)


def test_each_of_two_paces_gives_the_work_of_its_own_slices():
    ledger, later = Ledger(), (LOOP.parent, 0x18)
    for pace, work_for_a_tick, rate in ((PACE, 100, RATE), (later, 7, RATE / 2)):
        for mode in [Mode.COUNTED, Mode.PACED] * 50:
            add_slice(ledger, mode, 2e7, 2e7 / rate).ticks = {pace: 2e7 / work_for_a_tick}
    assert estimate(ledger, {LOOP: {PACE, later}})[LOOP].work == pytest.approx(RATE)


def test_two_paces_together_follow_calls_of_two_sizes():
    ledger, small_calls, rng, total = Ledger(), (LOOP.parent, 0x18), np.random.default_rng(3), 0
    for mode in [Mode.COUNTED, Mode.PACED] * 20:
        large, small = rng.integers(10_000, size=2)
        total += (work := 3000 * large + 1000 * small)
        add_slice(ledger, mode, work, work / RATE).ticks = {PACE: large + small, small_calls: small}
    found = estimate(ledger, {LOOP: {PACE}, LOOP.parent: {small_calls}})
    assert found[LOOP].work == pytest.approx(total)


def test_a_loop_gets_no_work_from_the_ticks_of_the_phase_before_it():
    """One slice sees both phases, and in it the first one's pace fits the second loop too."""
    ledger, second, its_pace = Ledger(), Loop(FUNCTION, 0x40, LOOP.parent), (LOOP.parent, 0x38)
    for mode in [Mode.COUNTED, Mode.PACED] * 20:
        add_slice(ledger, mode, 4e7, 0.01).ticks = {PACE: 4e4}
    add_slice(ledger, Mode.COUNTED, 4e7, 0.01, second).ticks = {PACE: 4e4}
    for mode in [Mode.PACED, Mode.COUNTED] * 20:
        add_slice(ledger, mode, 4e7, 0.01, second).ticks = {its_pace: 4e4}
    found = estimate(ledger, {LOOP: {PACE}, second: {its_pace}})
    assert found[second].work == pytest.approx(41 * 4e7)


def test_a_register_is_timed_over_the_loops_that_share_its_samples():
    """The outer loop gets a tenth of the copy's samples, and about a third of the original's."""
    ledger, inner, rng = Ledger(), Loop(FUNCTION, 0x30, LOOP), np.random.default_rng(2)
    for mode, outer_share in [(Mode.COUNTED, 0.1), (Mode.PACED, 0.3)] * 50:
        outer = 0.01 * outer_share * rng.uniform(0.5, 1.5)
        add_slice(ledger, mode, 0, outer)
        new = add_slice(ledger, mode, 4e7, 0.01 - outer, inner, ledger.slices.pop())
        new.speeds[inner] = np.array([1e9] + [np.nan] * (len(NAMES) - 1))
    assert estimate(ledger, {})[inner].work == pytest.approx(RATE)


def test_a_register_that_was_steady_is_followed_while_the_hosts_speed_swings():
    values = np.zeros((41, len(NAMES)), "i8")
    values[1:, 3] = np.cumsum([-30_000, -60_000] * 20)
    moves = [Move(a.tobytes(), b.tobytes(), 0.0005) for a, b in pairwise(values)]
    assert speeds_of(moves) is None
    known = speeds_of(moves[1::2])
    assert speeds_of(moves, known)[3] == pytest.approx(-45_000 / 0.0005)


def test_a_loop_that_calls_only_another_function_gives_no_pace():
    ledger = Ledger()
    own, other, *callers = (
        Loop(Function("", spans=(Span(at, at + 9),)), at) for at in (0, 16, 32, 48)
    )
    for loop, code in zip(
        (own, other, *callers), ("90", "90", "e8dbffffff", "e8dbffffff"), strict=True
    ):
        block = [*Decoder(64, bytes.fromhex(code), ip=loop.header)]  # each calls 32 bytes back
        ledger.counters.add(Meaning(loop, block, Mode.COUNTED))
    runs = _Runs(ledger, Slice(counts=np.full(4, 1000)))
    assert runs.around(own) == {(own, 0), (callers[0], 32)}


def test_a_registers_speed_leaves_out_the_restarts_of_its_loop():
    rng = np.random.default_rng(1)
    values = rng.integers(1 << 60, size=(41, len(NAMES)))
    values[:, 3] = np.arange(41) * 64_000 % 900_000
    moves = [Move(a.tobytes(), b.tobytes(), 0.0005) for a, b in pairwise(values)]
    speeds = speeds_of(moves)
    assert speeds[3] == pytest.approx(64_000 / 0.0005)
    assert np.isnan(np.delete(speeds, 3)).all()


@pytest.mark.parametrize(("fills", "believed"), [(0, 2), (20 << 20, 1)])
def test_hits_on_what_an_earlier_burst_left_are_believed_only_of_a_loop_that_fits(fills, believed):
    ledger = Ledger()
    bursts = Bursts(ledger, thorough=False)
    first = [(Mode.MODELLED, 20 << 20)] * 2 + [(Mode.MODELLED, fills)]
    for mode, filled in (*first, (Mode.COUNTED, 0), (Mode.MODELLED, 0)):
        probes = SimpleNamespace(
            levels=[SimpleNamespace(size=32 << 20)],
            read=lambda _, filled=filled: {LOOP: [LineTraffic(filled, 0, 0)]},
        )
        bursts.wanted(add_slice(ledger, mode, 1, 0.01), 0.01, 1, probes)
    assert ledger.modelled[LOOP] == believed


def test_the_bytes_of_a_row():
    work = Work({("fp64", "256"): 10, "loaded": 700, "stored": 300, "streamed": 200})
    misses = {"l2": LineTraffic(640, 64, 128), "dram": LineTraffic(320, 0, 64)}
    part = Part(LOOP, Estimate(1, 1, 1, True, 1), work, misses)
    kernel = counts_of("row", [part, part])
    assert (kernel.flops, kernel.loaded_bytes, kernel.stored_bytes) == (20, 1400, 600)
    assert kernel.traffic == {"l1": 2000, "l2": 1536, "dram": 768 + 400}
    assert kernel.write_allocate == {"l2": 128, "dram": 0}


def test_a_function_that_the_model_saw_too_little_of_gets_no_level():
    seen, unseen = (Estimate(1, 1, seconds, True, 1) for seconds in (3, 1))
    misses = {"dram": LineTraffic(64, 0, 0)}
    parts = [Part(LOOP, seen, Work(), misses), Part(LOOP, unseen, Work(), None)]
    assert list(counts_of("row", parts).traffic) == ["l1"]


def test_loops_within_loops_and_one_that_is_entered_in_its_middle():
    flow = {0: [1], 1: [2], 2: [2, 3], 3: [1, 4], 4: [6], 5: [6], 6: [5, 7], 7: []}
    headers, owners = nest(flow, [0])
    assert (sorted(headers), owners) == ([1, 2, 6], {2: 1, 3: 1, 5: 6})
