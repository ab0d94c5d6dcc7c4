"""Derived values, explanations and cross-checks, on invented results."""

import numpy as np
import pytest

from peakline.catalog.cpus import microarchitectures
from peakline.cli.spelling import Flags
from peakline.measurement.backend import Request, Winner
from peakline.measurement.cpu.host.disturbance import Usage, judge_disturbance
from peakline.measurement.cpu.plan.engines import peak_kernels
from peakline.measurement.cpu.probes.hierarchy import contradictions
from peakline.measurement.cpu.results.checks import check_cpu
from peakline.measurement.cpu.results.derivation import CoreGroup, derive, explain
from peakline.measurement.cpu.results.doubts import (
    allow_for_guests,
    allow_for_siblings,
    undisturbed,
)
from peakline.measurement.cpu.results.placement import review_placement
from peakline.measurement.cpu.runtime.siblings import SiblingWatch, TeamSample
from peakline.measurement.plausibility import check_results
from peakline.model.ceiling import Ceiling, Derived, Measured
from peakline.model.errors import PeaklineError
from peakline.model.machine import CurvePoint, Machine
from peakline.model.options import spelled
from tests.measurement.cpu import trees
from tests.measurement.cpu.catalogue import EXTENDED, TARGETS

DESIGNS = {design.id: design for design in microarchitectures()}


def peak(value, dtype="fp64", threads=1, clock=3e9, derived=None, form="fused", bits=256):
    return Ceiling(
        kind="compute",
        dtype=dtype,
        engine="vector",
        threads=threads,
        derived=derived and Derived(value=derived),
        measured=Measured(
            value=value,
            clock=clock,
            per_cycle=value / clock / threads,
            shape={"form": form, "vector_bits": bits},
        ),
    )


def read(level, value, threads=1, uncertainty=0.0):
    measured = Measured(value=value, uncertainty=uncertainty)
    return Ceiling(
        kind="bandwidth", level=level, pattern="read", threads=threads, measured=measured
    )


def rules(*ceilings):
    machine = Machine(id="m", name="m", ceilings=list(ceilings))
    return [
        finding.rule for finding in [*check_cpu(ceilings, hybrid=False), *check_results(machine)]
    ]


@pytest.mark.parametrize(
    ("design", "bits", "seen", "rate", "inferred"),
    [
        ("zen1", 256, 8.05, 8, False),
        ("zen3", 256, 9, 16, False),
        ("zen4", 512, 16, 16, False),
        ("zen5", 512, 32, 32, False),
        ("zen5", 256, 16, 16, False),
        ("skylake-sp", 512, 31, 32, True),
        ("skylake-sp", 512, 16.1, 16, True),
        ("neoverse-v2", 128, 16, 16, False),
    ],
)
def test_the_derived_peak(design, bits, seen, rate, inferred):
    derived = derive(peak(1e9, bits=bits), [CoreGroup(2, DESIGNS[design], 3e9)], bits, seen)
    assert (derived.value, derived.inferred) == (2 * rate * 3e9, inferred)
    assert ("inferred" in derived.formula) == inferred


def test_a_hybrid_cpu_sums_its_classes_at_their_own_clocks():
    groups = [CoreGroup(4, DESIGNS["golden-cove"], 5e9), CoreGroup(8, DESIGNS["gracemont"], 3.7e9)]
    assert derive(peak(1e9), groups, 256, 16).value == pytest.approx(556.8e9)


def test_no_derived_value_without_a_documented_rate():
    zen3, xeon = ([CoreGroup(1, DESIGNS[name], 3e9)] for name in ("zen3", "skylake-sp"))
    assert derive(peak(1e9), [CoreGroup(1, None, 3e9)], 256, 16) is None
    assert derive(peak(1e9, form="unfused"), zen3, 256, 8) is None
    assert derive(peak(1e9, "int8", form="pairwise"), xeon, 512, 80) is None
    assert derive(read("l3", 1e9), zen3, 256, 30) is None
    assert derive(read("l1", 1e9), zen3, 256, 60).value == 64 * 3e9


def test_a_gap_is_split_into_clock_and_per_cycle_rate():
    everyone = peak(8 * 15.2 * 2.4e9, threads=8, clock=2.4e9, derived=8 * 16 * 2.4e9)
    assert explain(everyone, peak(48e9), None) == (
        "a core does 15.2 of 16 FLOP/cycle; 8 cores give 6.08 × one core's rate "
        "(clock -20%, per cycle -5%)"
    )


def test_results_that_agree_bring_no_warning():
    lower_clock = peak(76.8e9, threads=2, clock=2.4e9)
    levels = [read("l1", 200e9), read("l2", 90e9), read("dram", 20e9), read("dram", 20e9, 2)]
    assert rules(peak(48e9, derived=48e9), peak(96e9, "fp32"), lower_clock, *levels) == []


