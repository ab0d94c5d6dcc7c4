"""`peakline run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from peakline.cli.options import HtmlOption, JsonFlag, PlotOption, argument, flag, option
from peakline.cli.output import print_error, written_first
from peakline.cli.present import present_roofline
from peakline.workloads.native.errors import failure

SETTINGS = {"allow_interspersed_args": False}  # what follows the program's name is the program's
_STDERR = 2


def command(
    words: Annotated[list[str] | None, argument("-- COMMAND...", "The program to run.")] = None,
    machine: Annotated[
        str | None,
        option(
            "MACHINE", "A saved measurement of this CPU. By default, a remembered one.", "--machine"
        ),
    ] = None,
    delay: Annotated[str | None, option("TIME", "Begin the profile after so long.")] = None,
    duration: Annotated[str | None, option("TIME", "End the profile after so long.")] = None,
    pid: Annotated[
        int | None, typer.Option("--pid", metavar="PID", min=1, help="Join a running process.")
    ] = None,
    cache: Annotated[
        bool, flag("--cache", "Spend more of the run in the cache model, for surer traffic.")
    ] = False,
    output: Annotated[
        Path | None,
        option("FILE", "Save the kernels, for --before or --kernels.", "--output", "-o"),
    ] = None,
    before: Annotated[Path | None, option("FILE", "An earlier run's kernels, to compare.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="Rows in the table.")] = 10,
    details: Annotated[
        bool, flag("--details", "Add the roofs, the counts and the traffic.")
    ] = False,
    plot: PlotOption = None,
    html: HtmlOption = None,
    as_json: JsonFlag = False,
) -> int:
    """Put a native program's hot loops on the roofline, and say what limits each.

    The program runs once, with its own input and output. Threads, child processes and libraries
    are followed.
    """
    from peakline.api.run import guard_run_outputs, make_request, running

    def announce(text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    words = words or []
    outputs = {"-o": output, "--plot": plot, "--html": html}
    guard_run_outputs(dict(outputs), [*words, machine or "", before or ""])
    request = make_request(words, pid, delay, duration, cache)
    stdout = _STDERR if as_json else None
    with running(request, machine, before, stdout=stdout, announce=announce) as run:
        record = run.record
        goes_on = record.exit_status is None and not pid
        if goes_on:
            announce("The profile is taken. The program goes on, and peakline waits for its end.")
        if as_json:  # which has the status
            run.wait()
        try:
            with written_first((output, run.save)):
                keys = ("command", "wall_seconds", "exit_status")
                extra = {key: getattr(record, key) for key in keys}
                present_roofline(
                    run.roofline,
                    plot=plot,
                    html=html,
                    as_json=as_json,
                    top=top,
                    details=details,
                    extra=extra,
                )
                sys.stdout.flush()
        finally:
            if not as_json:
                run.wait()
    if record.exit_status:
        print_error(str(failure(run.name, record.exit_status)))
    return 130 if run.interrupted and record.exit_status else int(bool(record.exit_status))
