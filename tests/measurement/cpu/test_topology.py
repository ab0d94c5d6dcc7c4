import pytest
from hypothesis import given
from hypothesis import strategies as st

from peakline.measurement.cpu.host import topology as topology_module
from peakline.measurement.cpu.host.caches import capacity
from peakline.measurement.cpu.host.identity import blank_machine
from peakline.measurement.cpu.host.limits import cpu_quota, free_memory
from peakline.measurement.cpu.host.topology import parse_cpu_list, read_topology
from peakline.measurement.cpu.plan.cores import choose_cores
from peakline.measurement.cpu.plan.run import (
    cache_set_choices,
    cache_sets,
    dram_rings,
    enlarged_rings,
)
from peakline.model.errors import PeaklineError
from tests.measurement.cpu import trees

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(scope="module")
def xeon_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("xeon")
    trees.two_socket_xeon(root)
    return root


@pytest.fixture(scope="module")
def xeon(xeon_root):
    return read_topology(range(80), xeon_root)


def test_siblings_count_once_and_sockets_are_grouped(xeon):
    machine = blank_machine(xeon, xeon.cores)
    assert (machine.name, machine.architecture) == ("Intel Xeon Gold 6148", "Skylake-SP")
    assert [core.node for core in xeon.cores] == [0] * 20 + [1] * 20
    assert (machine.hardware["cores"], machine.hardware["host_cpus"]) == (40, 80)
    assert machine.hardware["l3_bytes"] == 55 * MIB


def test_an_affinity_mask_keeps_only_its_cores(xeon_root):
    assert [core.cpus for core in read_topology({3, 43, 45}, xeon_root).cores] == [(3, 43), (45,)]


def test_a_large_server_also_tries_fewer_cores_and_the_far_node(xeon):
    chosen, findings = choose_cores(xeon, None, None)
    nodes = [[chosen.cores[member].node for member in team] for team in chosen.thinned_teams]
    assert nodes == [[0] * 15 + [1] * 15, [0] * 10 + [1] * 10]
    assert (chosen.remote_owners[0], findings) == (20, [])


def test_dram_outgrows_the_sum_of_a_chiplet_cpus_caches(tmp_path):
    cores = trees.chiplet_epyc(tmp_path).cores
    assert capacity(cores, 3) == 128 * MIB
    rings = dram_rings(cores, [[0], range(24)], floor=MIB, room=1 << 40)[0]
    assert min(rings) * 24 >= 4 * 128 * MIB
    assert rings[0] >= 4 * 16 * MIB


@pytest.mark.parametrize("tree", [trees.two_socket_xeon, trees.chiplet_epyc, trees.hybrid_laptop])
def test_each_working_set_exceeds_the_level_below_and_fits_its_own(tree, tmp_path):
    everyone = tree(tmp_path).cores
    for cores in (everyone[:1], everyone):
        l1, l2, l3 = (capacity(cores, level) for level in (1, 2, 3))
        in_l1, in_l2, in_l3 = (sum(cache_sets(cores, level)) for level in (1, 2, 3))
        assert in_l1 <= l1 / 2
        assert 3 * l1 <= in_l2 <= l2 / 2
        assert 1.5 * l2 <= in_l3 <= l2 + l3 / 2


def test_processes_that_share_a_cache_divide_it(xeon):
    assert capacity(xeon.cores[:10], 3, sharers=4) == capacity(xeon.cores[:10], 3) // 2
    assert capacity(xeon.cores[:20], 3, sharers=2) == capacity(xeon.cores[:20], 3)
    assert cache_sets(xeon.cores[:10], 2, sharers=4) == cache_sets(xeon.cores[:10], 2)


def test_short_memory_shrinks_dram_and_then_gives_it_up(xeon):
    def sizes(room):
        return dram_rings(xeon.cores[:1], [[0]], floor=400 * MIB, room=room * MIB)[0]

    assert (sizes(500), sizes(100), sizes(50), sizes(-5)) == ([400 * MIB], [100 * MIB], [], [])


def test_the_classes_of_a_hybrid_cpu_stay_apart(tmp_path):
    laptop = trees.hybrid_laptop(tmp_path)
    chosen, _ = choose_cores(laptop, None, None)
    assert [core.core_class for core in chosen.cores] == ["performance"] * 4 + ["efficiency"] * 8
    assert (chosen.other_classes, chosen.class_of(chosen.teams[-1])) == ([[4]], None)
    assert blank_machine(laptop, laptop.cores).architecture == "Golden Cove + Gracemont"


def classes_of(topology):
    return [(core.cpus[0], core.core_class) for core in topology.cores]


