import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import peakline
from peakline import Ceiling, Machine, Measured, Published
from peakline.catalog.systems import systems
from peakline.derive.totals import total_of


def rules(machine):
    return [each.rule for each in machine.findings if each.rule.startswith("excess-")]


@pytest.mark.parametrize(
    "text",
    ["8x h100-sxm", "8 x H100 SXM", "8×h100-sxm", " 8X  h100-sxm ", "8*h100-sxm", "h100-sxm x8"],
)
def test_a_count_as_people_type_it(text):
    node = peakline.load(text)
    assert (node.id, node.hardware["count"], node.hardware["units"]) == ("8x h100-sxm", 8, 1056)
    assert node.peak("bf16") == pytest.approx(8 * 989.4e12)
    assert node.bandwidth() == pytest.approx(8 * 3352e9)


@settings(max_examples=25)
@given(st.integers(1, 10**6), st.sampled_from(["mi250x", "epyc-9654", "tpu-v4", "l4"]))
def test_every_total_is_the_product_of_its_terms(count, name):
    one, many = peakline.load(name), peakline.load(f"{count:,}x {name}")
    for single, total in zip(one.ceilings, many.ceilings, strict=True):
        factor = 1 if single.level in ("interconnect", "pcie") else count
        if single.published:
            assert total.published.value == pytest.approx(factor * single.published.value)
            assert total.published.low <= total.published.value <= total.published.high
        if single.derived:
            product = 1.0
            for term in total.derived.terms:
                product *= term.value
            assert product == pytest.approx(total.derived.value)
            assert product == pytest.approx(factor * single.derived.value)


def test_capacity_and_power_add_up_and_the_link_does_not():
    link = Ceiling(kind="bandwidth", level="interconnect", published=Published(value=450e9))
    one = Machine(id="a", name="A", hardware={"memory_bytes": 80, "power": 700}, ceilings=[link])
    nodes = total_of(total_of(one, 8), 2)
    assert nodes.hardware == {"memory_bytes": 1280, "power": 11200, "count": 16}
    assert nodes.bandwidth("interconnect") == 450e9
    assert one.hardware == {"memory_bytes": 80, "power": 700}


def test_a_count_of_a_measured_host_leaves_one_core_alone(tmp_path):
    ceilings = [
        Ceiling(
            kind="bandwidth", level="dram", pattern="triad", threads=n, measured=Measured(value=v)
        )
        for n, v in ((1, 20e9), (4, 50e9))
    ]
    Machine(id="h", name="H", kind="cpu", ceilings=ceilings).save(tmp_path / "h.json")
    hosts = peakline.load(f"3x {tmp_path / 'h.json'}")
    assert {c.id: c.measured.value for c in hosts.ceilings} == {
        "dram-triad-1t": 20e9,
        "dram-triad-12t": 150e9,
    }


def test_a_system_is_saved_and_its_id_loads(tmp_path):
    node = peakline.load("2x EPYC 9654+16x ddr5 4400")
    node.save(tmp_path / "node.json")
    assert peakline.load(tmp_path / "node.json") == node == peakline.load(node.id)


@pytest.mark.parametrize(
    ("text", "bandwidth", "cuts"),
    [
        ("2x epyc-9654", 921.6e9, []),
        ("2x epyc-9654 + 24x DDR5-4800", 921.6e9, []),
        ("2x epyc-9654 + 16x DDR5-4000", 512e9, []),
        ("2x Xeon 8480+ + 16x DDR5-4400", 563.2e9, []),
        ("2x epyc-9654 + 700GB/s", 700e9, []),
        ("2x epyc-9654 + 25x DDR5-4800", 921.6e9, ["excess-channels"]),
        ("epyc-9654 + 24x DDR5-4800", 460.8e9, ["excess-channels"]),
        ("epyc-9654 + 12x DDR5-5600", 460.8e9, ["excess-memory-speed"]),
        ("epyc-9654 + 24x DDR5-5600", 460.8e9, ["excess-channels", "excess-memory-speed"]),
        ("epyc-9654 + 6x DDR5-5600", 230.4e9, ["excess-memory-speed"]),
    ],
)
def test_memory(text, bandwidth, cuts):
    node = peakline.load(text)
    assert node.bandwidth() == pytest.approx(bandwidth)
    assert rules(node) == cuts


