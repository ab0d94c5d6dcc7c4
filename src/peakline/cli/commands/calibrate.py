"""peakline calibrate: four constants as key=value lines."""

import re
from typing import Annotated

import typer

from peakline.cli.options import option
from peakline.cli.output import print_warning, progress_bar
from peakline.model.arguments import as_quantity
from peakline.model.errors import PeaklineError
from peakline.model.quantities import SIZE
from peakline.model.text import quoted


def command(
    shape: Annotated[str, option("ROWSxCOLUMNS", "The shape of the weights W.")] = "512x256",
    tokens: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of x in y = xW.")] = 10,
    l3_size: Annotated[str, option("SIZE", "The bytes read for bw_l3.")] = "24MB",
    dram_size: Annotated[str, option("SIZE", "The bytes read for bw_dram.")] = "1.2GB",
) -> None:
    """Measure one core's matrix-vector rates and read bandwidths.

    Prints key=value lines for a scheduler's cost model. rate_pt is the GFLOP/s of y = xW in fp32,
    one token at a time, and rate_fu the same with tokens fused in pairs. bw_l3 and bw_dram are
    the GB/s of a streaming read from the L3 cache and from DRAM.
    """
    from peakline.measurement.cpu.calibration import Workload, calibrate

    if not (sides := re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*[xX×*]\s*([1-9][0-9]{0,8})\s*", shape)):
        raise PeaklineError(
            f"--shape: {quoted(shape)} is not rows by columns: write it like 512x256"
        )
    l3_bytes = int(as_quantity(l3_size, SIZE, "--l3-size"))
    dram_bytes = int(as_quantity(dram_size, SIZE, "--dram-size"))
    workload = Workload(int(sides[1]), int(sides[2]), tokens, l3_bytes, dram_bytes)
    with progress_bar("Calibrating") as progress:
        constants, warnings = calibrate(workload, progress)
    for key, value in constants.items():
        print(f"{key}={value / 1e9:.1f}")
    print_warning(*warnings)