def test_a_hybrid_cpu_is_told_by_its_caches_where_linux_does_not_label_it(tmp_path):
    laptop = trees.unlabelled_laptop(tmp_path)
    assert classes_of(laptop)[:3] == [(2, "performance"), (0, "performance"), (4, "efficiency")]
    assert blank_machine(laptop, laptop.cores).architecture == "Golden Cove + Gracemont"
    small = read_topology({5}, tmp_path)
    assert blank_machine(small, small.cores).architecture == "Gracemont"
    assert (laptop.nominal_clock, small.nominal_clock) == (1.9e9, 1.4e9)


@pytest.mark.parametrize(
    ("model", "groups", "architecture"),
    [
        (0xAA, {"core": "0", "atom": "1-2"}, "Redwood Cove + Crestmont"),
        (0xAA, {}, "Redwood Cove + Crestmont"),
        (0xC5, {"core": "0", "atom": "1", "lowpower": "2"}, "Lion Cove + Skymont + Crestmont"),
    ],
)
def test_intels_low_power_cores_are_a_third_class(model, groups, architecture, tmp_path):
    laptop = trees.low_power_laptop(tmp_path, model, groups.items())
    assert classes_of(laptop) == [(0, "performance"), (1, "efficiency"), (2, "low-power")]
    machine = blank_machine(laptop, laptop.cores)
    assert (machine.architecture, machine.findings) == (architecture, [])


def test_one_core_of_two_clusters_is_the_fastest_with_its_own_clock_and_l3(tmp_path):
    soc = trees.two_cluster_arm(tmp_path)
    assert [core.cpus[0] for core in soc.cores] == [7, 6, 2, 3, 4, 5, 0, 1]
    assert [core.core_class for core in soc.cores] == ["performance"] * 4 + ["efficiency"] * 4
    machine = blank_machine(soc, soc.cores)
    assert (machine.name, soc.nominal_clock) == ("Cortex-X925 + Cortex-A725", 3.9e9)
    assert (capacity(soc.cores[:1], 3), machine.hardware["l3_bytes"]) == (16 * MIB, 24 * MIB)


@pytest.mark.parametrize(
    ("designs", "expected"),
    [
        ([(1, 990), (1, 1024)], [(0, None), (1, None)]),
        ([(1, 700), (1, 1024)], [(1, "performance"), (0, "efficiency")]),
        ([(1, 280), (2, 870), (3, 1024)], [(2, "performance"), (1, "mid"), (0, "efficiency")]),
        (
            [(5, 1024), (4, 900), (3, 800), (2, 700), (1, 600)],
            list(enumerate(["performance", "mid", "efficiency", "low-power", "low-power"])),
        ),
    ],
)
def test_classes_follow_the_design_and_the_capacity(designs, expected, tmp_path):
    assert classes_of(trees.arm_of(tmp_path, *designs)) == expected


def test_a_sub_numa_cluster_has_its_part_of_the_l3(tmp_path):
    xeon = trees.clustered_xeon(tmp_path)
    assert (capacity(xeon.cores[:2], 3), capacity(xeon.cores, 3)) == (14080 * KIB, 55 * MIB)


@pytest.mark.parametrize(
    ("name", "flags", "clock"),
    [("Xeon @ 2.10GHz", "", 2.1e9), ("EPYC", "", None), ("EPYC", " hypervisor", 2.4e9)],
)
def test_the_clock_of_the_moment_is_not_the_nominal_one(name, flags, clock, tmp_path):
    cpuinfo = trees.x86("GenuineIntel", 6, 85, name) + flags
    assert trees.lay_out(tmp_path, [((0,), 0, [])], cpuinfo).nominal_clock == clock


def test_the_note_names_the_core_that_is_unknown(tmp_path):
    soc = trees.arm_of(tmp_path, (0xD85, 1024), (0xABC, 300))
    assert "(implementer 0x41, part 0xabc)" in blank_machine(soc, soc.cores).findings[0].text


def test_unreported_caches_are_not_guessed(tmp_path):
    arm = trees.arm_without_caches(tmp_path)
    assert blank_machine(arm, arm.cores).name == "Neoverse V2"
    assert [cache_sets(arm.cores[:1], level) for level in (1, 2, 3)] == [[16 * KIB], None, None]


def test_an_unknown_core_gets_a_note(tmp_path):
    future = trees.lay_out(tmp_path, [((0,), 0, [])], trees.x86("GenuineIntel", 99, 1, "Future"))
    machine = blank_machine(future, future.cores)
    assert machine.architecture is None
    assert "unavailable" in machine.findings[0].text


