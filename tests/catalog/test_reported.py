"""What others reach: in the catalog, beside a measurement, in a projection and on a roofline."""

import pytest
from msgspec.structs import replace

import peakline
from peakline.catalog.audit.verdicts import audit_entry
from peakline.catalog.peers import set_beside_reported
from peakline.catalog.reported import reported_ids, reported_on
from peakline.catalog.store import device_ids, read_entry
from peakline.model.ceiling import Ceiling, Measured
from peakline.model.machine import Machine


def having(key):
    return {each for each in reported_ids() if key in dict(reported_on(each))}


def test_the_usual_devices_have_reported_values_with_their_sources():
    assert set(reported_ids()) <= set(device_ids())
    assert len(having("dram")) >= 35
    assert len(having("bf16-matrix")) >= 14
    assert {"mi300a", "xeon-9480"} <= having("dram")
    both = having("dram") & having("bf16-matrix")
    assert {"a100-sxm-80gb", "h100-sxm", "h200-sxm", "b200", "mi300x"} <= both
    for each in reported_ids():
        pairs = list(reported_on(each))
        shown = {c.id: c.reported for c in peakline.load(each).ceilings if c.reported}
        assert shown == dict(pairs)
        assert len(shown) == len(pairs)
        assert all(r.source.verified and r.source.url for r in shown.values())


@pytest.mark.parametrize(
    ("key", "value"), [("dram", 3.36e12), ("bf16-matrix", 1e15), ("interconnect", 451e9)]
)
def test_the_audit_rejects_one_above_its_ceiling(key, value):
    entry = read_entry("h100-sxm")
    assert audit_entry(entry).passed
    audit = audit_entry(entry._replace(reported={key: replace(entry.reported[key], value=value)}))
    assert not audit.passed
    assert [(f.rule, f.ceilings) for f in audit.findings if not f.known] == [
        ("impossible-report", [key])
    ]


def test_it_is_never_the_default_and_adds_up_in_a_system():
    one, eight = peakline.load("mi300a"), peakline.load("8x h100-sxm")
    assert (one.bandwidth(), one.bandwidth(basis="reported")) == (5300e9, 3034e9)
    assert eight.peak("bf16", basis="reported") == pytest.approx(8 * 786.5e12)
    assert eight.bandwidth("interconnect", basis="reported") == pytest.approx(430.1e9)


def test_it_goes_with_the_memory_that_it_was_measured_on():
    assert peakline.load("xeon-8480-plus + 8x DDR5-4800").bandwidth(basis="reported") == 240.6e9
    with pytest.raises(peakline.PeaklineError, match="unavailable"):
        peakline.load("xeon-8480-plus + 4x DDR5-4800").bandwidth(basis="reported")


def test_it_survives_saving(tmp_path):
    peakline.load("b200").save(tmp_path / "b200.json")
    assert peakline.load(tmp_path / "b200.json") == peakline.load("b200")


def test_show_peak_and_compare_give_it_with_its_share(cli):
    assert "3034 (57%)" in cli("show", "mi300a").out
    assert "gpu-benches/tree" in cli("show", "mi300a", "--explain").out
    answer = cli("peak", "mi300a", "--level", "DRAM", "--json").json
    assert (answer["value"], answer["unit"], answer["reported"]) == (5300e9, "B/s", 3034e9)
    assert answer["reported_share"] == pytest.approx(3034 / 5300)
    answer = cli("peak", "b200", "--dtype", "bf16", "--basis", "reported").out
    assert answer.startswith("1551.6 TFLOP/s")
    assert "69% of the published" in answer
    lines = cli("compare", "h100-sxm", "mi300x").out.splitlines()
    [line] = [each.split()[3:] for each in lines if each.startswith("bf16 reported")]
    assert line == ["786.5", "79%", "668.4", "51%", "0.85×"]


@pytest.mark.parametrize("options", [(), ("--level", "dram", "--dtype", "fp32")])
def test_peak_asks_for_one_ceiling(cli, options):
    result = cli("peak", "h100-sxm", *options)
    assert result.code == 2
    assert "--level dram" in result.err


def measured(name, value, *, kind="gpu", hardware=None, devices=None, **ceiling):
    ceiling = ceiling or {"level": "dram", "pattern": "triad"}
    what = "bandwidth" if "level" in ceiling else "compute"
    ceilings = [
        Ceiling(
            kind=what, measured=Measured(value=value, conditions={"devices": devices}), **ceiling
        )
    ]
    return Machine(id="run", name=name, kind=kind, hardware=hardware or {}, ceilings=ceilings)


def verdicts(*args, **kwargs):
    return [each.rule for each in set_beside_reported(measured(*args, **kwargs)).findings]


H100 = "NVIDIA H100 80GB HBM3"


def test_compare_sets_one_reported_bandwidth_beside_any_patterns(cli, tmp_path):
    measured(H100, 2900e9, level="dram", pattern="copy").save(tmp_path / "run.json")
    assert cli("compare", tmp_path / "run.json", "mi300x").out.count("DRAM reported") == 1


def test_a_measurement_is_normal_or_so_far_below():
    assert verdicts("AMD Instinct MI300A", 2900e9) == ["as-reported"]
    [found] = set_beside_reported(measured(H100, 2000e9)).findings
    assert (found.rule, found.severity) == ("below-reported", "warning")
    assert found.figures["share"] == pytest.approx(2000 / 2980.5)
    assert "33% below" in found.text


@pytest.mark.parametrize("name", [f"{H100} MIG 1g.10gb", "NVIDIA A10-4Q", "H100", "a new GPU"])
def test_a_part_of_a_device_or_an_unknown_one_is_not_judged(name):
    assert verdicts(name, 80e9) == []


