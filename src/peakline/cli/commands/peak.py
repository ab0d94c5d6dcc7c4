"""peakline peak"""

from functools import partial
from typing import Annotated

from peakline.api.load import load_peak, load_reading
from peakline.cli.options import (
    BasisOption,
    DtypeOption,
    EngineOption,
    ExplainFlag,
    JsonFlag,
    MachineArgument,
    SparseFlag,
    option,
)
from peakline.cli.output import print_result, print_warnings
from peakline.model.dtypes import parse_dtype
from peakline.model.errors import PeaklineError
from peakline.model.selection import select_bandwidth
from peakline.report.catalog.peak import findings_on, peak_document, peak_report


def command(
    machine: MachineArgument,
    dtype: DtypeOption = None,
    level: Annotated[
        str | None, option("L", "For a bandwidth: dram, l1, l2, l3 or interconnect.")
    ] = None,
    engine: EngineOption = None,
    sparse: SparseFlag = False,
    basis: BasisOption = None,
    explain: ExplainFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give one compute peak or one bandwidth, and say what it depends on."""
    if (dtype is None) == (level is None) or (level and (engine or sparse)):
        raise PeaklineError(
            "ask for one ceiling: a peak, like --dtype bf16, or a bandwidth, like --level dram"
        )
    if level is None:
        asked = parse_dtype(dtype)
        machines, reading = load_peak(machine, dtype, engine=engine, sparse=sparse, basis=basis)
    else:
        asked = level
        select = partial(select_bandwidth, level=level, basis=basis)
        machines, reading = load_reading(machine, select)
    print_warnings(findings_on(machines[0], reading.ceiling))
    report = peak_report(machines, reading, asked, explain=explain)
    print_result(peak_document(machines, reading, asked), report, as_json=as_json)
