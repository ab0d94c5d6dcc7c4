"""No file is lost and no traceback shown, whatever the paths, streams and limits."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

import peakline
from peakline.cli.streams import Sink
from peakline.model.files import guard_outputs, read_text

SAVED = Path(__file__).parents[1] / "model/format-1.json"
ROOF = ["roofline", "--peak", "50GFLOP/s", "--bandwidth", "20GB/s"]
WARNED = "mfu h100-sxm --dtype bf16 --achieved 9PFLOP/s"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.json", "b.json", "c.json"):
        shutil.copy(SAVED, name)


def shell(line, **variables):
    script = f'peakline() {{ "{sys.executable}" -m peakline "$@"; }}; set -o pipefail; {line}'
    environment = os.environ | variables
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize(
    "line",
    [
        "check --csv a.json b.json c.json",
        "check --html a.json b.json c.json",
        "roofline h100-sxm --html a.json",
    ],
)
def test_a_saved_machine_is_not_replaced_by_a_report(cli, line):
    assert "a.json is a saved machine" in cli(*line.split()).refusal
    assert Path("a.json").read_bytes() == SAVED.read_bytes()


def test_only_a_machine_replaces_a_machine_in_python_too():
    with pytest.raises(peakline.PeaklineError, match="saved machine"):
        peakline.roofline("h100-sxm").save_html("a.json")
    peakline.load("h100-sxm").save("a.json")
    assert peakline.load("a.json").id == "h100-sxm"


@pytest.mark.parametrize(
    "given",
    [
        *("dq.txt:1", "./dq.txt", "soft", "hard"),
        *("2x dq.txt:1", "8xdq.txt", "dq.txt x2", "2x epyc-9654+4x dq.txt", "2x my copy"),
        *("--input=dq.txt", "./solver <dq.txt; date"),
    ],
)
def test_an_input_is_known_by_any_of_its_names(given):
    Path("dq.txt").write_text("the only copy")
    Path("soft").symlink_to("dq.txt")
    Path("hard").hardlink_to("dq.txt")
    Path("my copy").symlink_to("dq.txt")
    with pytest.raises(peakline.PeaklineError, match="same file as an input"):
        guard_outputs({"--html": "dq.txt"}, [given])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run -o bin/script -- script", "an input"),
        ("run -o bin/script -- env script", "an input"),
        ("run -o k.svg --before k.svg -- script", "an input"),
        ("run -o built -- script", "is a program"),
        ("llm . -o config.json", "an input"),
        ("compare h100-sxm mi300x --kernels k.svg --plot k.svg", "an input"),
    ],
)
def test_programs_configs_and_kernels_are_not_replaced(cli, monkeypatch, line, cause):
    Path("bin").mkdir()
    for name in ("bin/script", "k.svg", "config.json"):
        Path(name).touch(0o755)
    Path("built").write_bytes(b"\x7fELF")
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    assert cause in cli(*line.split()).refusal


def test_an_output_to_stdout_keeps_the_log_that_it_is_appended_to():
    Path("log").write_text("yesterday\n")
    shell("peakline check a.json --csv /dev/stdout >> log")
    first, header, *rest = Path("log").read_text().splitlines()
    assert (first, "ceiling" in header, bool(rest)) == ("yesterday", True, True)


def test_a_full_pipe_that_does_not_block_loses_nothing():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with os.fdopen(reader, "rb") as pipe, ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read)
        with os.fdopen(writer, "wb"), io.BufferedWriter(Sink(writer)) as stream:
            stream.write(bytes(20_000_000))
        assert len(received.result()) == 20_000_000


@pytest.mark.parametrize("line", ["show a.json", "check a.json b.json"])
def test_files_are_written_before_anything_is_printed(cli, monkeypatch, line):
    def never_returns(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("rich.console.Console.print", never_returns)
    assert cli(*line.split(), "--plot", "p.svg").code == 130
    assert Path("p.svg").exists()


def test_a_plot_that_cannot_be_written_does_not_cost_the_result(cli):
    Path("p.svg").symlink_to("/dev/full")
    code, out, err = cli("show", "a.json", "--plot", "p.svg", "--json")
    assert (code, json.loads(out)["format"]) == (2, 1)
    assert "cannot write p.svg" in err


@pytest.mark.parametrize("flag", ["--html", "--csv"])
def test_a_full_disk_does_not_cost_the_verdicts_of_a_check(cli, flag):
    Path("out").symlink_to("/dev/full")
    code, out, err = cli("check", "a.json", "b.json", flag, "out", "--json")
    assert (code, len(json.loads(out)["groups"])) == (2, 1)
    assert "cannot write out" in err


@pytest.mark.parametrize("line", ["show h100-sxm --json >/dev/full", "show h100-sxm >&-"])
def test_an_unwritable_stdout_is_one_line(line):
    result = shell(f"peakline {line}")
    assert result.returncode == 2
    assert re.fullmatch(r"error: cannot write to stdout: .*\n", result.stderr)


def test_a_reader_that_leaves_early_changes_nothing():
    result = shell(f"peakline {WARNED} | true")
    assert result.returncode == 0
    assert re.fullmatch(r"warning: .*\n", result.stderr)


@pytest.mark.parametrize("stderr", ["2>&-", "2>/dev/full"])
def test_warnings_never_land_in_the_json(stderr):
    result = shell(f"peakline {WARNED} --json {stderr}")
    assert (result.returncode, json.loads(result.stdout)["mfu"] > 1) == (0, True)


def test_a_program_can_write_to_a_stderr_that_was_closed():
    start = "import os, peakline.cli.streams as s; s.guard_streams(); print(os.system('echo >&2'))"
    assert shell(f'"{sys.executable}" -c "{start}" 2>&-').stdout == "0\n"


def test_ctrl_c_during_start_up():
    Path("typer.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    result = shell("peakline devices")
    assert (result.returncode, result.stderr) == (130, "")


def test_a_small_file_needs_little_address_space():
    Path("k.csv").write_text("name,flops,bytes,seconds\na,1e9,1e9,1\n")
    result = shell(f"ulimit -v 500000; peakline {' '.join(ROOF)} --kernels k.csv --json")
    assert json.loads(result.stdout)["kernels"][0]["name"] == "a"


def test_an_endless_input_is_refused():
    with pytest.raises(peakline.PeaklineError, match="larger than the limit"):
        read_text("/dev/zero", 3_000_000)


def test_an_ascii_terminal_loses_no_sign():
    result = shell("peakline show h100-sxm --explain", PYTHONIOENCODING="ascii")
    assert result.returncode == 0
    assert r" \xd7 " in result.stdout


def test_no_name_breaks_an_svg(cli):
    assert cli(*ROOF, "--kernel", "a\uffff\ufffe\x0cb=1", "--plot", "p.svg").code == 0
    assert r"a\uffff\ufffe\x0cb" in "".join(ElementTree.parse("p.svg").getroot().itertext())
