"""An earlier run, a what-if's predictions, and the file that kernels are saved in."""

import json

import pytest
from msgspec.structs import replace

from peakline import Kernel, roofline
from peakline.importers.formats import read_kernels
from peakline.importers.saved_kernels import save_kernels
from peakline.model.kernel import Nesting
from peakline.report.roofline.geometry import build_scene
from tests.roofline_cases import awkward_kernels, function, measured_cpu
from tests.support import words

NODE = ("roofline", "--peak", "400GFLOP/s", "--bandwidth", "50GB/s")


def moving(name, seconds, **fields):
    return Kernel(**{"name": name, "flops": 1e9, "bytes": 10e9, "seconds": seconds} | fields)


def test_kernels_are_matched_by_name():
    before = [moving("gone", 3), moving("tuned", 6, bytes=40e9), moving("same", 1)]
    now = [moving("same", 1), moving("tuned", 2), moving("new", 1)]
    result = roofline(measured_cpu(), now, before=before)
    speedups = {k.name: k.previous and k.previous.speedup for k in result.kernels}
    assert speedups == {"tuned": 3, "same": 1, "new": None}
    assert build_scene(result).arrows[0] == ((0.025, 1e9 / 6), (0.1, 0.5e9))
    for part in ("1 tuned 6 s 2 s 3.00×", "2.50× as fast", "Only in the earlier run: gone."):
        assert part in words(result)
    assert result.to_records()[0]["previous_seconds"] == 6


def test_namesakes_pair_off_by_dtype_and_then_in_order():
    before = [moving("k", 8, dtype="fp32"), moving("k", 6), moving("k", 4)]
    now = [moving("k", 3), moving("k", 2), moving("k", 1, dtype="fp32")]
    result = roofline(measured_cpu(), now, before=before)
    assert [kernel.previous.seconds for kernel in result.kernels] == [6, 4, 8]


def test_an_arrow_joins_dots_of_one_level():
    result = roofline(measured_cpu(), function(dram=8e9), before=function(seconds=2))
    assert build_scene(result).arrows == {0: ((2 / 24, 1e9), (2 / 24, 2e9))}


def test_an_earlier_run_without_a_common_name_is_a_warning():
    [warning] = roofline(measured_cpu(), moving("a", 1), before=moving("b", 1)).warnings
    assert "before=" in warning


def test_the_command_reads_a_saved_run_and_its_own_json(cli, tmp_path):
    old, new, plot = tmp_path / "old.json", tmp_path / "new.json", tmp_path / "arrows.svg"
    save_kernels(old, [function(seconds=3, dram=32e9, write_allocate={"dram": 8e9})])
    printed = cli(*NODE, "--kernels", old, "--json")
    new.write_text(printed.out)
    assert cli(*NODE, "--kernels", new, "--json").json == printed.json
    save_kernels(old, [function(dram=24e9)])
    document = cli(*NODE, "--kernels", old, "--before", new, "--plot", plot, "--json").json
    previous = document["kernels"][0]["previous"]
    assert (previous["seconds"], previous["speedup"], document["previous"]["speedup"]) == (3, 3, 3)
    assert "earlier run" in plot.read_text()
    assert "an input" in cli(*NODE, "--kernels", old, "--before", new, "--html", new).refusal
    assert "--kernels" in cli(*NODE, "--before", new).refusal


def test_a_saved_file_keeps_every_field(tmp_path):
    nested = replace(function(dram=1), inside=[Nesting(("a", "b"), 0.5)], device="cpu", clock=1e9)
    save_kernels(tmp_path / "k.json", kernels := [*awkward_kernels(), nested])
    assert read_kernels(tmp_path / "k.json").kernels == kernels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"kernel_format": 2, "kernels": {}}', "upgrade"),
        ('{"kernel_format": 1, "kernels": [{"name": "a", "fl', "damaged"),
        (json.dumps({"kernels": [{"name": "a", "flops": "many"}]}), "flops"),
        (json.dumps({"kernels": [{"name": "a", "flops": -1}]}), "flops"),
        ('{"kernels": [' + "[" * 100_000, "damaged"),
    ],
    ids=["newer", "cut", "text", "negative", "deep"],
)
def test_a_bad_file_is_refused(cli, tmp_path, content, message):
    (tmp_path / "k.json").write_text(content)
    assert message in cli(*NODE, "--kernels", tmp_path / "k.json").refusal


def test_a_what_if_predicts_the_kernels_own_rate_and_time():
    result = roofline(measured_cpu(), moving("k", 4), what_if={"bandwidth": 2})
    assert (result.kernels[0].predicted_seconds, result.kernels[0].predicted_rate) == (2, 0.5e9)
    assert "predicted rate predicted time bound after speed-up 1 k 500 MFLOP/s 2 s" in words(result)


def test_a_region_that_only_holds_others_is_charged_with_none_of_their_time():
    solver = Kernel(name="solver", flops=0, bytes=0, seconds=5)
    step = moving("step", 4, inside=[Nesting(("solver",), 4)])
    result = roofline(measured_cpu(), [solver, step], what_if={"bandwidth": 2})
    assert [(k.name, k.saveable, k.predicted_seconds) for k in result.kernels] == [
        ("step", pytest.approx(3.8), 2),
        ("solver", pytest.approx(1), None),
    ]
    assert (result.saveable, result.speedup) == pytest.approx((4.8, 5 / 3))


def test_the_table_ranks_untimed_kernels_by_their_time_at_the_roof():
    result = roofline(measured_cpu(), [moving(f"k{n}", None, bytes=n * 50e9) for n in range(1, 31)])
    assert [kernel.seconds_at_roof for kernel in result.kernels] == list(range(1, 31))
    assert "time at roof 30 k30 " in words(result)
    assert " k10 " not in words(result)


def test_the_classic_kernels_are_called_examples_and_a_copy_attains_bytes(cli):
    assert "1–5 Note: an example" in words(cli(*NODE).out)
    copy = words(cli(*NODE, "--kernel", "copy=0").out)
    assert "copy 0 memory 50 GB/s" in copy
    assert "example" not in copy


def test_the_callers_list_of_kernels_is_left_whole():
    kernels = [moving("a", 1), moving("b", 2)]
    roofline(measured_cpu(), kernels, before=kernels)
    assert [kernel.name for kernel in kernels] == ["a", "b"]
