"""`peakline show` answers first, and keeps the evidence for --explain."""

import re
from pathlib import Path

import pytest

import peakline
from peakline.catalog.store import device_ids
from peakline.model.findings import RULES
from peakline.report.machine.notes import finding_notes
from tests.support import words


def test_findings_take_a_line_each_and_superseded_ones_share_one(cli):
    notes = words(cli("show", "h100-sxm").out).split(" note ")[1:]
    assert notes == [
        "the published peaks assume 2 clocks, from 1.830 GHz to 1.980 GHz",
        "fp64 matrix cannot be derived from documented parts",
        "5 more findings about other documents than those used here",
        "--explain gives every finding in full, with the sources",
    ]


@pytest.mark.parametrize(
    ("device", "line"),
    [
        ("b200", "the parts miss tf32 matrix sparse and 5 more by up to +8.3%"),
        ("b200", "another source differs on DRAM by +3.9%"),
        ("tpu-v6e", "bf16 matrix needs 3.502 GHz, beyond any documented clock"),
    ],
)
def test_a_line_has_the_findings_figure(cli, device, line):
    assert line in cli("show", device).out


def test_every_catalog_note_fits_a_line_and_no_gap_in_the_table_goes_unsaid():
    for device in device_ids():
        machine = peakline.load(device)
        lines = list(finding_notes(machine))
        assert all(len(f"note  {line}") <= 80 for line in lines if "assume" not in line), lines
        both = [each for each in machine.ceilings if each.published and each.derived]
        missed = {
            id for each in machine.findings if each.rule == "mismatch" for id in each.ceilings
        }
        if any(abs(c.derived.value / c.published.value - 1) > 0.03 for c in both if c.id in missed):
            assert any(line.startswith("the parts miss") for line in lines), device


def test_explain_gives_every_finding_formula_and_source(cli):
    machine, text = peakline.load("h100-sxm"), words(cli("show", "h100-sxm", "--explain").out)
    assert all(f"{each.text} {each.known}" in text for each in machine.findings)
    assert all(each.derived.formula in text for each in machine.ceilings if each.derived)
    assert all(claim.source.title in text for each in machine.ceilings for claim in each.claims)


def test_one_peak_has_one_spelling_and_one_mark(cli, tmp_path):
    plot = tmp_path / "roof.svg"
    roofline = ("roofline", "h100-sxm", "--dtype", "fp8")
    assert cli(*roofline, "--plot", plot).code == 0
    page = peakline.load("h100-sxm")._repr_html_()
    tables = (cli("show", "h100-sxm").out, cli("compare", "h100-sxm", "mi300x").out)
    for text in (*tables, cli(*roofline).out, plot.read_text(), page):
        assert re.search(r"1978\.9( TFLOP/s)?\^", text)
        assert "^ second-hand" in words(text)
        assert "PFLOP/s" not in text


def test_the_plot_never_overwrites_the_machine(cli, tmp_path):
    peakline.load("h100-sxm").save(path := tmp_path / "machine.svg")
    assert "same file as an input" in cli("show", path, "--plot", path).refusal


def test_every_rule_is_documented_with_its_severity():
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    rows = re.findall(r"^- `([a-z-]+)`(?: \((note)\))?: \S", page, re.M)
    documented = sorted((name, severity or "warning") for name, severity in rows)
    assert documented == sorted((name, rule.severity) for name, rule in RULES.items())
