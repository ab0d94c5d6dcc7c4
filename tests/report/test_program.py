"""What `run` prints of a program."""

import peakline
from peakline.cli.present import present_roofline
from peakline.model.findings import finding
from peakline.model.kernel import LoopProfile


def test_details_say_each_note_once(capsys):
    counts = {"seconds": 1.0, "flops": 1e9, "loaded_bytes": 8e9, "stored_bytes": 0.0}
    counts["traffic"] = {"l1": 8e9, "dram": 1e9}
    loop = LoopProfile(address="solver+0x10", cpu_seconds=1.0, instructions=1e9, **counts)
    kernel = peakline.Kernel(name="sum", threads=1, loops=[loop], **counts)
    result = peakline.roofline("epyc-9654", [kernel])
    assert result.has_loops
    rules = ("still-running", "overlapping-times", "no-time-for-lines", "unpinned")
    result.findings += [finding(rule, f"<{rule}>") for rule in rules]
    present_roofline(result, details=True)
    printed = capsys.readouterr().out
    assert [printed.count(f"<{rule}>") for rule in rules] == [1] * len(rules)
