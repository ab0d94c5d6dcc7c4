"""What a cluster or a CI job relies on, tried on recorded runs of a shared virtual machine."""

import random
from itertools import combinations, permutations
from math import hypot

import pytest

import peakline
from peakline.model.files import to_json
from peakline.model.findings import Finding, finding
from peakline.model.saved import decode_machine
from tests.fleets import TRIAD, fleet, node, recorded, recorded_fleet, scaled

RUNS = range(1, 7)
NEAR, FAR = 1, 6  # runs with the cores on one link to memory, and on two
HALF_DRAM, LESS_COMPUTE = {"dram-*-2t": 0.5}, {"fp*-2t": 0.8}
LOW_CLOCK = {"fp*": 0.8, "l?-*": 0.8}


def statuses(*machines, **options):
    health = peakline.check(*machines, **options)
    return [member.status for group in health.groups for member in group.machines]


def noisy_day(seed):
    """Five runs, whose DRAM differs by up to 14% and whose L1 by up to 31%."""
    generator = random.Random(seed)
    runs = [recorded(generator.choice((1, 4))) for _ in range(5)]
    for run in runs:
        for level, most in (("dram", 0.14), ("l1", 0.31), ("", 0.04)):
            each = [c.id for c in run.ceilings if c.id.startswith(level)]
            patterns = each if level and seed % 2 else [f"{level}*"]
            shares = {pattern: 1 - generator.uniform(0, most) for pattern in patterns}
            scaled(run, shares, samples=seed % 4 < 2)
    return runs


def test_healthy_runs_pass_in_every_pair_and_subset():
    runs = [recorded(run) for run in RUNS]
    pairs = [statuses(run, baseline=other) for run, other in permutations(runs, 2)]
    subsets = [statuses(some) for size in (2, 3, 4, 5, 6) for some in combinations(runs, size)]
    assert all(each == ["ok"] for each in pairs)
    assert not any("failed" in each for each in subsets)
    assert sum(set(each) == {"ok"} for each in subsets) >= 0.9 * len(subsets)


@pytest.mark.parametrize("fault", [HALF_DRAM, LESS_COMPUTE, LOW_CLOCK, {"dram-*": 0.1}])
@pytest.mark.parametrize("samples", [True, False])
def test_a_fault_fails_against_any_other_run_and_in_the_group(fault, samples):
    for run in RUNS:
        faulty = scaled(recorded(run), fault, samples=samples)
        others = [recorded(other) for other in RUNS if other != run]
        assert [statuses(faulty, baseline=other) for other in others] == [["failed"]] * 5
        assert statuses(faulty, others) == ["failed"] + ["ok"] * 5


@pytest.mark.parametrize("seed", range(8))
def test_a_noisy_day(seed):
    run, *others = noisy_day(seed)
    assert [statuses(run, baseline=other) for other in others] == [["ok"]] * 4
    assert statuses(run, baseline=others) == ["ok"]
    assert "failed" not in statuses(run, others)
    for fault in (HALF_DRAM, LESS_COMPUTE):
        faulty = scaled(noisy_day(seed)[0], fault)
        assert [statuses(faulty, baseline=other) for other in others] == [["failed"]] * 4
        assert statuses(faulty, others)[0] == "failed"
    assert statuses(scaled(run, {"dram-*-2t": 0.7}), baseline=others) == ["failed"]


def test_a_shift_of_the_whole_run_is_the_hosts_up_to_a_point():
    assert "failed" not in statuses(scaled(recorded(4), {"*": 0.86}), baseline=recorded(1))
    assert statuses(scaled(recorded(4), {"*": 0.78}), baseline=recorded(1)) == ["failed"]
    lifted = scaled(recorded(4), {"*": 1.12} | LESS_COMPUTE)
    assert statuses(lifted, baseline=recorded(1)) == ["failed"]


@pytest.mark.parametrize("seed", range(2))
def test_finds_a_lost_channel_or_clock_in_a_thousand_nodes_with_recorded_noise(seed):
    channel, clock = {"dram-*-2t": 7 / 8}, {"fp*": 0.88, "l?-*": 0.88}
    faults = {3: channel, 141: clock, 592: channel, 653: {"*": 0.88}, 999: channel}
    found = statuses(recorded_fleet(1000, seed=seed, faults=faults))
    assert {i: each for i, each in enumerate(found) if each != "ok"} == dict.fromkeys(
        faults, "failed"
    )