def test_an_accelerated_node_has_its_accelerators_ceilings():
    node = peakline.load("2x epyc-7742 + 16x DDR4-3200 + 8x a100-sxm-40gb")
    assert node.ceilings == peakline.load("8x a100-sxm-40gb").ceilings
    assert "EPYC 7742" in node.note


@pytest.mark.parametrize(
    ("text", "teraflops"),
    [("11,200x epyc-7742", 25_804), ("12960x Xeon 8480+", 46_371), ("158976x a64fx", 537_212)],
    ids=["ARCHER2", "MareNostrum 5 GPP", "Fugaku"],
)
def test_top500_rpeak(text, teraflops):
    assert peakline.load(text).peak("fp64") == pytest.approx(teraflops * 1e12, rel=0.005)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0x l4", "1 to 10,000,000 devices"),
        ("9" * 40 + "x l4", "1 to 10,000,000 devices"),
        ("2.5x l4", "whole number"),
        ("-2x l4", "whole number"),
        ("2x 4x l4", "'4x l4' is neither"),
        ("8x h100", "choose from 8x h100-"),
        ("2x l4 + 2x t4", "one kind each"),
        ("l4 + 8x DDR5-4800", "a memory and no CPU"),
        ("2x epyc-9654 + DDR5-4800", "needs the number of channels"),
        ("2x epyc-9654 + 24x 64GB DDR5-4800", "is not a memory"),
        ("2x2.json", "cannot read 2x2.json"),
        ("2x absent.json", "cannot read absent.json"),
    ],
)
def test_refusals(cli, text, message):
    assert message in cli("show", "--", text).refusal


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("p5.48xlarge", "8x h100-sxm"),
        ("ml.p4de.24xlarge", "8x a100-sxm-80gb"),
        ("AWS p3dn.24xlarge", "8x v100-sxm2 32GB"),
        ("a3-ultragpu-8g", "8x h200-sxm"),
        ("Standard_ND96isr_MI300X_v5", "8x mi300x"),
        ("TPU v5p-128", "64x tpu-v5p"),
        ("v5e-16", "16x tpu-v5e"),
        ("NVIDIA DGX H100", "8x h100-sxm"),
        ("HGX B200", "8x b200"),
        ("GB300 NVL72", "72x gb300"),
        ("Frontier", "4x mi250x"),
        ("LUMI-G node", "4x mi250x"),
        ("lumi-c", "2x epyc-7763"),
        ("polaris", "4x a100-sxm-40gb"),
        ("16x DGX H100", "128x h100-sxm"),
    ],
)
def test_a_named_system_is_its_parts(name, parts):
    named, counted = peakline.load(name), peakline.load(parts)
    assert named.bandwidth() == pytest.approx(counted.bandwidth())
    for key in ("count", "memory_bytes", "power"):
        assert named.hardware.get(key) == counted.hardware.get(key)


def test_every_system_loads_by_its_id_and_has_a_traceable_source():
    for system in systems():
        assert peakline.load(system.id).id == system.id
        assert system.source.url or not system.source.verified


def test_a_name_of_unlike_systems_lists_them_unless_the_answer_is_one(cli):
    assert "choose from lumi-c, lumi-g" in cli("show", "LUMI").refusal
    assert cli("peak", "DGX A100", "--dtype", "bf16", "--json").json["value"] == 8 * 312e12


def test_systems_are_listed_and_suggested(cli):
    listed = cli("devices", "aws h100", "--json").json
    assert {"p5.48xlarge": "system"}.items() <= {e["id"]: e["kind"] for e in listed}.items()
    assert "p5.48xlarge" in cli("show", "p5.24xlarge").refusal
