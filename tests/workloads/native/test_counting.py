"""Real programs under the counting copies. `count` also requires their output to be unchanged."""

import subprocess
import sys
from pathlib import Path

import pytest

import peakline
from peakline.workloads.native.binaries import open_binary
from peakline.workloads.native.caches.geometry import cache_level
from tests.support import need_program

LENGTH, INNER, ROWS, PER_ROW, N = 100_003, 398**2, 20_000, 16, 4096
LOOPS = "triad ratio stencil spmv"
WIDTHS = {
    "scalar": ("sse2", "-fno-tree-vectorize"),
    "128": ("sse2", ""),
    "256": ("avx2", "-mavx2 -mfma"),
    "512": ("avx512f", "-mavx512f -mfma -mprefer-vector-width=512"),
}
SOLVERS = {
    "solver.f90": ["vectors::axpy", "vectors::gather", "vectors::positives"],
    "solver.cpp": [
        "void vectors::axpy<double>(double const*, double*)",
        "void vectors::gather<double>(double const*, long const*, double*)",
        "void vectors::positives<double>(double const*, double*)",
    ],
}
SWITCHED = 100_000 * (3 + 2 + 1 + 2 + 1) + 1
CONTROL_FLOPS = {
    "thrower": 900,
    "catcher": 100,
    "solver::halve(double)": 900,
    "switcher": SWITCHED,
    "recurser": 7 + 88,
    "leaper": 5,
    "ticker": 5,
    "caller": 0,
    "worker": 20_000,
    "entered": 6,  # its unforeseen entries run uncounted
    "main": 0,
}


def flops(result, dtype="fp64"):
    return sum(n for key, n in result.work.items() if isinstance(key, tuple) and key[0] == dtype)


def moved(result):
    return result.work["loaded"], result.work["stored"]


def shape_of_code(width, cpu_flags):
    """The width and its flags. Other scalar code stands in for a width that the host lacks."""
    feature, flags = WIDTHS[width]
    return (width, flags) if feature in cpu_flags else ("scalar", "-O1 -fno-tree-loop-vectorize")


@pytest.mark.parametrize("width", WIDTHS)
def test_loops_at_each_width_the_host_has(build, count, cpu_flags, width):
    width, flags = shape_of_code(width, cpu_flags)
    found = count([build("loops.c", f"-O3 -fopenmp {flags}")], LOOPS)
    triad, ratio, stencil, spmv = found.values()
    assert (flops(triad), flops(stencil)) == (2 * LENGTH, 4 * INNER)
    assert (flops(ratio, "fp32"), flops(ratio)) == (2 * 100_000, 0)
    assert flops(spmv) == 2 * ROWS * PER_ROW
    assert triad.work["fp64", width] > 0.999 * flops(triad)
    assert moved(triad) == pytest.approx((16 * LENGTH, 8 * LENGTH), rel=0.02)
    assert moved(ratio) == pytest.approx((4 * LENGTH, 4 * LENGTH), rel=0.02)
    assert moved(spmv)[0] == pytest.approx(20 * ROWS * PER_ROW, rel=0.02)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("source", SOLVERS)
def test_cpp_and_fortran_with_openmp_masks_and_gathers(build, count, cpu_flags, source, width):
    width, flags = shape_of_code(width, cpu_flags)
    program = build(source, f"-O3 -fopenmp -mtune=skylake {flags}")  # this tuning uses gathers
    n = 50_001
    axpy, gather, positives = count([program], SOLVERS[source]).values()
    assert (flops(axpy), flops(gather), flops(positives)) == (2 * n, n, 0)
    assert axpy.work["fp64", width] > 0.999 * flops(axpy)
    assert moved(axpy) == pytest.approx((16 * n, 8 * n), rel=0.02)
    assert moved(gather) == pytest.approx((16 * n, 8 * n), rel=0.02)
    assert moved(positives) == pytest.approx((8 * n, 4 * n), rel=0.02)


@pytest.mark.parametrize("caches", [[], [cache_level(1, 32 << 10)]], ids=["plain", "modelled"])
def test_masks_gathers_and_strings_count_what_is_active(build, count, cpu_flags, caches):
    wide = "avx512f" in cpu_flags
    program = build("instructions.c", "-O2 -mavx512f" if wide else "-O2")
    found = count([program], "masked gathered repeated extended" + " opmasked" * wide, caches)
    masks, returning = 8 * N, 8
    assert flops(found["masked"]) == N
    assert moved(found["masked"]) == (masks + 6 * N + returning, 6 * N)
    assert moved(found["gathered"]) == (masks + 4 * N + 6 * N + returning, 8 * N)
    assert moved(found["repeated"]) == (8 * N + returning, 8 * N)
    assert flops(found["extended"]) == 2 * N
    if wide:
        assert flops(found["opmasked"]) == 2 * 5 * N // 8
        assert moved(found["opmasked"]) == (4 * N + 5 * N + returning, 5 * N)


@pytest.mark.parametrize("flags", ["-O2", "-O0 -no-pie -fno-pie", "-O2 -static"])
def test_exceptions_signals_longjmp_forks_and_threads(build, count, flags):
    found = count([build("control.cpp", flags)], list(CONTROL_FLOPS))
    assert {name: flops(result) for name, result in found.items()} == CONTROL_FLOPS