@pytest.mark.parametrize(
    ("ceilings", "rule"),
    [
        ([peak(48e9), peak(70e9, "fp32")], "precision-ratio"),
        ([peak(48e9), peak(50e9, threads=2)], "sibling-threads"),
        ([peak(48e9), peak(75e9, threads=2)], "scaling"),
        ([peak(30e9), peak(96e9, threads=2)], "scaling"),
        ([read("dram", 20e9), read("dram", 10e9, 2)], "scaling"),
        ([read("l2", 50e9), read("l3", 60e9)], "level-order"),
        ([peak(50e9, derived=48e9)], "above-derived"),
        ([peak(40e9, derived=48e9)], "below-derived"),
        ([read("dram", 1e9, uncertainty=0.3)], "unsettled"),
    ],
)
def test_each_breach_is_a_warning(ceilings, rule):
    assert rules(*ceilings) == [rule]


def test_other_load_and_stolen_time():
    def judged(**usage):
        return [f.rule for f in judge_disturbance(Usage(0, 0, 0, 0), Usage(wall=5, **usage), 2)]

    assert judged(busy=7.1, stolen=0, own=7) == []
    assert judged(busy=9, stolen=2, own=5) == ["other-load", "stolen-time"]


@pytest.mark.parametrize(("holds", "warnings"), [(32e6, 0), (6e6, 1)])
def test_a_curve_that_contradicts_the_reported_l3(holds, warnings):
    curve = [
        CurvePoint(
            working_set=size, threads=1, pattern="read", value=6e10 if size < holds else 2e10
        )
        for size in (2**power for power in range(20, 27))
    ]
    found = list(contradictions(curve, {"l3": 6e10, "dram": 2e10}, {"l3": 2**25}))
    assert [finding.figures["effective"] for finding in found] == [2**22] * warnings


def roofs(target, **request):
    return {
        (roof.dtype, roof.engine, roof.variant): [kernel.shape["isa"] for kernel in roof.kernels]
        for roof in peak_kernels(target, Request(**request))
    }


def test_the_default_run_has_every_engine_and_a_dtype_brings_its_lower_roofs():
    everything = roofs(EXTENDED["amx"], effort="thorough")
    assert list(roofs(EXTENDED["amx"])) == [key for key in everything if not key[2]]
    assert {("bf16", "matrix", None), ("int8", "vector", None)} < roofs(EXTENDED["amx"]).keys()
    assert {key[2]: isas for key, isas in roofs(TARGETS["avx512"], dtypes=("fp32",)).items()} == {
        None: ["avx2", "avx512"],
        "no-fma": ["avx512"],
        "256-bit": ["avx2"],
        "128-bit": ["fma128"],
        "scalar": ["scalar"],
    }


def test_int8_takes_the_best_instruction_there_is():
    assert roofs(TARGETS["avx2"], dtypes=("int8",)) == {("int8", "vector", None): ["avx2"]}
    assert roofs(EXTENDED["amx"], dtypes=("int8",)) == {
        ("int8", "vector", None): ["avx512-vnni"],
        ("int8", "matrix", None): ["amx"],
    }
    with pytest.raises(PeaklineError, match="no int8 matrix arithmetic: choose from fp64 vector"):
        roofs(TARGETS["avx2"], dtypes=("int8",), engine="matrix")


def test_a_busy_sibling_is_seen_and_avoided(tmp_path):
    watch = SiblingWatch(trees.chiplet_epyc(tmp_path).cores)

    def seen(rate, width):
        watch.record([0], np.array([width]))
        return TeamSample(rate, [0], np.array([width]))

    alone = [seen(200, 4.0) for _ in range(100)]
    assert watch.stand_ins([0]) == [0]
    beside = [seen(150, 2.4) for _ in range(50)]
    assert (watch.stand_ins([0]), watch.stand_ins([0, 1])) == ([1], [0, 1])
    seen(200, 5.3)  # as when the clock rises between the gauges
    assert watch.had_cores_to_itself(alone + beside, 200)
    assert not watch.had_cores_to_itself(beside, 150)


def test_noise_that_the_error_bars_explain_brings_no_warning():
    assert rules(read("l2", 50e9, uncertainty=0.1), read("l3", 60e9, uncertainty=0.1)) == []
    assert rules(read("l1", 200e9, uncertainty=0.3), read("dram", 20e9, uncertainty=0.1)) == []


def test_a_thorough_run_is_not_told_to_be_thorough():
    machine = Machine(id="m", name="m", ceilings=[read("dram", 1e9, uncertainty=0.3)])
    with spelled(Flags()):
        [usual], [thorough] = (check_results(machine, thorough=each) for each in (False, True))
    assert ("--thorough" in usual.text, "--thorough" in thorough.text) == (True, False)


@pytest.fixture
def xeon(tmp_path):
    return trees.two_socket_xeon(tmp_path / "xeon")


class Sampled:
    def __init__(self, ceiling, history):
        self.ceiling, self.history = ceiling, history


