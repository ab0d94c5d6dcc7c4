"""A language model's counts, and its fit and speed on machines."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from peakline.analysis.llm.choices import LARGEST_BATCH, SERVERS, Choices
from peakline.analysis.llm.devices import Devices, choose_dtype
from peakline.analysis.llm.findings import model_findings
from peakline.analysis.llm.result import ModelAnalysis
from peakline.api.load import MachineLike, load
from peakline.model.arguments import (
    as_count,
    as_flag,
    as_list,
    as_number,
    as_path,
    as_quantity,
    refusal,
)
from peakline.model.dtypes import parse_dtype
from peakline.model.errors import PeaklineError, blaming
from peakline.model.files import FilePath, split_device
from peakline.model.kernel import Kernel
from peakline.model.options import option
from peakline.model.quantities import SIZE, parse_number, parse_share
from peakline.model.selection import parse_basis, parse_choice
from peakline.model.text import counted, quoted
from peakline.report.figures import drawn
from peakline.workloads.llm.architecture import Architecture, read_architecture
from peakline.workloads.llm.formats import Format, parse_format
from peakline.workloads.llm.model import STEPS, LanguageModel
from peakline.workloads.mfu import as_amount, as_context

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from peakline.importers.token_rate import TokenRate

USUAL_CONTEXT = 4096
_SAME_MODEL = 0.1  # tools differ in whether they count a tied embedding twice
_LEAST_CAPACITY = 1e4  # a smaller number was meant as a share, or as gigabytes


class ModelCeilings(ModelAnalysis):
    """Public: `parameters`, `active_parameters`, `weight_bytes`, `kv_bytes_per_token`,
    `flops_per_token`, `context`, `plans`, `machines`, `sizing`, `findings` and the methods here.
    """

    def kernels(self, step: str = "decode", *, batch: int | None = None) -> list[Kernel]:
        """One "decode", "prefill" or "training" step of `batch` sequences, by default the first.

        Their dtypes are ones that all the given machines have.
        """
        chosen = parse_choice(step, STEPS, "step")
        return self.model.kernels(
            chosen,
            self.batches[0] if batch is None else _batch(batch),
            (chosen == "prefill" and self.choices.prompt) or self.context,
            lambda dtypes: choose_dtype(dtypes, self.devices, self.choices.dtype),
        )

    def plot(self, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw a device's throughput against a user's rate, and save it if `path` is given."""
        from peakline.report.llm.plot import plot_serving

        if not self.devices:
            raise PeaklineError("a plot needs a MACHINE: add one, like h100-sxm")
        if self.choices.training:
            raise PeaklineError(f"the plot is of serving: leave out {option('step', 'training')}")
        return drawn(lambda axes: plot_serving(self, axes), path, ax)

    def to_records(self) -> list[dict[str, Any]]:
        """The fields of each plan, as `pandas.DataFrame` takes them."""
        return [to_builtins(plan) for plan in self.plans]

    def __repr__(self) -> str:
        from peakline.report.llm.text import llm_report
        from peakline.report.terminal import as_text

        return as_text(llm_report(self), self.findings, width=100)


def llm(
    model: object,
    *machines: MachineLike | Iterable[MachineLike],
    context: int | str | None = None,
    prompt: int | str | None = None,
    generate: int | str | None = None,
    batch: int | str | Sequence[int] = 1,
    weights: object = None,
    kv: object = None,
    dtype: object = None,
    basis: str | None = None,
    server: str | None = None,
    tp: int | str | None = None,
    split_cache: bool = False,
    capacity: float | str | None = None,
    tokens_per_second: float | FilePath | None = None,
    min_rate: float | str | None = None,
    price: float | str | Sequence[float] | None = None,
    step: str = "decode",
    lora: int | str | None = None,
    tokens: float | str | None = None,
    mfu: float | str | None = None,
) -> ModelCeilings:
    """A model's counts and, for each machine and batch, whether it fits and how fast it runs.

    `model` is a config.json, its folder, a GGUF file, a Hub id, a dict, or a model or config of
    transformers. The options are those of `peakline llm`.
    """
    named = [machine for each in machines for machine in as_list(each)]
    training = parse_choice(step, STEPS, "step") == "training"
    split_cache = as_flag(split_cache, option("split_cache"))
    of_speed = {"tokens_per_second": tokens_per_second, "min_rate": min_rate, "price": price}
    of_serving = {"prompt": prompt, "server": server, "tp": tp, "split_cache": split_cache or None}
    of_training = {"lora": lora, "tokens": tokens, "mfu": mfu}
    if training:
        _refuse(of_serving | of_speed, f"is for serving: leave it or {option('step')} out")
    else:
        _refuse(of_training, f"is for training: add {option('step', 'training')}")
    if not named:
        _refuse(of_speed | {"tokens": tokens}, "needs the MACHINE: add one, like h100-sxm")
    if tokens is None:
        _refuse({"mfu": mfu}, f"gives the days for so many tokens: add {option('tokens', '2T')}")
    _refuse_swapped(model, named)
    architecture = read_architecture(model)
    if run := _benchmark(tokens_per_second, architecture):  # it fills in what was not given
        tokens_per_second, server, kv = run.tokens_per_second, server or run.server, kv or run.kv
        batch = run.batch if str(batch) == "1" else batch
        if weights is None and not architecture.gguf:
            weights = _weights_of(run)
        if context is None and prompt is None and generate is None:
            context, prompt, generate = _lengths_of(run)
    batches = [_batch(each) for each in _listed(batch)]
    formats = _format(weights, option("weights")), _format(kv, option("kv"))
    usual = min(architecture.positions or USUAL_CONTEXT, USUAL_CONTEXT)
    whole, first = _lengths(context, prompt, generate, usual)
    size, share = _capacity(capacity)
    choices = Choices(
        context=whole,
        prompt=first,
        dtype=None if dtype is None else parse_dtype(dtype),
        basis=parse_basis(basis),
        server=None if server is None else parse_choice(server, SERVERS, "server"),
        tensor=None if tp is None else as_count(tp, option("tp")),
        split_cache=split_cache,
        capacity=size,
        capacity_share=share,
        tokens_per_second=_amount(tokens_per_second, "tokens_per_second", "12k, or name a file"),
        min_rate=_amount(min_rate, "min_rate", "30"),
        training=training,
        lora=None if lora is None else as_count(lora, option("lora")),
        tokens=_amount(tokens, "tokens", "2e12 or 2T"),
        mfu=None if mfu is None else _share(mfu, option("mfu")),
    )
    language_model = LanguageModel(architecture, *formats)
    devices = [
        Devices(load(machine), choices, language_model.for_llama_cpp, each)
        for machine, each in zip(named, _prices(price, len(named)), strict=True)
    ]
    result = ModelCeilings(language_model, devices, batches, choices)
    result.findings = [*model_findings(result), *(run.findings if run else ())]
    return result


