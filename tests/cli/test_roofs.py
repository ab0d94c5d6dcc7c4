"""Every command takes the same roofs, and passes on the same doubts about them."""

import json
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import peakline
from peakline import Kernel, Measured, PeaklineError
from peakline.api.kernels import gather_kernels
from peakline.model.findings import finding
from peakline.model.kernel import Nesting
from tests.llm_configs import LLAMA_8B
from tests.llm_machines import device
from tests.roofline_cases import awkward_kernels, catalog_cpu, function, measured_cpu, published_gpu
from tests.support import words

STREAM = Kernel(name="stream", flops=1e9, bytes=100e9, seconds=4)  # at 25 GB/s
BUSY = "other processes kept a core busy: stop them"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.csv").write_text("name,flops,bytes,seconds\nstream,1e9,100e9,4\n")
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_8B))


def with_triad(measured):
    """In place of the 50 GB/s of all its cores."""
    machine = measured_cpu()
    next(each for each in machine.ceilings if each.id == "dram-triad-8t").measured = measured
    return machine


def moved_host():
    """Its DRAM gave both 30 and 50 GB/s."""
    return with_triad(Measured(value=50e9, uncertainty=0.4, samples=[30e9, 50e9]))


def busy_host():
    return replace(measured_cpu(), findings=[finding("other-load", *BUSY.split(": "))])


@pytest.mark.parametrize(
    "line",
    [
        "roofline host.json --kernels k.csv",
        "roofline host.json --kernels k.csv --what-if compute=2",
        "compare host.json epyc-9654 --kernels k.csv",
        "compare epyc-9654 host.json",
        "llm config.json host.json",
    ],
)
def test_a_measurements_warning_reaches_every_answer(cli, line):
    busy_host().save("host.json")
    assert cli(*line.split()).err.count(BUSY) == 1
    document = cli(*line.split(), "--json").json
    assert document["findings"][0]["rule"] == "other-load"
    assert document["warnings"][0].endswith(BUSY)