def test_twenty_tight_virtual_machines_show_a_lost_channel():
    found = statuses(recorded_fleet(20, faults={0: {"dram-*-2t": 7 / 8}}))
    assert found == ["failed"] + ["ok"] * 19


@pytest.mark.parametrize("virtual", [True, False])
def test_no_cache_ceiling_decides_alone(virtual):
    faults = {0: {"l3-copy-1t": 0.3}, 1: {"l1-*": 0.7}, 2: {"l1-*": 0.5}}
    machines = recorded_fleet(30, faults=faults)
    for machine in machines:
        machine.hardware["virtual"] = virtual
    assert statuses(machines)[:4] == ["ok", "ok" if virtual else "failed", "failed", "ok"]
    assert statuses(machines, only="l3-copy-1t")[:2] == ["failed", "ok"]


def test_one_compute_or_dram_ceiling_can_fail_alone():
    slow = scaled(recorded(4), {"dram-write-2t": 0.55})
    (flag,) = peakline.check(slow, baseline=recorded(1)).failures
    assert flag.ceiling == "dram-write-2t"


def test_a_history_sets_the_bar():
    def history(*shares):
        return [scaled(recorded(1), {"dram-*": share}) for share in shares]

    run = scaled(recorded(1), {"dram-*": 0.85})
    assert statuses(run, baseline=history(1)) == ["ok"]
    assert statuses(run, baseline=history(*[1] * 20)) == ["failed"]
    assert statuses(run, baseline=history(*[1] * 20, 0.3)) == ["failed"]
    assert statuses(run, baseline=history(*[0.92, 1, 1.08] * 7)) == ["ok"]


def test_a_wide_history_widens_only_its_own_ceilings_bar():
    history = [node("past", memory=share) for share in (0.9, 1, 1.1)]
    health = peakline.check(node("now", memory=0.88, clock=0.88), baseline=history)
    assert {flag.ceiling for flag in health.failures} == {"fp64-vector-56t", "fp32-vector-56t"}


def test_each_kind_of_machine_is_held_to_its_own_baselines():
    baselines = [node("a"), node("b", name="EPYC", clock=0.5), node("c", name="Grace")]
    health = peakline.check(
        node("x", clock=0.5), node("y", name="EPYC", clock=0.5), baseline=baselines
    )
    assert {flag.host for flag in health.failures} == {"x"}
    assert health.warnings == [
        "no machine is like the baseline Grace, 56 cores, so it was left out"
    ]


def test_a_groups_reference_is_its_median_settled_or_not():
    machines = fleet(
        5, settled=False, faults={0: {"memory": 1.3, "settled": True}, 1: {"memory": 0.5}}
    )
    health = peakline.check(machines)
    assert {flag.host for flag in health.failures} == {"n0001"}
    assert {flag.ceiling: flag.expected for flag in health.failures}["dram-triad-56t"] == TRIAD


@pytest.mark.parametrize(("uncertainty", "status"), [(0.03, "ok"), (0.12, "inconclusive")])
def test_inconclusive_only_where_a_fault_that_matters_could_hide(uncertainty, status):
    health = peakline.check(node("now", uncertainty=uncertainty), baseline=node("past"))
    assert health.groups[0].machines[0].status == status
    assert all("in compute" in flag.cause for flag in health.inconclusive)


def placed(run, fault=None):
    machine = scaled(recorded(run), fault or {})
    for each in machine.ceilings:
        if (each.level, each.threads) == ("dram", 2):
            each.measured.conditions["line_pass_seconds"] = 60e-9 if run in (1, 4) else 220e-9
    return machine


def test_nearer_cores_are_held_to_one_cores_dram():
    health = peakline.check(placed(NEAR), baseline=placed(FAR), strict=True)
    assert health.passed
    assert ([each.rule for each in health.findings], health.warnings) == (["unlike-placement"], [])
    for fault in (HALF_DRAM, {"dram-*": 0.7}, {"dram-*-1t": 0.7}):
        assert statuses(placed(NEAR, fault), baseline=placed(FAR)) == ["failed"]
    assert statuses(placed(FAR, HALF_DRAM), baseline=placed(NEAR)) == ["failed"]


def test_a_run_is_held_to_those_of_like_placement():
    history = [placed(run) for run in (2, 3, 4, 5)]
    health = peakline.check(placed(NEAR), baseline=history, strict=True)
    assert (health.passed, health.findings) == (True, [])
    assert statuses(placed(FAR, {"dram-*-2t": 0.7}), baseline=history) == ["failed"]
    assert statuses([placed(run) for run in RUNS]) == ["ok"] * 6
    assert statuses(placed(NEAR, HALF_DRAM), placed(2), placed(3))[0] == "failed"