def test_macos_tells_its_classes_and_caches(tmp_path, monkeypatch):
    answers = {"machdep.cpu.brand_string": "Apple M1", "hw.nperflevels": "2"}
    for level, l2 in enumerate((12 * MIB, 4 * MIB)):
        keys = {"physicalcpu": 4, "l1dcachesize": 64 * KIB, "l2cachesize": l2, "cpusperl2": 4}
        answers |= {f"hw.perflevel{level}.{key}": str(value) for key, value in keys.items()}
    monkeypatch.setattr(topology_module, "sysctl", answers.get)
    cores = read_topology(root=tmp_path).cores
    assert [core.core_class for core in cores] == ["performance"] * 4 + ["efficiency"] * 4
    assert capacity(cores, 2) == 16 * MIB


@pytest.mark.parametrize(
    "files",
    [
        {"cgroup": "0::/jobs/mine", "jobs/cpu.max": "250000 100000", "jobs/mine/cpu.max": "max 1"},
        {
            "cgroup": "4:memory:/x\n1:cpu,cpuacct:/hidden/by/the/container",
            "cpu/cpu.cfs_quota_us": "250000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_cgroup_quota_caps_the_cores_and_warns(files, tmp_path, xeon):
    for path, text in files.items():
        trees.write(tmp_path / ("proc/self" if path == "cgroup" else "sys/fs/cgroup"), path, text)
    chosen, [finding] = choose_cores(xeon, None, cpu_quota(tmp_path))
    assert len(chosen.cores) == 2
    assert "quota allows 2.5 CPUs" in finding.text
    assert "a long job gets only 25%" in choose_cores(xeon, 10, 2.5)[1][0].text


def test_a_cgroups_memory_limit_counts_its_page_cache_as_free(tmp_path):
    trees.write(tmp_path, "proc/self/cgroup", "0::/job")
    stat = "anon 1\ninactive_file 2000\nactive_file 500"
    for name, text in {"max": 9000, "current": 5000, "stat": stat}.items():
        trees.write(tmp_path, f"sys/fs/cgroup/job/memory.{name}", text)
    assert (free_memory(tmp_path), cpu_quota(tmp_path)) == (6500, None)


def test_the_memory_limit_of_a_v1_parent_that_cannot_be_seen(tmp_path):
    trees.write(tmp_path, "proc/self/cgroup", "4:memory:/hidden/job")
    stat = "active_file 1\ntotal_active_file 700\nhierarchical_memory_limit 9000"
    files = {"limit_in_bytes": 2**63 - 4096, "usage_in_bytes": 5000, "stat": stat}
    for name, text in files.items():
        trees.write(tmp_path, f"sys/fs/cgroup/memory/memory.{name}", text)
    assert free_memory(tmp_path) == 4700


def test_more_threads_than_cores(xeon):
    chosen, [finding] = choose_cores(xeon, 80, None)
    assert (len(chosen.cores), finding.rule) == (40, "excess-threads")
    with pytest.raises(PeaklineError, match="40 cores"):
        choose_cores(xeon, 81, None)


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9))))
def test_cpu_lists(spans):
    text = ",".join(f"{low}-{low + extra}" if extra else str(low) for low, extra in spans)
    assert parse_cpu_list(text) == {low + n for low, extra in spans for n in range(extra + 1)}


def test_dram_rings_grow_to_twelve_caches_within_a_limit(tmp_path):
    cores, rings = trees.chiplet_epyc(tmp_path).cores[:2], [100 * MIB, 50 * MIB]
    assert enlarged_rings(cores, rings, 1 << 40) == [12 * (16 * MIB + 512 * KIB)] * 2
    assert sum(enlarged_rings(cores, rings, 200 * MIB)) == pytest.approx(200 * MIB, abs=2)
    assert enlarged_rings(cores, rings, -1) == rings


@pytest.mark.parametrize("tree", [trees.two_socket_xeon, trees.chiplet_epyc, trees.hybrid_laptop])
def test_every_searched_working_set_stays_inside_its_level(tree, tmp_path):
    everyone = tree(tmp_path).cores
    for cores in (everyone[:1], everyone):
        l1, l2, l3 = (capacity(cores, level) for level in (1, 2, 3))
        for level, low, high in (
            (1, 0, 0.75 * l1),
            (2, 3 * l1, 0.75 * l2),
            (3, 1.5 * l2, l2 + l3 / 2),
        ):
            assert all(low <= sum(each) <= high for each in cache_set_choices(cores, level))
        assert len(cache_set_choices(cores, 2)) >= 4
