"""peakline llm"""

from pathlib import Path
from typing import Annotated

from peakline.cli.options import (
    JsonFlag,
    MeasuredFirstBasisOption,
    PlotOption,
    argument,
    flag,
    option,
)
from peakline.cli.output import print_result, print_warnings, written_first
from peakline.model.errors import PeaklineError
from peakline.model.files import guard_outputs


def command(
    model: Annotated[str, argument("MODEL", "A config.json, its folder, a GGUF file or a Hub id.")],
    machines: Annotated[
        list[str] | None, argument("MACHINE", 'Names or files, like "8x h100-sxm".')
    ] = None,
    context: Annotated[
        str | None, option("N", "Tokens in a sequence: 8192 or 8k. Default: up to 4096.")
    ] = None,
    prompt: Annotated[str | None, option("N", "Tokens in a prompt, in place of --context.")] = None,
    generate: Annotated[str | None, option("N", "Tokens in a reply, with --prompt.")] = None,
    batch: Annotated[
        str, option("N[,N]", "Users at once. In training, sequences on each device.")
    ] = "1",
    min_rate: Annotated[
        str | None, option("N", "Find how many devices give each user N tokens/s.")
    ] = None,
    price: Annotated[
        str | None, option("P[,P]", "Of one device for an hour: for all MACHINEs, or for each.")
    ] = None,
    tp: Annotated[str | None, option("N", "Devices that share each layer. Default: most.")] = None,
    split_cache: Annotated[
        bool, flag("--split-cache", "Keep one copy of the cache: data-parallel attention.")
    ] = False,
    server: Annotated[
        str | None, option("S", "vllm (also for SGLang and TensorRT-LLM) or llama.cpp.")
    ] = None,
    weights: Annotated[
        str | None, option("T", "bf16, fp8, int4, Q4_K_M, 4.9bit... Default: the config's.")
    ] = None,
    kv: Annotated[str | None, option("T", "The KV cache's type. Default: the config's.")] = None,
    dtype: Annotated[
        str | None,
        option("T", "The arithmetic's type. Default: that of the weights."),
    ] = None,
    basis: MeasuredFirstBasisOption = None,
    capacity: Annotated[
        str | None, option("SIZE|N%", "A whole MACHINE's memory for weights and cache.")
    ] = None,
    tokens_per_second: Annotated[
        str | None,
        option("N|FILE", "Your generated tokens/s over all users, or a benchmark's output."),
    ] = None,
    plot: PlotOption = None,
    output: Annotated[
        Path | None, option("FILE", "Save one step's kernels for --kernels.", "-o", "--output")
    ] = None,
    step: Annotated[str, option("S", "training; or, for -o, decode or prefill.")] = "decode",
    lora: Annotated[str | None, option("RANK", "Train only adapters of this rank.")] = None,
    tokens: Annotated[str | None, option("N", "Tokens to train on, like 2T.")] = None,
    mfu: Annotated[str | None, option("N%", "The MFU of that training. Default: 40%.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say whether a language model fits, and how fast it will run."""
    from peakline.api.llm import llm
    from peakline.importers.saved_kernels import save_kernels
    from peakline.report.llm.document import llm_document
    from peakline.report.llm.text import llm_report
    from peakline.workloads.llm.source import local_files

    if plot and not machines:
        raise PeaklineError("--plot needs a MACHINE: add one, like h100-sxm")
    inputs = [*(machines or []), *filter(None, [tokens_per_second])]
    guard_outputs({"--plot": plot, "-o": output}, inputs=[*local_files(model), *inputs])
    result = llm(
        model,
        machines or [],
        context=context,
        prompt=prompt,
        generate=generate,
        batch=batch,
        min_rate=min_rate,
        price=price,
        tp=tp,
        split_cache=split_cache,
        server=server,
        step=step,
        lora=lora,
        tokens=tokens,
        mfu=mfu,
        weights=weights,
        kv=kv,
        dtype=dtype,
        basis=basis,
        capacity=capacity,
        tokens_per_second=tokens_per_second,
    )
    kernels = (output, lambda path: save_kernels(path, result.kernels(step)))
    with written_first(kernels, (plot, result.plot)):
        print_result(llm_document(result), llm_report(result), as_json=as_json)
        print_warnings(result.findings)