def _benchmark(given: object, architecture: Architecture) -> "TokenRate | None":
    """The run in a file of llama-bench or of vLLM's benchmark, if one is given for a number."""
    if not isinstance(given, str | os.PathLike):
        return None
    if isinstance(given, str) and not os.path.exists(split_device(given)[0]):  # noqa: PTH110
        return None
    from peakline.importers.formats import read_token_rate

    run = read_token_rate(as_path(given, option("tokens_per_second")))
    if run.parameters and abs(run.parameters / architecture.parameters - 1) > _SAME_MODEL:
        raise PeaklineError(
            f"{given} is of a model with {run.parameters:,.0f} parameters, and this one has "
            f"{architecture.parameters:,}: give that MODEL, or choose another run with FILE:N"
        )
    return run


def _weights_of(run: "TokenRate") -> str | None:
    """Its type or, if that is unknown here, its width."""
    with suppress(PeaklineError):
        return run.weights and parse_format(run.weights).name
    bits = run.weight_bytes and run.parameters and 8 * run.weight_bytes / run.parameters
    return f"{bits:.2f}bit" if bits else run.weights


def _lengths_of(run: "TokenRate") -> tuple[int | None, int | None, int | None]:
    """As a context, or as a prompt and a reply. llama-bench does not time its prompt."""
    if run.server == "llama.cpp" or not run.prompt:
        return run.prompt + (run.generate + 1) // 2, None, None
    return None, run.prompt, run.generate


def _refuse(options: dict[str, Any], why: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise PeaklineError(f"{option(name)} {why}")


def _refuse_swapped(model: object, machines: list[object]) -> None:
    """A machine's name would else be looked for on the Hub."""
    if not (isinstance(model, str) and machines) or os.path.exists(model) or "/" in model:  # noqa: PTH110
        return
    try:
        load(model)
    except PeaklineError:
        return
    raise PeaklineError(f"{quoted(model)} is a machine: give the MODEL first, and then the MACHINE")


def _lengths(
    context: object, prompt: object, generate: object, usual: int
) -> tuple[int, int | None]:
    """Of a whole sequence, and of its prompt."""
    if prompt is None and generate is None:
        return usual if context is None else as_context(context), None
    if prompt is None or generate is None or context is not None:
        raise PeaklineError(
            f"give either {option('context')}, or both {option('prompt')} and {option('generate')}"
        )
    first = as_context(prompt, "prompt")
    return first + as_context(generate, "generate"), first


def _capacity(given: object) -> tuple[float | None, float | None]:
    """As bytes, or as a share."""
    if given is None:
        return None, None
    if isinstance(given, str) and given.strip().endswith("%"):
        return None, _share(given, option("capacity"))
    if (size := as_quantity(given, SIZE, option("capacity"))) < _LEAST_CAPACITY:
        raise refusal(option("capacity"), given, 'a share like "90%", or a size like "72GB"')
    return size, None


def _amount(given: object, keyword: str, example: str) -> float | None:
    return None if given is None else as_amount(given, option(keyword), example)


def _share(given: object, name: str) -> float:
    with blaming(name):
        share = parse_share(given)
    if not share:
        raise refusal(name, given, "a share above 0%")
    return share


def _prices(given: object, machines: int) -> list[float | None]:
    """One for each machine. With a single machine, a comma could be a decimal one."""
    if given is None:
        return [None] * machines
    name = option("price")
    with blaming(name):
        listed = [*map(parse_number, given.split(","))] if isinstance(given, str) else given
    prices: list[float | None] = [as_number(each, name) for each in as_list(listed)]
    if len(prices) not in (1, machines):
        each = f", or one for each of the {counted(machines, 'machine')}" * (machines > 1)
        raise refusal(name, given, f"one price for a device's hour, like 2.50{each}")
    return prices * (machines // len(prices))


def _listed(batch: object) -> list[object]:
    given: list[object] = [*batch.split(",")] if isinstance(batch, str) else as_list(batch)
    if not given or any(isinstance(each, str) and each.startswith("0") for each in given[1:]):
        raise refusal(option("batch"), batch, "whole numbers without separators, like 1,64,1024")
    return given


def _batch(given: object) -> int:
    if (batch := as_count(given, option("batch"))) > LARGEST_BATCH:
        raise refusal(option("batch"), given, f"at most {LARGEST_BATCH:,}")
    return batch


def _format(name: object, keyword: str) -> Format | None:
    with blaming(keyword):
        return None if name is None else parse_format(name)
