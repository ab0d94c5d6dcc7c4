"""Loads machines and sets them side by side."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from peakline.analysis.compare import Comparison, Run, side_by_side
from peakline.analysis.predict import Forecast, Projection, project
from peakline.analysis.roofs.resolver import RoofChoice, Roofs, doubts_about
from peakline.analysis.roofs.roof import merged
from peakline.api.check import find_files
from peakline.api.kernels import (
    KernelsLike,
    as_sources,
    files_among,
    gather_kernels,
    other_device_findings,
)
from peakline.api.load import MachineLike, load
from peakline.catalog.lookup import matching_ids
from peakline.importers.saved_kernels import recorded_run
from peakline.measurement.devices import is_device_name
from peakline.model.arguments import as_flag, as_list, as_path
from peakline.model.dtypes import parse_dtype
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import FilePath
from peakline.model.findings import Finding, about, warning_texts
from peakline.model.grouping import grouped
from peakline.model.machine import Machine
from peakline.model.options import option
from peakline.model.quantities import parse_share
from peakline.model.selection import parse_basis
from peakline.report.figures import drawn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import RenderableType


class Compared(Comparison, frozen=True, kw_only=True):
    """Also public: `projection`, `findings`, `warnings` and `plot`."""

    projected: Projection | None
    options: dict[str, Any]  # that choose the roofs
    inputs: list[FilePath]  # which no output may replace

    @property
    def projection(self) -> list[Forecast] | None:
        """With kernels: for each machine, the fields of one in `peakline compare --json`."""
        return self.projected.forecasts if self.projected else None

    @property
    def findings(self) -> list[Finding]:
        """Each run's doubts under its name, and then the projection's."""
        doubts = [
            about(source, each)
            for runs, sources in zip(self.runs, self.sources, strict=True)
            for run, source in zip(runs, sources, strict=True)
            for each in doubts_about(run)
        ]
        return doubts + (self.projected.findings if self.projected else [])

    @property
    def warnings(self) -> list[str]:
        return warning_texts(self.findings)

    def report(self, top: int = 12) -> "RenderableType":
        from peakline.report.machine.comparison import comparison_report
        from peakline.report.projection.text import projection_report

        if self.projected:
            return projection_report(self.projected, self.headings, top, self.findings)
        return comparison_report(self)

    def __repr__(self) -> str:
        from peakline.report.terminal import as_text

        return as_text(self.report(), self.findings)

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw all machines' roofs, and any kernels under them, as `Roofline.plot` does."""

        def draw(axes: "Axes") -> None:
            from peakline.report.projection.plot import plot_projection

            projection = self.projected or _project(self, [], **self.options)
            plot_projection(projection, self.headings, axes, own_figure=ax is None)

        return drawn(draw, path, ax, self.inputs)


def compare(
    *machines: MachineLike | Iterable[MachineLike],
    basis: str | None = None,
    sparse: bool = False,
    merge: bool = False,
    kernels: KernelsLike | None = None,
    dtype: object = None,
    efficiency: float | str | None = None,
    fill: bool = False,
) -> Compared:
    """Machines side by side, with ratios to the first. Pass them one by one, in a list or a folder.

    Without a basis, each value is measured, or else published, or else derived.
    `merge` joins the runs of each machine into a median and a range.

    `kernels`, which ran on the first machine, are projected onto each. `dtype` is that of those
    which name none, and `efficiency` the share of a DRAM bandwidth on paper that can be reached.
    `fill` spreads every kernel over all cores and devices of each other machine.
    """
    merge = as_flag(merge, "merge")
    given = [machine for each in machines for machine in as_list(each)]
    runs = [run for machine in given for run in _runs_in(machine, merge)]
    if merge:
        # A run that was named twice would count twice in the median.
        files = grouped(runs, lambda run: os.path.realpath(run.source) if run.source else id(run))
        runs = [first for first, *_ in files.values()]
    if len(runs) < 2:
        noun = "runs" if merge else "machines"
        raise PeaklineError(f"name at least two {noun}, or use 'peakline show' for one")
    comparison = side_by_side(
        runs, parse_basis(basis), sparse=as_flag(sparse, "sparse"), merge=merge
    )
    options: dict[str, Any] = {
        "basis": parse_basis(basis),
        "dtype": None if dtype is None else parse_dtype(dtype),
        "efficiency": None if efficiency is None else _share(efficiency),
        "fill": as_flag(fill, "fill"),
    }
    projected, sources = None, as_sources(kernels)
    if kernels is not None:
        projected = _project(comparison, sources, **options)
        if not projected.forecasts[0].kernels:
            raise PeaklineError("kernels is empty: give at least one, or leave it out")
    inputs = files_among([run.source for run in runs], sources)
    return Compared(**asdict(comparison), projected=projected, options=options, inputs=inputs)


def _project(
    comparison: Comparison,
    sources: object,
    basis: str | None,
    dtype: str | None,
    efficiency: float | None,
    fill: bool,
) -> Projection:
    roofs = [Roofs(merged(runs), RoofChoice(basis=basis)) for runs in comparison.runs]
    kernels, findings = gather_kernels(sources)
    findings += other_device_findings(roofs[0].machine, kernels)
    run = recorded_run(files_among(sources)) if any(each.is_native for each in kernels) else None
    if run:
        from peakline.api.host import is_cpu

        if not is_cpu(first := roofs[0].machine, run.cpu, run.architecture):
            raise PeaklineError(
                f"these kernels ran on {run.cpu} ({run.architecture or 'unknown core'}), and not "
                f"on {first.name}: name that host's measurement first, and then the others"
            )
    projection = project(roofs, kernels, efficiency, dtype, fill=fill)
    return projection._replace(findings=findings + projection.findings, run=run)


def _share(efficiency: object) -> float:
    with blaming(option("efficiency")):
        if not (share := parse_share(efficiency)):
            raise PeaklineError("no code runs at 0%: give a share like 85%")
    return share


def _runs_in(given: MachineLike, merge: bool) -> list[Run]:
    if _is_folder(given, merge):
        folder = Path(as_path(given, "machine"))
        return [Run(load(file), str(file), str(folder)) for file in find_files([folder])]
    machine = load(given)
    return [Run(machine, None if isinstance(given, Machine) else as_path(given, "machine"))]


def _is_folder(given: object, merge: bool) -> bool:
    """Only when merging does a folder hide a device of the same name."""
    if not isinstance(given, str | os.PathLike):
        return False
    if not os.path.isdir(as_path(given, "machine")):  # noqa: PTH112 - Path refuses long names
        return False
    return merge or not (isinstance(given, str) and (is_device_name(given) or matching_ids(given)))
