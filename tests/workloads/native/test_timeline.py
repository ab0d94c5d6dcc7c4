"""Wall time and threads, from invented samples."""

import random
from collections import defaultdict
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peakline.workloads.native.functions import Function, readable
from peakline.workloads.native.timing import perf
from peakline.workloads.native.timing.profile import hot_functions
from peakline.workloads.native.timing.timeline import Time, Timeline

PERIOD = 0.0005
SERIAL, PARALLEL, WAIT = Function("serial"), Function("parallel"), Function("wait", waiting=True)


def timed(threads, seconds, where):
    """`where` gives a thread's function at a time, or None while it sleeps."""
    timeline, jitter = Timeline(), random.Random(1)
    for tick in range(round(seconds / PERIOD)):
        for thread in range(threads):
            now = (tick + thread / threads + 0.05 * jitter.random()) * PERIOD
            if function := where(thread, now):
                timeline.add(function, thread, now, PERIOD)
    hot = hot_functions(timeline.times(), cpus=threads)
    return {each.function.name: (pytest.approx(each.seconds, 0.04), each.threads) for each in hot}


@pytest.mark.parametrize("idle", [WAIT, None], ids=["spinning", "sleeping"])
@pytest.mark.parametrize("cycle", [0.5, 0.0000731], ids=["long phases", "short phases"])
def test_serial_and_parallel_phases_in_turn(idle, cycle):
    def where(thread, now):
        return PARALLEL if now % cycle < 0.6 * cycle else idle if thread else SERIAL

    assert timed(8, 2, where) == {"parallel": (1.2, 8), "serial": (0.8, 1)}


def test_waiting_for_the_slowest_thread_is_the_functions_time():
    def where(thread, now):
        return WAIT if thread and now > 0.4 else PARALLEL

    assert timed(2, 1, where) == {"parallel": (1, 2)}


@pytest.mark.parametrize(("delay", "seconds"), [(0, 1), (0.15, 0.95), (0.5, 0.9)])
def test_a_team_is_not_charged_for_a_thread_that_lost_its_cpu(delay, seconds):
    """Each thread works 0.9 s of the one."""
    timeline, row = Timeline(), Time()
    for thread, end in enumerate((0.9, 1)):
        timeline.add(PARALLEL, thread, end, 0.9)
    timeline.add_delay(1, delay)
    row.add(timeline.times()[PARALLEL], 1.8)
    assert row.seconds == pytest.approx(seconds)


def test_a_thread_is_delayed_when_it_is_preempted_and_not_when_it_sleeps():
    delays, sampler = [], object.__new__(perf.PerfSampler)
    sampler._clocks, sampler._preempted = defaultdict(perf._Clock), None
    sampler._sink = SimpleNamespace(preempted=lambda *delay: delays.append(delay))
    back, asleep, preempted = 0, 1 << 13, 3 << 13  # the kernel's PERF_RECORD_MISC_SWITCH_OUT*
    switches = {1: back, 2: asleep, 4: back, 7: preempted, 11: back, 16: asleep, 22: back}
    for when, details in switches.items():
        sampler._switch(1, 9, when, details)
    assert (delays, sampler._clocks[9].earlier) == ([(9, 4)], 1 + 3 + 5)


def test_waiting_has_only_the_time_in_which_nothing_works():
    found = timed(4, 1, lambda _, now: PARALLEL if now < 0.7 else WAIT)
    assert found == {"parallel": (0.7, 4), "wait": (0.3, 4)}


def test_functions_side_by_side_keep_their_own_times():
    found = timed(3, 1, lambda thread, _: PARALLEL if thread else SERIAL)
    assert found == {"parallel": (1, 2), "serial": (1, 1)}


def test_processes_in_a_row_are_one_thread():
    assert timed(4, 1, lambda thread, now: int(4 * now) == thread and SERIAL) == {"serial": (1, 1)}


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(1, 60)), min_size=1))
def test_every_sampled_instant_is_given_out_once(samples):
    timeline = Timeline()
    ticks = {(tick, thread): function for function, thread, tick in samples}
    for (tick, thread), function in sorted(ticks.items()):
        timeline.add((SERIAL, PARALLEL, WAIT)[function], thread, tick, 1.0)
    total = sum(time.seconds for time in timeline.times().values())
    assert total == pytest.approx(len({tick for tick, _ in ticks}))


def test_imbalance_is_the_busiest_threads_time_over_the_mean():
    timeline = Timeline()
    for tick in range(1500):
        for thread in range(2 if tick < 100 else 1):
            timeline.add(PARALLEL, thread, tick * PERIOD, PERIOD)
    [found] = hot_functions(timeline.times(), cpus=2)
    assert (found.threads, found.imbalance) == (2, pytest.approx(15 / 8))


def test_names_are_spelled_as_in_the_source():
    symbols = ["_ZN6solver5halveEd", "__grid_MOD_relax", "dgemm_", "_Znonsense"]
    spelled = ["solver::halve(double)", "grid::relax", "dgemm_", "_Znonsense"]
    assert list(map(readable, symbols)) == spelled
