"""peakline mfu"""

from typing import Annotated

from peakline.api.mfu import utilisation_of
from peakline.cli.options import (
    BasisOption,
    DtypeOption,
    EngineOption,
    JsonFlag,
    SparseFlag,
    argument,
    count_option,
    flag,
    option,
)
from peakline.cli.output import print_result, print_warning, print_warnings
from peakline.model.dtypes import parse_dtype
from peakline.report.catalog.mfu import mfu_document, mfu_report, one_device_hint
from peakline.report.catalog.peak import findings_on
from peakline.workloads.mfu import excess_warning, rate_of


def command(
    machine: Annotated[
        str | None, argument("MACHINE", "A catalog name, a file, or a GPU like cuda:0.")
    ] = None,
    dtype: DtypeOption = None,
    peak: Annotated[
        str | None, option("Q", "One device's peak, like 989TFLOP/s, in place of MACHINE.")
    ] = None,
    achieved: Annotated[
        str | None, option("Q", "The total over all devices, such as 410TFLOP/s.")
    ] = None,
    params: Annotated[
        str | None, option("N", "Parameters that a token passes through: 70e9 or 70B.")
    ] = None,
    model: Annotated[
        str | None, option("MODEL", "A config.json, its folder, or a Hub id.", "--model")
    ] = None,
    context: Annotated[str | None, option("N", "Tokens in a sequence, for --model.")] = None,
    attention: Annotated[
        str | None, option("A", "The scores that --model counts: full (default), causal or none.")
    ] = None,
    tokens_per_second: Annotated[str | None, option("N", "The total over all devices.")] = None,
    inference: Annotated[
        bool, flag("--inference", "2 FLOP per parameter and token, not 6.")
    ] = False,
    lora: Annotated[
        int | None, count_option("RANK", "Frozen weights, with adapters: 4 FLOP each, not 6.")
    ] = None,
    count: Annotated[int, count_option("N", "How many devices.")] = 1,
    engine: EngineOption = None,
    sparse: SparseFlag = False,
    basis: BasisOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Work out model FLOP utilisation, and name the peak behind it."""
    rate = rate_of(achieved, tokens_per_second, params, model, context, attention, inference, lora)
    result = utilisation_of(
        rate, machine, dtype, peak=peak, count=count, engine=engine, sparse=sparse, basis=basis
    )
    if result.reading:
        print_warnings(findings_on(result.machines[0], result.reading.ceiling))
    warning = excess_warning(result)
    if doubt := warning or one_device_hint(result):
        print_warning(doubt)
    asked = None if dtype is None else parse_dtype(dtype)
    print_result(mfu_document(result, asked, warning), mfu_report(result, asked), as_json=as_json)
