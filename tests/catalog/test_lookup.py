import re

import pytest

import peakline
from peakline.catalog.lookup import matching_ids
from peakline.catalog.store import described_ids, read_heading


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("h100-sxm", "h100-sxm"),
        ("H100 SXM", "h100-sxm"),
        ("NVIDIA H100 80GB HBM3", "h100-sxm"),
        ("  nvidia_h100_80gb_hbm3\n", "h100-sxm"),
        ("NVIDIA H100 PCIe", "h100-pcie"),
        ("NVIDIA A100-SXM4-80GB", "a100-sxm-80gb"),
        ("Tesla V100-SXM2-32GB", "v100-sxm2"),
        ("TPU v5 lite", "tpu-v5e"),
        ("tpu V5", "tpu-v5p"),
        ("NVIDIA L4", "l4"),
        ("NVIDIA L40", "l40"),
        ("NVIDIA L40S", "l40s"),
        ("NVIDIA A10", "a10"),
        ("NVIDIA A10G", "a10g"),
        ("NVIDIA H20", "h20"),
        ("NVIDIA GeForce RTX 4090", "rtx-4090"),
        ("AMD Instinct MI300X", "mi300x"),
        ("Intel(R) Xeon(R) Platinum 8480+", "xeon-8480-plus"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "rtx-4090-laptop"),
        ("RTX 3090 24GB", "rtx-3090"),
        ("H100 94GB", "h100-nvl"),
        ("TPU v3", "tpu-v3-core"),
        ("tpu_v3", "tpu-v3"),
        ("MI250X", "mi250x"),
        ("AMD-Instinct-MI250X", "mi250x-gcd"),
        ("AMD Instinct MI250X", "mi250x-gcd"),
    ],
)
def test_names(name, device):
    assert peakline.load(name).id == device


@pytest.mark.parametrize(
    "name",
    [
        "L400",
        "NVIDIA GeForce RTX 4090 Ti",
        "NVIDIA GeForce RTX 3050 A Laptop GPU",
        "NVIDIA GeForce RTX 4090 48GB",
        "NVIDIA A100-SXM4-40GB MIG 1g.7gb",
        "NVIDIA A100-SXM4-40GB MIG 1c.3g.20gb",
        "Tesla M4",
        "Apple A16",
        "NVIDIA",
        "",
    ],
)
def test_a_name_never_matches_because_it_contains_another(name):
    assert matching_ids(name) == []


def test_punctuation_does_not_change_what_a_drivers_string_means():
    for string in {each for device in described_ids() for each in read_heading(device).reported}:
        for mark in ("-", "_", " . "):
            spelling = re.sub(r"\W+", mark, string)
            if spelling.lower().replace("_", "-") not in described_ids():
                assert matching_ids(spelling) == matching_ids(string), spelling


def test_a_shared_name_lists_its_devices():
    with pytest.raises(peakline.PeaklineError, match="h100-nvl, h100-pcie, h100-sxm"):
        peakline.load("H100")


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("V100 32GB", "v100-pcie-32gb, v100-sxm2-32gb"),
        ("NVIDIA A30 MIG 3g.18gb", "1g.6gb, 2g.12gb, 4g.24gb"),
    ],
)
def test_the_choices_keep_what_was_asked_for(name, choices):
    with pytest.raises(peakline.PeaklineError, match=f"choose from {choices}"):
        peakline.load(name)


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(peakline.PeaklineError, match="nearest are mi300x"):
        peakline.load("mi3000x")


def test_a_die_has_its_share_and_both_say_which_they_are():
    card, die = peakline.load("mi250x"), peakline.load("mi250x-gcd")
    for basis in ("published", "derived"):
        assert card.peak("fp16", basis=basis) == pytest.approx(2 * die.peak("fp16", basis=basis))
        assert card.bandwidth(basis=basis) == pytest.approx(2 * die.bandwidth(basis=basis))
    assert "whole package" in card.note
    assert "mi250x-gcd" in card.note
    assert "one of the 2" in die.note


