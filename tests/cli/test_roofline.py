import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

import peakline
from tests.roofline_cases import HOSTILE_NAMES, LONG_TEMPLATE, measured_cpu, timed_kernels

NODE = ("roofline", "--peak", "2400GFLOP/s", "--bandwidth", "320GB/s")
M, C = "memory", "compute"


@pytest.fixture
def saved(tmp_path):
    measured_cpu(thorough=True).save(tmp_path / "cpu.json")
    return tmp_path / "cpu.json"


@pytest.fixture
def kernel_file(tmp_path):
    rows = [f'"{k.name}",{k.flops},{k.bytes},{k.seconds}' for k in timed_kernels(100)]
    rows.append("long but at its roof,4e12,1e9,10")
    (tmp_path / "kernels.csv").write_text("\n".join(["name,flops,bytes,seconds", *rows]))
    return tmp_path / "kernels.csv"


@pytest.mark.parametrize(
    ("what_if", "ridge", "gigaflops", "bounds"),
    [
        ((), 7.5, [26.6, 64, 134.4, 2400, 2400], [M, M, M, C, C]),
        (("--what-if", "compute=2"), 15, [26.6, 64, 134.4, 2560, 4800], [M, M, M, M, C]),
        (("--what-if", "Bandwidth=2x"), 3.75, [53.1, 128, 268.8, 2400, 2400], [M, M, M, C, C]),
    ],
)
def test_the_classic_kernels_on_a_2400_gigaflop_node(cli, what_if, ridge, gigaflops, bounds):
    document = cli(*NODE, *what_if, "--json").json
    assert document["ridge"] == ridge == document["peak"] / document["bandwidth"]
    assert [round(kernel["attainable"] / 1e9, 1) for kernel in document["kernels"]] == gigaflops
    assert [kernel["bound"] for kernel in document["kernels"]] == bounds
    assert {kernel["achieved"] for kernel in document["kernels"]} == {None}


def test_the_terminal_shows_before_and_after(cli):
    lines = [" ".join(line.split()) for line in cli(*NODE, "--what-if=compute=2").out.splitlines()]
    assert "ridge 7.5 → 15 FLOP/B a kernel below it is memory-bound" in lines
    assert "4 blocked GEMM 8 2.4 TFLOP/s 2.56 TFLOP/s now memory 1.07×" in lines


def test_memory_judges_the_triad(cli):
    assert cli(*NODE, "--memory", "410GB/s", "--json").json["memory"]["share"] == 320 / 410
    text = cli(*NODE, "--memory", "410GB/s").out
    assert "78%" in text
    assert "healthy" in text


def test_memory_is_the_roof_where_nothing_was_measured(cli):
    document = cli("roofline", "--peak", "1TFLOPS", "--memory", "8x DDR5-4800", "--json").json
    assert (document["bandwidth"], document["basis"]) == (pytest.approx(307.2e9), "derived")


@pytest.mark.parametrize(
    ("device", "derived", "published", "depth", "square"),
    [("mi300x", 245.5, 246.7, 246, 737), ("h100-sxm", 295.1, 295.3, 296, 886)],
)
def test_gemm_sizes_on_catalog_devices(cli, device, derived, published, depth, square):
    gemms = [f"--gemm={n}x{n}x{n}" for n in (square - 1, square)]
    document = cli("roofline", device, "--dtype=fp16", "--basis=derived", *gemms, "--json").json
    assert (round(document["ridge"], 1), document["basis"]) == (derived, "derived")
    assert document["gemm"] == {"square": square, "depth": depth}
    assert [kernel["bound"] for kernel in document["kernels"]] == [M, C]
    default = cli("roofline", device, "--json").json
    assert (default["engine"], default["basis"]) == ("matrix", "published")
    assert default["ridge"] == pytest.approx(published, abs=0.2)


def test_every_catalog_device_has_a_roofline(cli):
    assert "--bandwidth" in cli("roofline", "ascend-910b").refusal
    assert "--peak" in cli("roofline", "core-i9-14900k").refusal
    for device in map(peakline.load, {each["id"] for each in peakline.devices()}):
        if any(c.level == "dram" for c in device.ceilings) and any(
            c.dtype for c in device.ceilings
        ):
            assert peakline.roofline(device).ridge > 0, device
        else:
            assert re.search(
                "source gives|unavailable|measure it|ascend", f"{device.id} {device.note}"
            )