def test_a_warning_stands_beside_the_roofs_and_above_the_plot(tmp_path):
    result = peakline.roofline(busy_host(), STREAM)
    assert result.roofs.memory.findings == ("other-load",)
    assert "doubts 1 warning" in words(repr(result))
    result.save_html("page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.index(BUSY) < page.index("<figure")


def test_an_assumed_variant_is_said_where_it_decides(cli):
    text = words(cli("llm", "config.json", "AMD Radeon RX 9060 XT", "--weights", "8.5bit").out)
    assert "That size was assumed: it fits the variant with more memory" in text
    assert "such devices" not in text
    assert "16 GB" in cli("compare", "l4", "AMD Radeon RX 9060 XT").out


def test_a_range_that_could_change_the_verdict_is_given():
    (kernel,) = peakline.roofline(moved_host(), STREAM).kernels
    assert kernel.share_of_roof_range == pytest.approx((0.5, 25 / 30))
    assert "between 50% and 83%" in kernel.advice
    (slow,) = peakline.roofline(moved_host(), replace(STREAM, seconds=40)).kernels
    assert [each.rule for each in slow.reasons] == ["below-roof"]


def test_a_speedup_has_the_range_of_its_roofs():
    result = peakline.compare(moved_host(), catalog_cpu(), kernels=STREAM)
    target = result.projection[1]
    assert (target.speedup, *target.speedup_range) == pytest.approx(
        (6.4, 6.4 / 1.67, 1.67 * 320 / 30)
    )
    assert target.seconds_range == pytest.approx((4 * 30 / 320 / 1.67, 1.67 * 4 / 6.4))
    assert "Expect 3.8× to 18×" in words(str(result))
    back = peakline.compare(measured_cpu(), moved_host(), kernels=STREAM).projection[1]
    assert back.speedup_range == pytest.approx((0.6, 1))
    assert "may be 0.60× to 1.00×" in words(
        str(peakline.compare(measured_cpu(), moved_host(), kernels=STREAM))
    )
    steady = peakline.compare(catalog_cpu(), measured_cpu(), kernels=STREAM).projection[1]
    assert steady.speedup_range is None


def test_a_what_if_has_a_range_where_the_bound_may_turn():
    near_ridge = Kernel(name="k", flops=400e9, bytes=60e9, seconds=4)
    result = peakline.roofline(moved_host(), near_ridge, what_if={"bandwidth": 2})
    assert (result.speedup, *result.speedup_range) == pytest.approx((1.2, 1.2, 2))


def test_a_machines_bandwidth_is_that_of_its_roofline():
    machine = measured_cpu()
    for ceiling in (each for each in machine.ceilings if each.id == "l2-read-8t"):
        ceiling.derived = peakline.Derived(value=1e12)
    assert machine.bandwidth("l2") == peakline.roofline(machine).roofs.levels["l2"].roof.value


def test_a_roofline_and_a_projection_take_one_stand_in():
    gemm = Kernel(name="gemm", flops=1e14, bytes=1e10, seconds=1.2, dtype="bf16")
    result = peakline.roofline("v100-sxm2", gemm)
    source = peakline.compare("v100-sxm2", "h100-sxm", kernels=gemm, basis="published").projection[
        0
    ]
    assert (result.kernels[0].peak, result.kernels[0].dtype) == (source.peak, "fp16")
    assert "substitute-roof" in [each.rule for each in result.findings]


@pytest.mark.parametrize("threads", [1, 3, 500])
@pytest.mark.parametrize("machine", ["epyc-9654", measured_cpu()])
def test_the_threads_of_an_option_and_of_a_kernel_meet_one_roof(machine, threads):
    chosen = peakline.roofline(machine, STREAM, threads=threads)
    (own,) = (result := peakline.roofline(machine, replace(STREAM, threads=threads))).kernels
    assert (chosen.peak, chosen.bandwidth) == (own.peak, own.bandwidth)
    assert chosen.warnings == result.warnings


def test_a_gpu_has_no_roofs_by_thread():
    with pytest.raises(PeaklineError, match="leave threads= out"):
        peakline.roofline("h100-sxm", threads=1)


def test_merged_runs_give_one_answer_in_any_order():
    runs = [measured_cpu(("l1", "l2")), measured_cpu(), with_triad(Measured(value=30e9))]
    for order in (runs, runs[::-1]):
        source, target = peakline.compare(
            order, catalog_cpu(), kernels=STREAM, merge=True
        ).projection
        assert source.bandwidth == 40e9
        assert target.speedup_range == pytest.approx((320 / 50 / 1.67, 1.67 * 320 / 30))


def test_a_rooflines_json_gives_its_kernels_back_whole(cli, tmp_path):
    from peakline.importers.saved_kernels import save_kernels

    kernels = [
        *awkward_kernels(),
        function(l2=9e9, dram=1e9),
        Kernel(name="outer", seconds=5),
        replace(STREAM, inside=[Nesting(("outer",), 4)], working_set=1e3, clock=1e9),
        replace(STREAM, name="on a GPU", device="gpu", dtype="bf16"),
    ]
    save_kernels("saved.json", kernels)
    measured_cpu().save("host.json")
    first = cli("roofline", "host.json", "--kernels", "saved.json", "--json")
    (tmp_path / "again.json").write_text(first.out)
    before, after = (
        {kernel.name: kernel for kernel in gather_kernels(file)[0]}
        for file in ("saved.json", "again.json")
    )
    assert after == before


def test_each_dtype_of_a_mix_is_projected_with_its_own_flop():
    mix = {"fp64": {"256": 10e12}, "fp32": {"256": 60e12}}
    kernel = Kernel(name="mixed", bytes=1, flop_mix=mix)
    source, target = peakline.compare(published_gpu(), catalog_cpu(), kernels=kernel).projection
    assert (source.seconds, target.seconds) == pytest.approx((1 + 3, 10 + 30))


def test_a_kernel_meets_its_own_pattern_on_the_target():
    writing = replace(STREAM, pattern="write", seconds=None)
    target = peakline.compare(catalog_cpu(), measured_cpu(), kernels=writing).projection[1]
    assert target.seconds == pytest.approx(100e9 / 30e9)


def test_python_is_told_keywords_and_the_command_line_flags(cli):
    with pytest.raises(PeaklineError, match=r"^context= is"):
        peakline.llm(LLAMA_8B, context=[1, 2])
    assert "--context is" in cli("llm", "config.json", "--context", "1,2").refusal


def test_a_comparison_prints_its_report():
    assert "bf16 matrix" in str(peakline.compare("h100-sxm", "mi300x"))


def test_a_kernel_takes_units():
    kernel = Kernel(name="k", flops=48e6, bytes="24MB", seconds="2min")
    assert (kernel.bytes, kernel.seconds, kernel.intensity) == (24e6, 120, 2)


def test_a_dataframe_is_read_as_its_csv_would_be():
    class Frame:
        """What is used of pandas.DataFrame, which is no dependency."""

        index = SimpleNamespace(name=None)

        def to_csv(self, path, index):
            path.write_text("name,flops,bytes,time_ms\na,1,1e9,40.0\nb,1,2e9,\n")

    frame = Frame()
    result = peakline.roofline(measured_cpu(), frame)
    assert [(k.name, k.share_of_roof) for k in result.kernels] == [("a", 0.5), ("b", None)]
    assert peakline.compare(measured_cpu(), catalog_cpu(), kernels=frame).projection


def test_a_page_never_replaces_its_input(tmp_path):
    with pytest.raises(PeaklineError, match="same file as an input"):
        peakline.roofline("h100-sxm", "k.csv").save_html("k.csv")
    assert (tmp_path / "k.csv").read_text().startswith("name,")


def test_an_earlier_run_given_as_an_iterator_is_not_overwritten(tmp_path):
    (old := tmp_path / "old.csv").write_text(table := "name,flops,bytes,seconds\na,1e9,1e9,1\n")
    kernel = peakline.Kernel(name="a", flops=1e9, bytes=1e9, seconds=0.5)
    result = peakline.roofline("h100-sxm", [kernel], before=tmp_path.glob("*.csv"))
    with pytest.raises(peakline.PeaklineError):
        result.save_html(old)
    assert old.read_text() == table


def test_the_memory_roof_names_the_memory_that_it_is_derived_from(cli):
    text = words(cli("roofline", "epyc-9654", "--memory", "24x DDR5-6400").out)
    assert "460.8 GB/s DRAM, derived, 12x DDR5-4800" in text


def test_a_measured_link_is_preferred_like_any_other_roof():
    machine = peakline.load("8x h100-sxm")
    link = next(each for each in machine.ceilings if each.level == "interconnect")
    link.measured = Measured(value=300e9)
    kernel = peakline.Kernel(name="a", flops=0, bytes=3e9, seconds=0.02, level="interconnect")
    results = (peakline.roofline(machine, [kernel], basis=basis) for basis in (None, "published"))
    assert [each.kernels[0].bandwidth for each in results] == [300e9, 450e9]


@pytest.mark.parametrize(("basis", "rate"), [(None, 5e8), ("published", 1e9)])
def test_a_models_link_is_on_the_basis_that_was_asked_for(basis, rate):
    machine = device("bf16", link=1e9, count=4)
    machine.ceilings[-1].measured = Measured(value=5e8)
    (plan,) = peakline.llm(LLAMA_8B, machine, context=100, batch=256, basis=basis).plans
    assert plan.decode_tokens_per_second == pytest.approx(rate / (64 * 4096 * 2))
