"""peakline check: the health of one machine or of a fleet."""

from pathlib import Path
from typing import Annotated

from peakline.analysis.health.result import DEFAULT_TOLERANCE
from peakline.cli.options import HtmlOption, JsonFlag, PlotOption, argument, flag, option
from peakline.cli.present import present_health
from peakline.model.errors import blaming
from peakline.model.files import guard_outputs


def command(
    paths: Annotated[
        list[Path], argument("FILE_OR_FOLDER...", "Saved measurements, or folders of them.")
    ],
    baseline: Annotated[
        list[str] | None,
        option("MACHINE", "A healthy run to keep up with, or a folder of them. Repeatable."),
    ] = None,
    tolerance: Annotated[
        str, option("SHARE", "The shortfall that still passes, like 3%.")
    ] = f"{DEFAULT_TOLERANCE:.0%}",
    only: Annotated[
        list[str] | None, option("GLOB[,GLOB]", "Judge these ceilings alone, like 'dram-*'.")
    ] = None,
    strict: Annotated[bool, flag("--strict", "Exit with 3 for noisy runs too.")] = False,
    plot: PlotOption = None,
    html: HtmlOption = None,
    csv: Annotated[Path | None, option("FILE", "Write a row per machine and ceiling.")] = None,
    as_json: JsonFlag = False,
) -> int:
    """Find the slow machines among saved measurements, and exit with 1 if any fails."""
    from peakline.api.check import check, find_baselines, find_files

    files = find_files(paths)
    with blaming("--baseline"):
        history = [str(each) for each in find_baselines(baseline)] if baseline else []
    guard_outputs({"--plot": plot, "--html": html, "--csv": csv}, inputs=[*files, *history])
    health = check(files, baseline=baseline, tolerance=tolerance, only=only, strict=strict)
    present_health(health, as_json=as_json, plot=plot, html=html, csv=csv)
    return health.exit_code