@pytest.mark.parametrize("flags", ["-O2", "-O2 -static"])
def test_a_stripped_program_is_bounded_by_its_unwind_records(build, count, flags):
    program = build("control.cpp", flags)
    stripped = f"{program}.stripped"
    subprocess.run([need_program("strip"), program, "-o", stripped], check=True)
    starts = (open_binary(program).address_named(name) for name in ("recurser", "thrower"))
    found = count([stripped], [f"control.stripped+{start:#x}" for start in starts])
    assert list(map(flops, found.values())) == [95, 900]


def test_exec_is_followed_through_a_shell(build, count):
    program = build("loops.c")
    script = f"{program} 2 & env {program} 3 >/dev/null; wait; exec {program} 4"
    assert flops(count(["sh", "-c", script], "triad")["triad"]) == 9 * 2 * LENGTH


def test_a_child_that_is_stopped_as_it_starts_stays_stopped(build, count):
    # The child waits for its input, so that it cannot end before the signal.
    script = f"""import os, signal, subprocess
signal.alarm(20)
streams = dict(stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
child = subprocess.Popen([{build("phases.c")!r}, "-"], **streams)
child.send_signal(signal.SIGSTOP)
print(os.waitpid(child.pid, os.WUNTRACED)[1])
child.send_signal(signal.SIGCONT)
child.communicate(b"9")"""
    [longer] = count([sys.executable, "-Sc", script], "longer").values()
    assert flops(longer) == 27_000_000


def test_ranks_of_mpirun_add_up(build, count, monkeypatch):
    for consent in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(consent, "1")
    command = [need_program("mpirun"), "--oversubscribe", "-n", "2", build("loops.c")]
    assert flops(count(command, "triad", same_output=False)["triad"]) == 2 * 2 * LENGTH


def test_products_of_bytes_count_as_with_vnni(build, count):
    [found] = count([build("jobs.c"), "quantised", "50"], "quantised").values()
    assert (flops(found, "int8"), flops(found, "fp32")) == (50 * 400 * 64, 50 * 400 * 16)
    assert {key[0] for key in found.work if isinstance(key, tuple)} == {"int8", "fp32"}


@pytest.mark.alone
def test_numpys_gemm_is_copied_when_it_becomes_hot(capfd, machine):
    script = (
        "import numpy; a = numpy.ones((1500, 1500))\nfor _ in range(8): b = a @ a\nprint(b[0, 0])"
    )
    kernels = peakline.run([sys.executable, "-c", script], machine).kernels
    gemm = max(kernels, key=lambda kernel: kernel.flops or 0)
    assert gemm.flops == pytest.approx(8 * 2 * 1500**3, rel=0.03)
    assert gemm.estimated > 0
    assert capfd.readouterr().out == "1500.0\n"


@pytest.mark.alone
def test_code_that_a_jit_compiler_names_is_counted(machine):
    script = Path(__file__).with_name("programs") / "jit.py"
    kernels = {each.name: each for each in peakline.run([sys.executable, script], machine).kernels}
    assert kernels["halving"].flops == pytest.approx(2 * 300e6, rel=0.05)


def test_thousands_of_small_functions_add_up(machine, tmp_path):
    body = "(long n) { double s = 2; while (n--) s = s * 0.999 + 1e-3; return s; }"
    source = [f"__attribute__((noipa)) double f{n}{body}" for n in range(1000)]
    source += ["int main(void) {", *(f"f{n}(100000);" for n in range(1000)), "}"]
    compiling = [need_program("gcc"), "-O1", "-xc", "-", "-o", tmp_path / "warm"]
    subprocess.run(compiling, input="\n".join(source), text=True, check=True)
    result = peakline.run([tmp_path / "warm"], machine)
    assert sum(each.flops or 0 for each in result.kernels) == pytest.approx(2e8, rel=0.02)
    assert "too little compiled code" not in str(result.warnings)


def test_static_functions_of_one_name_stay_apart(build, named, tmp_path):
    program, twins = build("phases.c"), str(tmp_path / "twins")
    renaming = "--redefine-sym=shorter=longer"
    subprocess.run([need_program("objcopy"), renaming, program, twins], check=True)
    assert len(list(open_binary(twins).parts_named("longer"))) == 2
    assert len(named(twins, "longer").spans) == 1


def test_files_that_can_only_be_timed(build, named, tmp_path):
    program = Path(build("phases.c"))
    content, machine_field = program.read_bytes(), slice(18, 20)
    arm, go, rseq = (tmp_path / name for name in ("arm", "go", "rseq"))
    arm.write_bytes(content[: machine_field.start] + b"\xb7\0" + content[machine_field.stop :])
    for file, section in {go: ".go.buildinfo", rseq: "__rseq_cs"}.items():
        adding = f"--add-section={section}={__file__}"
        subprocess.run([need_program("objcopy"), adding, program, file], check=True)
    for file, reason in {arm: "only x86-64", go: "Go's runtime", rseq: "restartable"}.items():
        assert reason in named(str(file), "longer").uncounted
    assert named(str(program), "longer").uncounted is None