def placed(*spells):
    history = [TeamSample(rate, [], [], True, t) for rate, t, count in spells for _ in range(count)]
    return Sampled(read("dram", max(each.rate for each in history), 2, uncertainty=0.03), history)


def test_cores_that_the_host_moved_are_reported_with_the_evidence(xeon):
    probe = placed((50e9, 60e-9, 30), (80e9, 220e-9, 10))
    [moved] = review_placement([probe], xeon.cores[:2], lambda: 150e-9)
    assert "is 50 to 80 GB/s, depending on where the host puts the cores" in moved.text
    assert moved.figures == {"near_seconds": 60e-9, "far_seconds": 220e-9, "loss": 0.375}
    assert probe.ceiling.measured.uncertainty_as_placed == 0.03
    assert probe.ceiling.measured.conditions["line_pass_seconds"] == 220e-9
    assert probe.ceiling.measured.uncertainty == pytest.approx(0.376, abs=0.001)


def test_cores_that_stayed_keep_their_error_bars(xeon):
    probe = placed((50e9, 60e-9, 40), (49e9, 75e-9, 40), (20e9, 900e-9, 2))
    assert list(review_placement([probe], xeon.cores[:2], None)) == []
    assert probe.ceiling.measured.uncertainty == 0.03


def test_a_line_that_stays_within_a_complex_shows_no_move(xeon):
    probe = placed((53e9, 41e-9, 10), (61e9, 85e-9, 30))
    assert list(review_placement([probe], xeon.cores[:2], lambda: 170e-9)) == []


def test_a_value_that_never_had_its_cores_alone_gets_a_wider_bar(tmp_path):
    watch = SiblingWatch(trees.chiplet_epyc(tmp_path).cores)
    watch.record([0], np.array([4.0]))
    alone, beside = (
        Sampled(read("l1", 150, uncertainty=0.01), [TeamSample(150, [0], np.array([width]))] * 9)
        for width in (4.0, 2.4)
    )
    [note] = allow_for_siblings([alone, beside], watch)
    assert note.severity == "note"
    assert (alone.ceiling.measured.settled, beside.ceiling.measured.settled) == (True, False)


@pytest.mark.parametrize(
    ("rates", "kept"), [([200, 190], True), ([200, 3, 2], False), ([3, 3], False), ([200], False)]
)
def test_a_disturbed_value_must_be_confirmed_and_at_least_one_cores(rates, kept):
    def winner(threads, rates):
        history = [TeamSample(rate, [], []) for rate in rates]
        probe = Sampled(read("l3", sorted(rates)[-2:][0], threads), history)
        return Winner(probe, probe.ceiling.measured)

    assert len(undisturbed([winner(1, [100, 100]), winner(2, rates)])) == 1 + kept


@pytest.mark.parametrize(
    ("rate", "seconds", "words", "bar"),
    [(96e9, 190e-9, "48 to 96 GB/s", 0.5), (52e9, 60e-9, "share one link", 0.03)],
)
@pytest.mark.parametrize("slowness", [0.5, 1, 2.5])
def test_a_guest_on_a_cpu_of_complexes_is_told_where_its_cores_are(
    tmp_path, xeon, rate, seconds, words, bar, slowness
):
    one, both = (
        Sampled(read("dram", 48e9), [TeamSample(48e9, [], [])]),
        placed((rate, slowness * seconds, 40)),
    )
    epyc, latency = trees.chiplet_epyc(tmp_path).cores, lambda: slowness * 150e-9
    # Neither a CPU without complexes, nor a guest that is told of its two L3s.
    assert not [
        *review_placement([one, both], xeon.cores[:2], latency),
        *review_placement([one, both], epyc[2:4], latency),
    ]
    [note] = review_placement([one, both], epyc[:2], latency)
    assert words in note.text
    assert both.ceiling.measured.uncertainty == pytest.approx(bar, abs=0.001)


@pytest.mark.parametrize(("rate", "clock", "kept"), [(260, 4e9, 2), (170, 2.6e9, 2), (130, 4e9, 1)])
def test_a_disturbed_peak_must_add_up_over_its_cores(rate, clock, kept):
    ceilings = peak(130, clock=4e9), peak(rate, threads=2, clock=clock)
    probes = [Sampled(c, [TeamSample(c.measured.value, [], [])] * 2) for c in ceilings]
    assert len(undisturbed([Winner(each, each.ceiling.measured) for each in probes])) == kept


def test_what_a_guest_shares_is_less_certain():
    ceilings = [read("l2", 9e10, 2), read("l3", 7e10), read("l3", 1e11, 2, uncertainty=0.08)]
    ceilings += [read("dram", 2e10, uncertainty=0.03), read("dram", 3e10, 2)]
    allow_for_guests(ceilings)
    assert [each.measured.uncertainty for each in ceilings] == pytest.approx(
        [0, 0.02, 0.1, 0.05, 0]
    )
