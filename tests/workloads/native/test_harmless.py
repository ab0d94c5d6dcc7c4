"""The program's result is as without peakline, however often its code is swapped."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

import peakline
from peakline.workloads.native.counting.schedule import Method
from tests.support import need_program
from tests.workloads.native.jobs import slices_by_mode

ROUNDS = "100000"
SWAPPED_THROUGHOUT = [
    *("threads", "handlers", "blocking", "ignored_signals", "exceptions", "leaps", "coroutines"),
    "children",
]
LATE_AND_OFTEN = Method(small_bytes=0, haste=6)


@pytest.fixture
def hazards(build):
    return build("hazards.cpp", "-O2 -pthread")


@pytest.mark.parametrize("hazard", SWAPPED_THROUGHOUT)
def test_hazards_while_versions_change(hazards, watched, hazard):
    slices = watched([hazards, hazard, ROUNDS], slices_by_mode, LATE_AND_OFTEN)
    assert slices["COUNTED"] > 3
    assert slices["PACED"] + slices["MODELLED"] > 0


@pytest.mark.parametrize("hazard", ["faults", "own_gs", "sandbox", "handlers", "children"])
@pytest.mark.parametrize("method", [Method(haste=3), LATE_AND_OFTEN], ids=["at exec", "late"])
def test_hazards_that_may_end_the_counting(hazards, watched, hazard, method):
    watched([hazards, hazard, ROUNDS], slices_by_mode, method)


def test_libraries_that_take_each_others_place(build, hazards, watched):
    libraries = [build("phases.c", f"-O{level} -shared -fPIC") for level in (2, 0)]
    slices = watched([hazards, "unloading", ROUNDS, *libraries], slices_by_mode, LATE_AND_OFTEN)
    assert slices["COUNTED"] > 3


def test_a_program_that_rewrites_its_code(build, watched):
    watched([build("phases.c"), "20", "patch"], slices_by_mode, Method(), same_output=False)


@pytest.mark.parametrize("sanitizer", ["address", "undefined"])
def test_a_sanitized_program_is_counted(build, machine, tmp_path, monkeypatch, sanitizer):
    monkeypatch.chdir(tmp_path)
    program = build("jobs.c", f"-O2 -fsanitize={sanitizer}")
    kernels = peakline.run([program, "plain", "50000"], machine).kernels
    assert sum(each.flops or 0 for each in kernels) == pytest.approx(2e8, rel=0.02)


def test_its_environment_signals_and_descriptors_are_its_own(machine):
    script = "env; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; printf é | wc -m"
    environment = {"PATH": os.environ["PATH"], "LANG": "C"}
    options = {"env": environment, "capture_output": True, "check": True}
    alone = subprocess.run(["sh", "-c", script], **options).stdout
    under = [sys.executable, "-m", "peakline", "run", "--machine", machine, "--json"]
    watched = subprocess.run([*under, "sh", "-c", script], **options).stderr
    assert alone.endswith(b"\n2\n")
    assert watched.startswith(alone)


def test_a_setuid_program_keeps_its_privileges(machine, tmp_path_factory):
    """Only root can make one, and another user must then be able to reach Python."""
    script = (
        "import os, sys; from peakline.workloads.native import messages, recording; "
        "from peakline.workloads.native.process import launch, supervisor; "
        "import ctypes; os.setgid(65534); os.setuid(65534); ctypes.CDLL(None).prctl(4, 1); "
        "request = messages.Request('id', launch.Program(sys.argv[1:], {})); "
        "list(recording.record(request, supervisor.Signals()))"
    )
    if os.geteuid() or os.statvfs("/tmp").f_flag & os.ST_NOSUID:
        pytest.skip("it needs root, and a /tmp that allows setuid")
    copy = Path(shutil.copy(need_program("id"), f"/tmp/peakline-id-{os.getpid()}"))
    try:
        copy.chmod(0o4755)
        assert subprocess.check_output([sys.executable, "-c", script, copy, "-u"]) == b"0\n"
    finally:
        copy.unlink()


class Endless:
    """`hazards forever`, alone or under a command."""

    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)

    def checksum(self):
        print(file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def wait_until_code_is(self, wanted):
        deadline = time.monotonic() + 30
        while not wanted(self.checksum()):
            assert time.monotonic() < deadline

    def end(self):
        self.process.stdin.close()
        rest = self.process.stdout.read()
        self.process.stdout.close()
        return self.process.wait(30), rest


@pytest.fixture
def own_code(hazards):
    endless = Endless(hazards, "forever", "0")
    yield endless.checksum()
    endless.end()


def test_joining_leaves_the_code_and_the_mappings_as_they_were(hazards, machine):
    endless = Endless(hazards, "forever", "0")
    code, maps = endless.checksum(), Path(f"/proc/{endless.process.pid}/maps")
    before = maps.read_text()
    result = peakline.run(machine=machine, pid=endless.process.pid, duration=0.5)
    assert sum(each.flops or 0 for each in result.kernels) > 1e7
    assert (endless.checksum(), maps.read_text()) == (code, before)
    assert "TracerPid:\t0\n" in maps.with_name("status").read_text()
    assert endless.end() == (0, "")


def test_a_program_that_is_suspended_stays_so_and_gets_its_code_back(hazards, machine):
    endless = Endless(hazards, "forever", "0")
    code, program = endless.checksum(), psutil.Process(endless.process.pid)

    def suspend_and_resume():
        endless.wait_until_code_is(lambda now: now != code)
        for _ in range(20):
            program.suspend()
            time.sleep(0.003)
            program.resume()
            time.sleep(0.003)
        program.suspend()

    (user := threading.Thread(target=suspend_and_resume)).start()
    peakline.run(machine=machine, pid=program.pid, duration=1.5)
    user.join()
    time.sleep(0.05)
    state = program.status()
    program.resume()
    assert (state, endless.checksum()) == (psutil.STATUS_STOPPED, code)
    assert endless.end() == (0, "")


@pytest.mark.parametrize("victim", ["command", "supervisor"])
def test_the_program_finishes_if_peakline_is_killed(hazards, machine, own_code, victim):
    under = [sys.executable, "-m", "peakline", "run", "--machine", machine]
    endless = Endless(*under, hazards, "forever", "0")
    endless.wait_until_code_is(lambda code: code != own_code)
    [supervisor] = psutil.Process(endless.process.pid).children()
    [program] = supervisor.children()
    if victim == "command":
        endless.process.kill()
        endless.wait_until_code_is(lambda code: code == own_code)
    else:
        kill_between_swaps(supervisor, program)
    time.sleep(0.1)
    assert endless.checksum()
    assert endless.end()[0] == (-signal.SIGKILL if victim == "command" else 2)


def kill_between_swaps(supervisor, program):
    while True:
        supervisor.suspend()
        time.sleep(0.01)
        states = [psutil.Process(each.id).status() for each in program.threads()]
        if psutil.STATUS_TRACING_STOP not in states:
            return supervisor.kill()
        supervisor.resume()
        time.sleep(0.003)


def test_after_the_duration_the_profile_comes_and_the_program_goes_on(hazards, machine, own_code):
    under = [sys.executable, "-m", "peakline", "run", "--machine", machine]
    endless = Endless(*under, "--delay", "0.2s", "--duration", "0.4s", hazards, "forever", "0")
    while "FLOP/s" not in endless.process.stdout.readline():
        pass
    endless.wait_until_code_is(lambda code: code == own_code)
    assert endless.end()[0] == 0