def test_cores_that_were_apart_only_briefly_are_held_to_one_cores_dram():
    def moved(run, loss, fault=None):
        machine = placed(run, fault)
        for each in machine.ceilings:
            if "line_pass_seconds" in each.measured.conditions:
                each.measured.conditions["line_pass_seconds"] = 220e-9
        figures = {"near_seconds": 60e-9, "far_seconds": 220e-9, "loss": loss}
        machine.findings = [finding("core-placement", "", figures=figures)]
        return machine

    others = [scaled(placed(run), {"dram-*-2t": 1.15}) for run in (2, 3, 5, 6)]
    assert statuses(moved(NEAR, 0.1), baseline=others) == ["ok"]
    assert statuses(moved(NEAR, 0.1), others) == ["ok"] * 5
    for fault in (HALF_DRAM, {"dram-*": 0.7}):
        assert statuses(moved(NEAR, 0.1, fault), baseline=others) == ["failed"]
    assert statuses(moved(FAR, 0.45, {"dram-*-2t": 0.7}), baseline=others) == ["failed"]


@pytest.mark.parametrize("as_placed", [0.03, None], ids=["now", "as 0.1 saved it"])
def test_an_error_bar_that_spans_both_placements_hides_no_fault(as_placed):
    def moved(fault=None):
        machine = placed(FAR, fault)
        shared = [each for each in machine.ceilings if (each.level, each.threads) == ("dram", 2)]
        for each in shared:
            each.measured.uncertainty = hypot(0.03, 0.45)
            each.measured.uncertainty_as_placed = as_placed
        ids = [each.id for each in shared]
        machine.findings = [finding("core-placement", "", ceilings=ids, figures={"loss": 0.45})]
        return decode_machine(to_json(machine).decode(), "moved")

    assert statuses(moved({"*": 0.999}), baseline=moved()) == ["ok"]
    assert statuses(moved(HALF_DRAM), baseline=moved()) == ["failed"]


def test_without_a_record_of_the_placement_a_large_gap_is_inconclusive():
    far = scaled(recorded(FAR), {"dram-*-2t": 1.15})
    health = peakline.check(recorded(NEAR), baseline=far)
    assert health.failures == []
    assert "one link to memory" in health.inconclusive[0].cause
    far.hardware["virtual"] = (near := recorded(NEAR)).hardware["virtual"] = False
    assert statuses(near, baseline=far) == ["failed"]


@pytest.mark.parametrize("rule", ["other-load", "gpu-in-use", "mpi-oversubscribed"])
def test_a_disturbed_run_is_never_ok_and_no_baseline(rule):
    busy, slow = node("busy"), node("slow", memory=0.5)
    busy.findings = slow.findings = [finding(rule, "", figures={"cores": 0.61})]
    assert statuses(busy) == statuses(busy, baseline=node("good")) == ["inconclusive"]
    assert statuses(node("good"), baseline=busy) == ["inconclusive"]
    assert statuses(node("good"), baseline=[busy, node("past")]) == ["ok"]
    assert statuses(node("now", memory=0.5), baseline=[slow, node("past")]) == ["failed"]
    assert peakline.check(slow, baseline=node("good")).failures[0].cause.endswith("0.6 cores)")


def test_a_ceiling_that_was_not_measured_is_never_ok():
    run = recorded(1)
    lost = next(each for each in run.ceilings if each.id == "l3-copy-2t")
    lost.measured = None
    assert statuses(run, recorded(4)) == ["inconclusive", "ok"]
    assert statuses(run, baseline=recorded(4)) == ["inconclusive"]
    assert statuses(run, baseline=recorded(4), only="fp*") == ["ok"]
    run.findings = [finding("not-measured", "", ceilings=[lost.id])]
    assert statuses(run) == ["inconclusive"]


def test_a_failed_kernel_fails_its_machine_however_fast_the_rest_is():
    run = recorded(1)
    run.findings = [
        Finding(id="f", rule="failed-kernel", text="wrong sum", ceilings=["fp8-matrix"])
    ]
    assert statuses(run, recorded(4)) == ["failed", "ok"]
    assert [flag.cause for flag in peakline.check(run).failures] == ["wrong sum"]
    assert statuses(run, recorded(4), only="dram-*") == ["ok", "ok"]
