"""peakline compare"""

from pathlib import Path
from typing import Annotated

from peakline.api.compare import Compared, compare
from peakline.cli.options import (
    JsonFlag,
    MarkdownFlag,
    MeasuredFirstBasisOption,
    PlotOption,
    TopOption,
    argument,
    flag,
    one_format,
    option,
)
from peakline.cli.output import console, print_json, print_warning, print_warnings, written_first
from peakline.model.errors import PeaklineError
from peakline.model.files import guard_outputs
from peakline.report.machine.comparison import comparison_document, run_warnings


def command(
    machines: Annotated[
        list[str],
        argument("MACHINE MACHINE...", "Names, files or folders. Ratios are to the first one."),
    ],
    basis: MeasuredFirstBasisOption = None,
    sparse: Annotated[bool, flag("--sparse", "Add the sparse peaks.")] = False,
    merge: Annotated[
        bool, flag("--merge", "Join each machine's runs into a median and a range.")
    ] = False,
    kernels: Annotated[
        list[Path] | None,
        option("FILE", "Predict these kernels of the first machine on each. Repeatable."),
    ] = None,
    dtype: Annotated[
        str | None, option("T", "Of kernels that name none. Default: the first machine's usual.")
    ] = None,
    efficiency: Annotated[
        str | None, option("SHARE", "How much of a DRAM bandwidth on paper is reached, like 85%.")
    ] = None,
    fill: Annotated[
        bool, flag("--fill", "Spread every kernel over all cores and devices of each target.")
    ] = False,
    top: TopOption = 12,
    plot: PlotOption = None,
    markdown: MarkdownFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Set the ceilings of several machines side by side, or predict kernels' times on each."""
    one_format(markdown=markdown, as_json=as_json)
    guard_outputs({"--plot": plot}, inputs=[*machines, *(kernels or [])])
    if (dtype or efficiency or fill) and not (kernels or plot):
        raise PeaklineError(
            "--dtype, --efficiency and --fill are for projecting: add --kernels FILE"
        )
    comparison = compare(
        machines,
        basis=basis,
        sparse=sparse,
        merge=merge,
        kernels=kernels or None,
        dtype=dtype,
        efficiency=efficiency,
        fill=fill,
    )
    with written_first((plot, comparison.plot)):
        if merge:
            print_warning(*run_warnings(comparison))
        else:
            print_warnings(each for machine in comparison.machines for each in machine.findings)
        if markdown:
            print(_markdown(comparison, top))
        elif as_json:
            print_json(_document(comparison))
        else:
            console().print(comparison.report(top), crop=False)
        print_warnings(comparison.projected.findings if comparison.projected else [])


def _document(comparison: Compared) -> dict[str, object]:
    projection = {"projection": comparison.projection} if comparison.projection else {}
    doubts = {"warnings": comparison.warnings, "findings": comparison.findings}
    return {**comparison_document(comparison), **projection, **doubts}


def _markdown(comparison: Compared, top: int) -> str:
    from peakline.report.machine.markdown import comparison_markdown
    from peakline.report.markdown import document
    from peakline.report.projection.text import projection_markdown

    projected = comparison.projected
    projection = projected and projection_markdown(
        projected, comparison.headings, top, comparison.findings
    )
    return document(comparison_markdown(comparison), projection or "")
