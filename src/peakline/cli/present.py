"""Prints and plots the results that more than one command gives."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from peakline.cli.output import (
    console,
    print_json,
    print_json_with,
    print_warning,
    print_warnings,
    written_first,
)
from peakline.model.errors import PeaklineError
from peakline.model.files import write_atomically
from peakline.model.machine import Machine
from peakline.report.figures import save_figure
from peakline.report.warnings import merged_warnings

if TYPE_CHECKING:
    from peakline.analysis.health.result import Health
    from peakline.api.roofline import Roofline


def present_machine(
    machine: Machine, *, as_json: bool, explain: bool, plot: Path | None, markdown: bool = False
) -> None:
    pictured = not (as_json or markdown) and any(each.measured for each in machine.ceilings)
    roof = _roofline_of(machine) if pictured or plot else None
    with written_first((plot, partial(_plot_machine, machine, roof))):
        if as_json:
            print_json(machine)
        elif markdown:
            from peakline.report.machine.markdown import machine_markdown

            print(machine_markdown(machine, explain=explain))
        else:
            from peakline.report.machine.ledger import ledger

            console().print(ledger(machine, explain=explain), crop=False)
        if pictured and roof:
            from peakline.report.roofline.terminal import roof_summary
            from peakline.report.roofline.text_plot import Picture

            console().print("", roof_summary(roof), Picture(roof))
        print_warnings(machine.findings)


def present_first_screen(machine: Machine, *, details: str, plot: Path | None) -> None:
    """`details` is the command that shows the rest."""
    from peakline.report.machine.first_screen import first_screen

    terminal, roof = console(), _roofline_of(machine)
    report, warnings = first_screen(machine, roof, terminal, details)
    with written_first((plot, partial(_plot_machine, machine, roof))):
        terminal.print(report, crop=False)
        print_warning(*warnings)


def present_roofline(
    result: "Roofline",
    *,
    plot: Path | None = None,
    html: Path | None = None,
    as_json: bool = False,
    top: int = 20,
    details: bool = False,
    extra: Mapping[str, object] | None = None,
) -> None:
    """`extra` is further keys of the JSON document."""
    with written_first((plot, result.plot), (html, result.save_html)):
        if as_json:
            from peakline.report.roofline.document import kernel_record, roofline_document

            document = {**(extra or {}), **roofline_document(result)}
            print_json_with(document, "kernels", map(kernel_record, result.kernels))
        elif result.has_loops:
            from peakline.report.program.screen import program_report
            from peakline.report.roofline.terminal import count_tables

            terminal = console()
            terminal.print(program_report(result, terminal.width, top))
            if details:
                terminal.print(count_tables(result, terminal.width, top))
        else:
            from peakline.report.roofline.terminal import kernel_report, roof_summary
            from peakline.report.roofline.text_plot import Picture

            terminal, pictured = console(), not (plot or html)
            terminal.print(roof_summary(result))
            if pictured and not result.of_a_program:
                terminal.print("", Picture(result))
            terminal.print(kernel_report(result, terminal.width, top))
            if pictured and result.of_a_program:
                terminal.print("--plot FILE and --html FILE draw the roofline.", style="dim")
        print_warning(*merged_warnings(result.findings))


def present_health(
    health: "Health",
    *,
    as_json: bool,
    plot: Path | None,
    html: Path | None = None,
    csv: Path | None = None,
) -> None:
    from peakline.report.fleet.terminal import print_fleet

    def save_plot(path: Path) -> None:
        from peakline.report.fleet.plot import plot_fleet

        save_figure(plot_fleet(health), path)

    def save_page(path: Path) -> None:
        from peakline.report.fleet.html import fleet_page

        write_atomically(path, fleet_page(health).encode())

    def save_table(path: Path) -> None:
        from peakline.report.fleet.csv import fleet_csv

        write_atomically(path, fleet_csv(health).encode())

    with written_first((html, save_page), (csv, save_table), (plot, save_plot)):
        print_warning(*(each.error for each in health.unreadable), *health.warnings)
        if as_json:
            print_json(health)
        else:
            print_fleet(health, console())


def _plot_machine(machine: Machine, roof: "Roofline | None", path: Path) -> None:
    from peakline.report.machine.curves import machine_figure

    save_figure(machine_figure(machine, roof), path)


def _roofline_of(machine: Machine) -> "Roofline | None":
    """Of the usual dtype or, where that was not measured, of the first that was."""
    from peakline.api.roofline import roofline

    peaks = [ceiling for ceiling in machine.ceilings if ceiling.kind == "compute"]
    measured = [(each.dtype, each.engine) for each in peaks if each.measured]
    for dtype, engine in [(None, None), *measured]:
        with suppress(PeaklineError):
            roof = roofline(machine, dtype=dtype, engine=engine)
            if not measured or roof.roofs.peak.basis == "measured":
                return roof
    return None