def test_sparsity_is_used_only_when_asked_for(cli):
    dense, sparse = (cli("roofline", "h100-sxm", *o, "--json").json for o in ((), ("--sparse",)))
    assert sparse["peak"] / dense["peak"] == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--peak", "2400"), "--peak: '2400' has no unit"),
        (("--peak", "320GB/s"), "is a bandwidth"),
        (("--peak=-1TFLOPS",), "above zero"),
        (("--peak", "nan GFLOP/s"), "not a number"),
        (("--peak", "1e999FLOPS"), "out of range"),
        (("--bandwidth", "5,2 GB/s"), "comma"),
        (("--bandwidth", "320Gb/s"), "bits"),
        (("--bandwidth", "320GB"), "is a size"),
        (("--memory", "DDR5-4800"), "number of channels"),
        (("--kernel", "stencil"), "NAME=INTENSITY"),
        (("--kernel", "=2"), "NAME=INTENSITY"),
        (("--kernel", "a=0,42"), "comma"),
        (("--kernel", "a=-1"), "zero"),
        (("--kernel", "a=inf"), "not a number"),
        (("--kernels", "absent.csv"), "cannot read"),
        (("--gemm", "8x8x8"), "--dtype"),
        (("--gemm", "8x8", "--dtype", "fp16"), "MxNxK"),
        (("--what-if", "compute"), "no factor"),
        (("--what-if", "clock=2"), "compute, bandwidth"),
        (("--what-if", "compute=0"), "above zero"),
        (("--what-if", "compute=2", "--what-if", "compute=3"), "twice"),
        (("--dtype", "fp65"), "unknown dtype"),
        (("--pattern", "scale"), "unknown pattern"),
        (("--threads", "2"), "leave --threads out"),
        (("--plot", "roof.jpg"), ".png, .svg or .pdf"),
        (("--plot", "absent/roof.png"), "cannot write"),
        (("--html", "absent/roof.html"), "cannot write"),
    ],
)
def test_bad_input_is_refused_in_a_line(cli, arguments, message):
    assert message in cli(*NODE, *arguments).refusal


def test_half_a_roof_is_refused(cli):
    assert "--bandwidth" in cli("roofline", "--peak", "1TFLOPS").refusal


def test_a_damaged_or_newer_file_is_refused(cli, saved):
    text = saved.read_text()
    saved.write_text(text[:500])
    assert "damaged" in cli("roofline", saved).refusal
    saved.write_text(text.replace('"format": 2', '"format": 99'))
    assert "upgrade" in cli("roofline", saved).refusal


def test_the_page_never_overwrites_an_input(cli, saved):
    assert "same file as an input" in cli("roofline", saved, "--html", saved).refusal


def test_a_kernel_may_carry_its_unit(cli):
    (kernel,) = cli(*NODE, "--kernel", "a=b=0.5 FLOP/B", "--json").json["kernels"]
    assert (kernel["name"], kernel["attainable"]) == ("a=b", 160e9)


def test_a_long_table_keeps_what_matters_and_counts_the_rest(cli, saved, kernel_file):
    outcome = cli("roofline", saved, "--kernels", kernel_file)
    assert "101  long but at its roof" in outcome.out
    assert "and 81 more kernels" in outcome.out
    assert max(map(cell_len, outcome.out.splitlines())) <= 80
    assert "more kernels" not in cli("roofline", saved, "--kernels", kernel_file, "--top=101").out
    assert len(cli("roofline", saved, "--kernels", kernel_file, "--json").json["kernels"]) == 101


def test_a_large_file_loses_no_kernel(cli, tmp_path):
    names = [f"k{row}" for row in range(12_000)]
    rows = [f"{name},{row},1e9,1" for row, name in enumerate(names)]
    (tmp_path / "many.csv").write_text("\n".join(["name,flops,bytes,seconds", *rows]))
    document = cli(*NODE, "--kernels", tmp_path / "many.csv", "--json").json
    assert [kernel["name"] for kernel in document["kernels"]] == names


def test_names_stay_text_in_the_terminal(cli):
    outcome = cli(*NODE, *(f"--kernel={name}=1" for name in [*HOSTILE_NAMES, LONG_TEMPLATE]))
    for name in filter(str.isprintable, HOSTILE_NAMES):
        assert name in outcome.out
    assert r"\x1b[31mred\nline" in outcome.out
    assert "ComputeForce" in outcome.out
    assert max(map(cell_len, outcome.out.splitlines())) <= 80


def test_the_picture_names_each_roof_and_numbers_each_kernel(cli, saved):
    text = cli("roofline", saved, "--kernel=a=0.1", "--kernel=b=3").out
    rows = [
        line[line.index("┤" if "┤" in line else "│") :] for line in text.splitlines() if "│" in line
    ]
    for label in ("L1", "L2", "L3", "DRAM", "fp64 vector 400 GFLOP/s", "fp32 vector 800 GFLOP/s"):
        assert any(label in row for row in rows), label
    cleared = [row.split(" fp")[0].replace("L1", "  ").replace("L2", "  ") for row in rows]
    (first,), (second,) = (
        [(y, row.index(mark)) for y, row in enumerate(cleared) if mark in row] for mark in "12"
    )
    assert second[0] < first[0]
    assert second[1] > first[1]


def test_files_are_written_beside_json(cli, saved, tmp_path):
    plot, page = tmp_path / "roof.PNG", tmp_path / "roof.html"
    assert cli("roofline", saved, "--plot", plot, "--html", page, "--json").json["ridge"] == 8
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert page.read_text().startswith("<!DOCTYPE html>")


def test_json_loads_no_drawing_library():
    script = (
        "import sys; from peakline.cli.app import run\n"
        f"assert run({[*NODE, '--json']}) == 0\n"
        "assert not {'matplotlib', 'numpy', 'plotext', 'jinja2'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize("count", [1, 200, 401])
def test_the_json_has_every_kernel_however_many_batches_they_take(cli, count):
    kernels = [f"--kernel=[{number}]=1" for number in range(count)]
    document = cli("roofline", "h100-sxm", *kernels, "--json").json
    assert [each["name"] for each in document["kernels"]] == [f"[{n}]" for n in range(count)]
