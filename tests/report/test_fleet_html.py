import re
import subprocess
import sys

from pytest import approx  # noqa: PT013

import peakline
from peakline.analysis.health.result import Flag
from peakline.report.fleet.html import fleet_page
from peakline.report.fleet.names import Names
from peakline.report.fleet.strips import distribution
from peakline.report.fleet.wording import cases
from tests.fleets import fleet
from tests.report.pages import A4_PIXELS, PHONE, centre, cut_off, is_dark, smallest_label


def test_on_a_phone_in_the_dark_and_on_paper(show):
    health = peakline.check(fleet(30, faults={2: {"memory": 0.8}}, prefix="<img src=x>"))
    page = show(fleet_page(health), color_scheme="dark", **PHONE)
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert cut_off(page, "td, th, p, svg text") == []
    assert page.get_by_role("cell", name="2.4 TFLOP/s").first.is_visible()
    assert smallest_label(page, "#strips") >= 11
    assert is_dark(page)

    x, y = centre(page.locator(".strip circle.failed").last)
    page.touchscreen.tap(x + 8, y + 5)
    name, figures, outcome = page.get_by_role("status").inner_text().splitlines()
    assert (name, figures) == ("<img src=x>0002", "DRAM triad 256 GB/s, 80.0% of the median")
    assert outcome.startswith("failed: ")
    assert x == approx(centre(page.locator(".axis text", has_text="80%"))[0], abs=1)

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    assert (cut_off(page, "td, th"), is_dark(page)) == ([], False)


def test_a_doubted_machine_does_not_pass_where_it_is_far_below_the_others():
    health = peakline.check(fleet(9, faults={2: {"memory": 0.5}}))
    health.inconclusive, health.failures = health.failures[:1], []
    health.groups[0].machines[2].bars = {"DRAM": 0.95}  # as a disturbed run has
    dots = [dot for strip in distribution(health, Names(health))[0] for dot in strip.dots]
    assert [dot.status for dot in dots if dot.share < 0.9] == ["inconclusive"] * 2
    assert {dot.status for dot in dots if dot.share >= 0.9} == {"passed"}


def test_a_disturbed_machine_leads_the_inconclusive_ones():
    health = peakline.check(fleet(3))
    common = {"file": None, "device": None, "time": None, "ceiling": "dram-triad-56t", "cause": ""}
    health.inconclusive = [
        Flag(host="n0000", value=1e9, shortfall=0.5, **common),
        Flag(host="n0001", value=1e9, shortfall=0.1, disturbed=True, **common),
    ]
    assert [case.name for case in cases(health, Names(health))[1]] == ["n0001", "n0000"]


def test_the_page_needs_no_matplotlib():
    script = "import sys, peakline.report.fleet.html; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_axis_has_round_ticks_up_to_its_edges():
    def ticks(**options):
        page = fleet_page(peakline.check(fleet(9, **options)))
        return re.findall(r'text-anchor="middle">([\d.]+)%', page)

    assert ticks() == ["94", "96", "98", "100", "102", "104"]
    assert ticks(faults={2: {"memory": 0.5}}) == ["50", "60", "70", "80", "90", "100"]
