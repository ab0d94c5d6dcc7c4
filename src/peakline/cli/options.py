"""The options that commands share, and the short way to declare one."""

from pathlib import Path
from typing import Annotated

import typer

from peakline.model.arguments import as_count
from peakline.model.errors import PeaklineError


def argument(metavar: str, text: str) -> object:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def option(metavar: str, text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=text)


def flag(name: str, text: str) -> object:
    """Naming it keeps Typer from adding a --no-... twin."""
    return typer.Option(name, help=text)


def count_option(metavar: str, text: str) -> object:
    def count(param: typer.CallbackParam, value: int | None) -> int | None:
        return None if value is None else as_count(value, param.opts[0])

    return typer.Option(metavar=metavar, help=text, callback=count)


def one_format(*, markdown: bool, as_json: bool) -> None:
    if markdown and as_json:
        raise PeaklineError("--markdown and --json exclude each other: choose one")


MachineArgument = Annotated[
    str, argument("MACHINE", "A catalog name, a file, or a GPU like cuda:0.")
]
EngineOption = Annotated[
    str | None, option("E", "vector or matrix. Default: vector for fp64 and fp32, else the faster.")
]
BasisOption = Annotated[
    str | None,
    option("B", "published, derived or measured (by default in that order), or reported."),
]
MeasuredFirstBasisOption = Annotated[
    str | None,
    option("B", "measured, published or derived (by default in that order), or reported."),
]
DtypeOption = Annotated[str | None, option("T", "fp64, fp32, tf32, bf16, fp16, fp8, fp4 or int8.")]
TopOption = Annotated[int, typer.Option(metavar="N", min=1, help="Kernels in the table.")]
MemoryOption = Annotated[
    str | None, option("SPEC", 'The installed memory, like "8x DDR5-4800" or 410GB/s.')
]
PlotOption = Annotated[Path | None, option("FILE", "Save the plot as PNG, SVG or PDF.")]
HtmlOption = Annotated[Path | None, option("FILE", "Save a self-contained web page.")]
SparseFlag = Annotated[bool, flag("--sparse", "Use the peak with structured sparsity.")]
ExplainFlag = Annotated[bool, flag("--explain", "Add the derivations, findings and sources.")]
MarkdownFlag = Annotated[bool, flag("--markdown", "Print a report in Markdown.")]
JsonFlag = Annotated[bool, flag("--json", "Print one JSON document and nothing else.")]
