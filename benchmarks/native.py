"""How right `peakline run` is, and what it costs beside Callgrind. Needs gcc and valgrind.

usage: native.py [accuracy|cost] [CASE...]

Counts and rates are set beside the program's own formula and the timer of a twin without
peakline, and traffic beside a run that is modelled from start to end. The exit code is 1 if a
figure misses its limit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.schedule import Method
from peakline.workloads.native.messages import Request
from peakline.workloads.native.observe import observed
from peakline.workloads.native.process.launch import Program

STEADY = ("triad_l1", "triad_l2", "triad_l3", "triad_dram", "stencil", "spmv")
CASES = (*STEADY, "branchy", "tiny", "calls", "mixed")
SECONDS, NOTABLE, ROUNDS = 2.2, 0.05, 7
TOTAL_LIMIT, FLOP_LIMIT, RATE_LIMIT, TRAFFIC_LIMIT = 0.02, 0.04, 0.1, 0.1
CALLGRIND_SHARE = 0.02  # of the work: all of it would take too long
MODEL_SHARE = 0.15
PEAKLINE = [sys.executable, "-m", "peakline"]


def timed(command):
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return output, time.perf_counter() - start


def rows_in(output):
    """Each function's FLOP and seconds."""
    rows = map(str.split, output.splitlines())
    return {name: (float(flops), float(seconds)) for name, flops, seconds in rows}


def scale_for(program, case):
    rows = rows_in(timed([program, case, "0.2"])[0])
    return SECONDS * 0.2 / sum(seconds for _, seconds in rows.values())


def under_run(command, machine):
    output, seconds = timed([*PEAKLINE, "run", "--machine", machine, "--json", "--", *command])
    return {each["name"]: each for each in json.loads(output)["kernels"]}, seconds


def beside_a_twin(command, machine):
    """The two take turns, as a shared host's speed can halve from one second to the next."""
    with tempfile.TemporaryDirectory() as folder:
        fifos = [f"{folder}/{name}" for name in ("twin", "profiled")]
        for fifo in fifos:
            os.mkfifo(fifo)
        with subprocess.Popen([*command, *fifos], stdout=subprocess.PIPE, text=True) as twin:
            Path(fifos[0]).write_text("x")
            kernels, _ = under_run([*command, *fifos[::-1]], machine)
            return rows_in(twin.communicate()[0]), kernels


def traffic_error(command, kernel):
    """The worst, over the levels that get a tenth of what it loads and stores."""
    program = Program([*command[:2], str(float(command[2]) * MODEL_SHARE)], dict(os.environ))
    request = Request("native", program, method=Method(always=Mode.MODELLED))
    with observed(request, subprocess.DEVNULL) as seen:
        full = next(each for each in seen.recording.kernels if each.name == kernel["name"])
    errors = [
        kernel["traffic"].get(level, 0) / kernel["flops"] / (amount / full.flops) - 1
        for level, amount in full.traffic.items()
        if amount > 0.1 * full.traffic["l1"]
    ]
    return worst(errors)


def accuracy(command, machine):
    """The worst count of some rounds, and their median rate."""
    rounds = [beside_a_twin(command, machine) for _ in range(ROUNDS)]
    own, runs = zip(*rounds, strict=True)
    work = sum(flops for flops, _ in own[0].values())
    total = worst(sum(k["flops"] or 0 for k in kernels.values()) / work - 1 for kernels in runs)
    met = abs(total) <= TOTAL_LIMIT
    for name, (flops, seconds) in own[0].items():
        if seconds < NOTABLE * sum(each for _, each in own[0].values()):
            continue
        count = worst(kernels[name]["flops"] / flops - 1 for kernels in runs)
        theirs = [flops / each[name][1] for each in own]
        rate = median(rate_of(run, name) / each for run, each in zip(runs, theirs, strict=True)) - 1
        traffic = traffic_error(command, runs[0][name]) if command[1] in STEADY else None
        label = name if name == command[1] else f"{command[1]}: {name}"
        figures = [total, count, rate, max(theirs) / min(theirs) - 1, traffic]
        cells = " | ".join("" if each is None else f"{each:+.1%}" for each in figures)
        print(f"| {label} | {cells} |", flush=True)
        met &= abs(count) <= FLOP_LIMIT and abs(rate) <= RATE_LIMIT
        met &= abs(traffic or 0) <= TRAFFIC_LIMIT
    return met


def worst(errors):
    return max(errors, key=abs)


def rate_of(kernels, name):
    """The program's timer cannot tell a tiny function from its caller."""
    caller = kernels.get(f"{name}_caller", {"seconds": 0})
    return kernels[name]["flops"] / (kernels[name]["seconds"] + caller["seconds"])


def callgrind(command, whole):
    """Its start, and each function's time on the program's timer, scaled to the `whole` rows."""
    tool = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={os.devnull}", "--cache-sim=yes"]
    output, wall = timed([*tool, *command[:2], str(float(command[2]) * CALLGRIND_SHARE)])
    part = rows_in(output).items()
    return wall + sum(seconds * (whole[name][0] / flops - 1) for name, (flops, seconds) in part)


def cost(command, machine):
    (output, native), (_, ours) = timed(command), under_run(command, machine)
    limit, peer = 1.5 * native + 4.5, callgrind(command, rows_in(output))
    print(f"| {command[1]} | {native:.1f} s | {ours:.1f} s | {limit:.1f} s | {peer:.0f} s |")
    return ours <= limit


HEADINGS = {
    accuracy: ("Total FLOP", "FLOP", "Rate", "Spread alone", "Traffic"),
    cost: ("Alone", "`run`", "Limit", "Callgrind with caches"),
}


def main(words):
    parts = [part for part in HEADINGS if part.__name__ in words] or list(HEADINGS)
    cases, met = [case for case in CASES if case in words] or CASES, []
    with tempfile.TemporaryDirectory() as folder:
        program, machine = f"{folder}/native", f"{folder}/host.json"
        flags = ["-O3", "-g", "-march=x86-64-v3", "-fopenmp"]  # Valgrind has no AVX-512
        timed(["gcc", *flags, Path(__file__).with_suffix(".c"), "-o", program])
        timed([*PEAKLINE, "measure", "--quick", "-o", machine])
        commands = [[program, case, str(scale_for(program, case))] for case in cases]
        for part in parts:
            print(f"\n| | {' | '.join(HEADINGS[part])} |\n|---|{'--:|' * len(HEADINGS[part])}")
            met += [part(command, machine) for command in commands]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