def test_changing_a_loaded_machine_changes_no_other():
    peakline.load("h100-sxm").ceilings[0].published.value = 1.0
    assert peakline.load("h100-sxm").peak("fp64") == 33.5e12


def test_suggestions_are_of_the_maker_that_was_named():
    with pytest.raises(peakline.PeaklineError, match=r"nearest are (apple-m\w+[,;] ){3}"):
        peakline.load("Apple M9")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Apple M5 Max", ["apple-m5-max-32-core", "apple-m5-max-40-core"]),
        ("Apple M5 Pro", ["apple-m5-pro"]),
        ("AMD Radeon 8060S Graphics (RADV GFX1151)", ["radeon-8060s"]),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", ["rx-7900-xtx"]),
        ("Intel(R) Arc(tm) A750 Graphics (DG2)", ["arc-a750"]),
        ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", ["radeon-8060s"]),
        ("NVIDIA GeForce GTX 1050 Ti", ["gtx-1050-ti"]),
        ("AMD EPYC 7R13 Processor", ["epyc-7r13"]),
        ("Intel(R) Xeon(R) CPU E5-2686 v4 @ 2.30GHz", ["xeon-e5-2686-v4"]),
        ("Intel(R) Xeon(R) CPU E5-2686 v3 @ 2.00GHz", []),
        ("Intel(R) Xeon(R) 6985P-C CPU @ 2.30GHz", ["xeon-6985p-c"]),
        ("Intel(R) Xeon(R) Platinum 8269CL CPU @ 2.50GHz", []),
        ("AMD Ryzen 9 9950X 16-Core Processor", ["ryzen-9950x"]),
        ("13th Gen Intel(R) Core(TM) i9-13900K", ["core-i9-13900k"]),
        ("GRID T4-8Q", ["t4"]),
        ("GRID A100DX-40C", ["a100-sxm-80gb"]),
        ("GRID A100D-1-10C MIG 1g.10gb", ["a100-pcie-80gb-mig-1g.10gb"]),
    ],
)
def test_the_names_of_clouds_desktops_and_vulkan(name, expected):
    assert matching_ids(name) == expected
    if len(expected) == 1:
        assert peakline.load(name).id == expected[0]


def test_a_vgpu_has_its_own_memory_and_a_warning():
    vgpu = peakline.load("NVIDIA A10-4Q")
    assert vgpu.hardware["memory_bytes"] == 4 << 30
    [warning] = [each for each in vgpu.findings if each.severity == "warning"]
    assert (warning.rule, warning.figures) == ("time-sliced", {"lowest_share": 4 / 24})
    assert peakline.load("GRID T4-16Q") == peakline.load("t4")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("AMD EPYC-Genoa Processor", "epyc-9"),
        ("Intel Xeon Processor (Cascadelake)", "xeon-.2"),
        ("Neoverse-V2", "graviton4"),
    ],
)
def test_a_family_is_refused_with_its_parts(name, part):
    with pytest.raises(peakline.PeaklineError, match=f"names a family.*{part}"):
        peakline.load(name)


@pytest.mark.parametrize("name", ["nvidia turing", "chrome"])
def test_a_word_that_only_contains_a_family_names_none(name):
    with pytest.raises(peakline.PeaklineError, match="neither a catalog device"):
        peakline.load(name)


def test_the_call_that_lists_a_family_works():
    with pytest.raises(peakline.PeaklineError, match=r"peakline\.devices\('genoa'\)"):
        peakline.load("AMD EPYC-Genoa Processor")
    assert peakline.devices("genoa")


def test_a_slash_does_not_make_a_name_a_path():
    with pytest.raises(peakline.PeaklineError, match="neither a catalog device nor a file"):
        peakline.load("AMD RYZEN AI MAX 385 w/ Radeon 8050S")
