"""`peakline run` as users start it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import peakline
from peakline.api import host
from peakline.model.findings import finding
from tests.support import need_program

PEAKLINE = [sys.executable, "-m", "peakline"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(machine):
    def running(*words, under=(), code=0, **options):
        command = [*under, *PEAKLINE, "run", "--machine", machine, "--json", *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == code, done.stderr
        document = json.loads(done.stdout)
        return {kernel["name"]: kernel for kernel in document["kernels"]}, document, done.stderr

    return running


@pytest.fixture
def jobs(build):
    return build("jobs.c")


def rules(document):
    return [each["rule"] for each in document["findings"]]


def printed_flops(output):
    return pytest.approx(int(output.splitlines()[0]), rel=0.02)


@pytest.mark.parametrize("denied", ["nothing", "perf"])
@pytest.mark.alone
def test_times_and_counts_with_input_from_a_pipe(build, run, denied):
    command = ["env", build("phases.c"), "-", "jit"]
    kernels, document, err = run("--", *command, under=[build("deny.c"), denied], input="200\n")
    longer, shorter, jit = (kernels[name] for name in ("longer", "shorter", "[JIT code]"))
    assert (longer["flops"], shorter["flops"]) == pytest.approx((600e6, 200e6), rel=0.04)
    assert (longer["threads"], list(longer["flop_mix"]["fp64"])) == (1, ["scalar"])
    assert longer["seconds"] == pytest.approx(3 * shorter["seconds"], rel=0.3)
    own_clock = float(err.partition("jit ")[2].split()[0])
    assert jit["seconds"] == pytest.approx(own_clock, rel=0.15, abs=0.025)
    assert (jit["flops"], "generated at run time" in jit["incomplete"]) == (None, True)
    assert sum(each["seconds"] for each in kernels.values()) < 1.02 * document["wall_seconds"]
    assert document["exit_status"] == 0


@pytest.mark.parametrize(("denied", "row"), [("ptrace", "longer"), ("perf,ptrace", "phases")])
def test_without_ptrace_there_is_a_time_and_the_reason(build, run, denied, row):
    kernels, *_ = run(build("phases.c"), "30", under=[build("deny.c"), denied])
    kernel = kernels.get(row) or kernels["phases"]  # this host may deny perf_event_open too
    assert (kernel["flops"], kernel["seconds"] > 0) == (None, True)
    assert "ptrace is denied" in kernel["incomplete"]


@pytest.mark.parametrize("job", ["restart", "append", "noclobber", "seeded", "deadline"])
def test_a_program_that_is_not_the_same_twice_runs_once(jobs, run, job):
    kernels, _, err = run(jobs, job)
    assert kernels["step"]["flops"] == printed_flops(err)
    lines = {path.name: path.read_text().count("\n") for path in Path().iterdir()}
    assert lines.get("series", 100) == 100
    assert lines.get("rows", 1) == 1


def test_input_is_read_by_the_program_alone(jobs, machine):
    under = " ".join([*PEAKLINE, "run --json --machine", machine, jobs])
    script = f"""{under} list <(echo 40000 20000)
        mkfifo named; echo 30000 > named & {under} list named
        printf '10000\\n20000\\n' | while read n; do {under} plain $n; done"""
    done = subprocess.run([need_program("bash"), "-c", script], capture_output=True, text=True)
    documents = json.loads("[" + done.stdout.replace("}\n{", "},{") + "]")
    totals = [sum(each["flops"] or 0 for each in document["kernels"]) for document in documents]
    assert totals == pytest.approx([4000 * n for n in (60000, 30000, 10000, 20000)], rel=0.02)


def test_what_is_typed_is_counted(jobs, run):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"70000\n")
    kernels, *_ = run(jobs, "ask", stdin=terminal)
    assert kernels["step"]["flops"] == pytest.approx(4000 * 70000, rel=0.02)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.alone
def test_each_levels_bytes_by_default_and_a_saved_run(build, machine):
    command, inner = [build("loops.c"), "5000", "stencil"], 5000 * 398**2
    result = peakline.run(command, machine, output="saved.json")
    stencil = next(kernel for kernel in result.kernels if kernel.name == "stencil")
    assert stencil.flops == pytest.approx(4 * inner, rel=0.01)
    assert stencil.stored_bytes == pytest.approx(8 * inner, rel=0.03)
    # The model sees only bursts. A stream that it lost would be a third of the traffic.
    assert stencil.traffic["l2"] == pytest.approx(24 * inner, rel=0.1)
    assert stencil.write_allocate["l2"] == pytest.approx(8 * inner, rel=0.1)
    assert stencil.loaded_bytes > 2.9 * stencil.stored_bytes
    assert stencil.traffic["l1"] == stencil.loaded_bytes + stencil.stored_bytes
    assert "dram" in stencil.traffic
    record = json.loads(Path("saved.json").read_text())["run"]
    assert (record["command"], record["exit_status"]) == (command, 0)
    assert (record["host"], record["time"][:2]) == (os.uname().nodename, "20")
    again = peakline.roofline(machine, "saved.json", before="saved.json")
    assert next(each for each in again.kernels if each.name == "stencil").previous.speedup == 1
    assert "modelled-traffic" in [each.rule for each in again.findings]


def test_a_brief_program_gets_no_level_and_the_remedy(build, run):
    kernels, document, _ = run(build("loops.c"), "40", "stencil")
    assert (kernels["stencil"]["estimated"], kernels["stencil"]["flops"]) == (0, 40 * 4 * 398**2)
    assert list(kernels["stencil"]["traffic"]) == ["l1"]
    assert any("more work" in each for each in document["warnings"])


@pytest.mark.alone
def test_time_that_the_samples_miss_is_reported(build, run):
    kernels, document, _ = run(build("phases.c"), "0", "threads")
    seconds = sum(each["seconds"] for name, each in kernels.items() if name != "[idle]")
    assert "lost-samples" in rules(document) or seconds > 0.2


def test_a_program_that_fails_gives_its_profile_and_its_status(jobs, run, machine):
    kernels, document, err = run(jobs, "failing", code=1)
    assert (kernels["step"]["flops"], document["exit_status"]) == (printed_flops(err), 1)
    assert err.endswith("error: 'jobs' exited with status 1\n")
    with pytest.raises(peakline.PeaklineError, match="status 1") as caught:
        peakline.run([jobs, "failing"], machine, output="saved.json")
    assert caught.value.result.kernels
    assert Path("saved.json").exists()


def test_a_timeout_gives_the_profile_so_far(jobs, run):
    kernels, document, _ = run("timeout", "0.6", jobs, "endless", code=1)
    assert (kernels["step"]["flops"] > 0, document["exit_status"]) == (True, 124)


@pytest.mark.parametrize(
    ("number", "send", "code"),
    [(signal.SIGINT, os.killpg, 130), (signal.SIGINT, os.kill, 130), (signal.SIGTERM, os.kill, 1)],
)
def test_a_signal_reaches_the_program_and_the_profile_follows(jobs, machine, number, send, code):
    command = [*PEAKLINE, "run", "--machine", machine, "--json", jobs, "endless"]
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, stdout=-1, stderr=-1, start_new_session=True, **heed) as process:
        while not Path("started").exists():
            time.sleep(0.01)
        send(process.pid, number)
        document = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, document["exit_status"]) == (code, -number)
    assert sum(each["flops"] or 0 for each in document["kernels"]) > 3e8


def test_a_background_job_finishes(jobs, machine):
    # The pipe opens once the job has started, and its last number comes after the profile.
    script = f"""exec >/dev/null 2>&1; mkfifo numbers
        ({jobs} list numbers > long; touch done) &
        exec > numbers; echo 400000
        (until [ -e profiled ]; do sleep 0.02; done; echo 1000) &
        {jobs} plain 20000 >/dev/null"""
    try:
        result = peakline.run(["sh", "-c", script], machine)
    finally:
        Path("profiled").touch()
    assert "still-running" in [each.rule for each in result.findings]
    deadline = time.monotonic() + 60
    while not Path("done").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert Path("long").read_text() == "1604000000\n"


def test_a_command_that_only_waits_is_told_where_to_put_peakline(run):
    _, document, err = run("sleep", "0.5")
    assert "work-elsewhere" in rules(document)
    assert "srun peakline run" in err


@pytest.mark.parametrize("case", ["inside only", "over another", "user", "pid"])
def test_a_program_in_a_container_is_read_through_its_own_files(build, jobs, run, case):
    Path("host").mkdir()
    Path("host/jobs").write_bytes(Path(build("phases.c")).read_bytes())
    Path("empty").mkdir()
    mounted = f"mount --bind {Path(jobs).parent} $0 && exec $0/jobs plain"
    words = {
        "inside only": ["-rm", "sh", "-c", mounted, "empty"],
        "over another": ["-rm", "sh", "-c", mounted, "host"],
        "user": ["-r", jobs, "plain"],
        "pid": ["-rpf", "--mount-proc", jobs, "plain"],
    }[case]
    if subprocess.run([need_program("unshare"), *words], capture_output=True).returncode:
        pytest.skip("this host denies namespaces")
    kernels, _, err = run("unshare", *words)
    assert kernels["step"]["flops"] == printed_flops(err)


@pytest.mark.parametrize(
    ("script", "cause"), [(b"true\n", "no #! line"), (b"#!/bin/sh\r\ntrue\r\n", "line endings")]
)
def test_a_script_that_cannot_start_gets_the_cause(machine, script, cause):
    (file := Path("job").absolute()).write_bytes(script)
    file.chmod(0o700)
    with pytest.raises(peakline.PeaklineError, match=cause):
        peakline.run([file], machine)


def test_refusals_come_before_the_program_runs(cli, machine, monkeypatch):
    Path("solver").touch()
    touch = ["--", "touch", "ran"]
    other = peakline.load(machine)
    other.name = "Intel Pentium 4"
    other.save("other.json")
    assert "needs a command" in cli("run").refusal
    assert "no program 'missing'" in cli("run", "missing").refusal
    assert "chmod" in cli("run", "./solver").refusal
    assert "give a CPU" in cli("run", "--machine", "h100-sxm", *touch).refusal
    assert "not this host's CPU" in cli("run", "--machine", "other.json", *touch).refusal
    assert "--before" in cli("run", "--before", "missing.json", *touch).refusal
    assert "--duration" in cli("run", "--duration", "soon", *touch).refusal
    assert "not both" in cli("run", "--pid", "1", *touch).refusal
    assert "no process" in cli("run", "--pid", str(2**23)).refusal
    assert "same file" in cli("run", "-o", "solver", "--", "cat", "solver").refusal
    with Path("solver").open():  # as after `< solver`
        assert "same file" in cli("run", "-o", "solver", *touch).refusal
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "needs Linux" in cli("run", *touch).refusal
    assert not Path("ran").exists()


@pytest.mark.parametrize(("disturbed", "measurements"), [(False, 1), (True, 2)])
def test_the_host_is_measured_once_unless_disturbed(machine, monkeypatch, disturbed, measurements):
    made, said = [], []

    def measure():
        made.append(measured := peakline.load(machine))
        measured.provenance.time = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())
        measured.findings = [finding("other-load", "busy")] * disturbed
        return measured

    monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
    monkeypatch.setattr(host, "measure", measure)
    for _ in range(2):
        assert host.host_machine(None, said.append).ceilings
    assert len(made) == measurements
    assert ("not kept" if disturbed else "measured 1 minute ago") in said[-1]