def test_only_like_work_is_judged():
    product = {"dtype": "bf16", "engine": "matrix"}
    assert verdicts(H100, 400e12, **product) == []
    assert verdicts(H100, 400e12, variant="library-gemm", **product) == ["below-reported"]
    reduce = {"level": "interconnect", "variant": "all-reduce"}
    assert verdicts(H100, 200e9, devices=8, **reduce) == ["below-reported"]
    assert verdicts(H100, 200e9, devices=2, **reduce) == []
    assert verdicts(H100, 200e9, devices=8, **reduce | {"level": "network"}) == []
    assert verdicts(H100, 200e9, devices=8, working_set=2**20, **reduce) == []


@pytest.mark.parametrize(
    ("gigabytes", "pattern", "threads", "hardware", "expected"),
    [
        (470, "read", 112, {"sockets": 2}, ["as-reported"]),
        (330, "read", 112, {"sockets": 2}, ["below-reported"]),
        (330, "triad", 112, {"sockets": 2}, ["as-reported"]),
        (200, "triad", 112, {"sockets": 2}, ["below-reported"]),
        (200, "triad", 16, {"sockets": 2}, []),
        (200, "triad", 56, {"virtual": True}, []),
    ],
)
def test_a_cpu_is_judged_only_whole(gigabytes, pattern, threads, hardware, expected):
    dram = {"level": "dram", "pattern": pattern, "threads": threads}
    name = "Intel(R) Xeon(R) Platinum 8480+"
    assert verdicts(name, gigabytes * 1e9, kind="cpu", hardware=hardware, **dram) == expected


def test_an_imported_file_is_judged(tmp_path):
    path = tmp_path / "babelstream.txt"
    path.write_text(
        "BabelStream\nVersion: 5.0\nImplementation: CUDA\nRunning kernels 100 times\n"
        "Precision: double\nArray size: 4295.0 MB (=4.3 GB)\nTotal size: 12884.9 MB (=12.9 GB)\n"
        f"Using CUDA device {H100}\nFunction    MBytes/sec  Min (sec)   Max         Average\n"
        "Triad       1500000.000 0.00859     0.00860     0.00859\n"
    )
    assert [each.rule for each in peakline.load(path).findings] == ["below-reported"]


def stream(seconds=1.0):
    return peakline.Kernel(name="k", dtype="fp32", flops=1e6, bytes=1e12, seconds=seconds)


def product(seconds=10.0):
    return peakline.Kernel(name="k", dtype="bf16", flops=1e15, bytes=1e9, seconds=seconds)


def projected(source, target, kernel, **options):
    return peakline.compare(source, target, kernels=[kernel], **options).projection[1]


@pytest.mark.parametrize(
    ("target", "gigabytes", "basis", "reason"),
    [
        ("mi300a", 3034, "reported", "as others report"),
        ("mi325x", 6000 * 4000 / 5300, "assumed", "MI300X, of the same family"),
        ("2x xeon-9468", 2 * 637.6, "assumed", "Max 9480, of the same family"),
        ("xeon-8490h", 240.6, "assumed", "8480+, of the same family"),
        ("rx-7900-xtx", 0.8 * 960, "assumed", "as is usual"),
    ],
)
def test_a_projection_takes_the_device_then_its_family(target, gigabytes, basis, reason):
    forecast = projected("h100-sxm", target, stream())
    assert forecast.bandwidth == pytest.approx(gigabytes * 1e9)
    assert forecast.speedup == pytest.approx(gigabytes / 2980.5)
    assert forecast.bandwidth_basis == basis
    assert any(reason in each for each in forecast.assumptions)
    low, high = forecast.speedup_range
    assert (forecast.speedup / low, high / forecast.speedup) == pytest.approx((1.67, 1.67))


def test_a_projection_of_products_and_the_ways_back_to_the_datasheets():
    assert projected("h100-sxm", "mi300x", product()).speedup == pytest.approx(668.4 / 786.5)
    on_paper = projected("h100-sxm", "mi300x", product(), basis="published")
    assert on_paper.speedup == pytest.approx(1307.4 / 989.4)
    flat = projected("h100-sxm", "mi300a", stream(), efficiency="70%")
    assert flat.bandwidth == pytest.approx(0.7 * 5300e9)


def test_a_kernel_that_beats_others_does_not_pass_the_ceiling_of_its_target():
    assert projected("mi300x", "a100-sxm-80gb", product(1.0)).seconds == pytest.approx(
        1e15 / 312e12
    )


def test_a_measured_loop_of_instructions_is_not_set_against_a_product():
    source = peakline.load("h100-sxm")
    next(c for c in source.ceilings if c.id == "bf16-matrix").measured = Measured(value=950e12)
    assert projected(source, "mi300x", product()).speedup == pytest.approx(668.4 / 786.5)


def test_a_roofline_draws_it_and_says_who_reaches_it():
    def placed(seconds, **options):
        return peakline.roofline("mi300x", kernels=[product(seconds)], **options)

    usual = placed(1e15 / 660e12)
    assert usual.peak == 1307.4e12
    assert usual.kernels[0].reasons[0].rule == "as-reported"
    assert placed(1e15 / 600e12).kernels[0].reasons[0].rule == "below-roof"
    lines = usual.plot().get_lines()
    assert any(list(line.get_ydata()) == [668.4e12] * 2 for line in lines)
    assert placed(1.0, basis="reported").peak == 668.4e12
    assert not placed(1.0, basis="reported").kernels[0].above_roof
    assert placed(0.7, basis="reported").kernels[0].above_roof
