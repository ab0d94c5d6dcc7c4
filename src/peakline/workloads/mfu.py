"""Model FLOP utilisation: the work that a model needs, over the peak of all its devices."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from peakline.model.arguments import as_count, as_number, as_quantity, refusal
from peakline.model.errors import PeaklineError, blaming
from peakline.model.hardware import count_of
from peakline.model.machine import Machine
from peakline.model.options import option
from peakline.model.quantities import FLOP_RATE, parse_number
from peakline.model.selection import CeilingValue, parse_choice, select_peak
from peakline.workloads.frozen import Trained, trained_in, with_adapters

if TYPE_CHECKING:
    from peakline.workloads.llm.architecture import Architecture, Attention

_MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12}
_LONGEST_CONTEXT = 2**30
_USUAL_TRAINING = (0.15, 0.8)  # the range of MFU in which a rate needs no second look


class Convention(NamedTuple):
    """How a model's size and speed become FLOP/s."""

    name: str
    flops_per_parameter: int  # and token
    covers: str


TRAINING = Convention("training", 6, "forward and backward")
FROZEN = Convention("training with frozen weights", 4, "forward and backward")
INFERENCE = Convention("inference", 2, "forward only")
# Wherever a token's FLOP are printed, one of these names what they count. An MFU means "full".
ATTENTION_WORDS = {
    "full": "full attention (masked scores count)",
    "causal": "causal attention (masked scores do not count)",
    "none": "no attention scores",
}


class ConfigCount(NamedTuple):
    """What a model's config adds to the count of its parameters."""

    name: str
    context: int
    attention: "Attention"
    flops_per_token: "dict[Attention, float]"
    trained: Trained | None = None  # if some weights are frozen


class ModelRate(NamedTuple):
    parameters: float
    tokens_per_second: float
    convention: Convention
    config: ConfigCount | None = None

    @property
    def flops_per_token(self) -> float:
        if self.config:
            return self.config.flops_per_token[self.config.attention]
        return self.convention.flops_per_parameter * self.parameters

    @property
    def achieved(self) -> float:
        return self.flops_per_token * self.tokens_per_second


class Utilisation(Struct, frozen=True):
    achieved: float  # over all devices
    count: int
    peak: float  # of one of `count`
    model: ModelRate | None = None
    machines: tuple[Machine, ...] = ()  # none if the peak was given
    reading: CeilingValue | None = None

    @property
    def mfu(self) -> float:
        return self.achieved / (self.count * self.peak)

    @property
    def devices(self) -> int:
        """The machine may itself be several."""
        return self.count * (count_of(self.machines[0].hardware) if self.machines else 1)


def rate_of(
    achieved: object,
    tokens_per_second: object,
    params: object,
    model: object,
    context: object,
    attention: object,
    inference: bool,
    lora: object,
) -> tuple[float, ModelRate | None]:
    """The FLOP/s that were given, or else those of the model that was."""
    if model is None and not (context is None and attention is None):
        options = f"{option('context')} and {option('attention')}"
        raise PeaklineError(f"{options} need the model's config: add {option('model')}")
    sources = [each for each in (achieved, params, model) if each is not None]
    one_rate = (achieved is None) != (tokens_per_second is None)
    if len(sources) != 1 or not one_rate or (inference and achieved is not None):
        raise PeaklineError(
            f"give either {option('achieved')}, or {option('tokens_per_second')} and one of "
            f"{option('params')} and {option('model')} (with {option('inference', True)} or not)"
        )
    rank = None if lora is None else as_count(lora, option("lora"))
    if rank and (inference or achieved is not None):
        raise PeaklineError(f"{option('lora')} counts the FLOP of a training token: leave it out")
    if achieved is not None:
        return as_quantity(achieved, FLOP_RATE, option("achieved"), allow_zero=True), None
    tokens = as_token_rate(tokens_per_second)
    convention = INFERENCE if inference else FROZEN if rank else TRAINING
    if model is None:
        rate = ModelRate(as_amount(params, option("params"), "70e9 or 70B"), tokens, convention)
    else:
        rate = _config_rate(model, context, attention, tokens, convention, rank)
    return rate.achieved, rate


def training_flops(architecture: "Architecture", context: int, lora: int | None = None) -> float:
    """Of one token, as an MFU counts them by default. `lora` is the adapters' rank."""
    if lora:
        return with_adapters(architecture, lora).flops(architecture, context, "full")
    return TRAINING.flops_per_parameter / 2 * architecture.forward_flops(context, "full")


def as_token_rate(given: object) -> float:
    return as_amount(given, option("tokens_per_second"), "12000 or 12k")


def as_context(given: object, keyword: str = "context") -> int:
    """In a context, 8k means 8192."""
    short = re.fullmatch(r"([1-9][0-9]{0,6}) ?([km])", str(given).strip().lower())
    tokens = int(short[1]) << (10 if short[2] == "k" else 20) if short else given
    if (context := as_count(tokens, option(keyword))) > _LONGEST_CONTEXT:
        raise refusal(option(keyword), given, f"at most {_LONGEST_CONTEXT:,} tokens")
    return context


def _config_rate(
    model: object,
    context: object,
    attention: object,
    tokens: float,
    convention: Convention,
    rank: int | None,
) -> ModelRate:
    from peakline.workloads.llm.architecture import ATTENTIONS, read_architecture

    chosen = parse_choice("full" if attention is None else attention, ATTENTIONS, "attention")
    if context is None:
        remedy = f"add them, like {option('context', 8192)}"
        raise PeaklineError(f"{option('model')} needs the tokens in a sequence: {remedy}")
    length, architecture = as_context(context), read_architecture(model)
    trained = with_adapters(architecture, rank) if rank else None
    if convention is TRAINING:  # the model itself may tell of frozen weights
        trained = trained_in(model, architecture)
    if trained:
        convention = FROZEN
        flops = {each: trained.flops(architecture, length, each) for each in ATTENTIONS}
    else:
        passes = convention.flops_per_parameter / 2
        flops = {each: passes * architecture.forward_flops(length, each) for each in ATTENTIONS}
    count = ConfigCount(architecture.name, length, chosen, flops, trained)
    return ModelRate(architecture.multiplied_parameters, tokens, convention, count)


def as_amount(given: object, name: str, example: str) -> float:
    """A number as models are described: 7e9, 70B, 124M, 12k."""
    if not isinstance(given, str):
        return as_number(given, name)
    with blaming(name):
        if match := re.fullmatch(r"(.*[0-9]) ?([kmbgt])", given.strip().lower()):
            return parse_number(match[1], example=example) * _MULTIPLES[match[2]]
        return parse_number(given, example=example)


def looks_like_one_device(utilisation: Utilisation) -> bool:
    """Trainers log the rate of one device. Inference has a low MFU in any case."""
    if utilisation.model and utilisation.model.convention is INFERENCE:
        return False
    low, high = _USUAL_TRAINING
    return utilisation.mfu < low <= utilisation.mfu * utilisation.devices <= high


def excess_warning(utilisation: Utilisation) -> str | None:
    """No device passes its peak, so an MFU above 100% has a wrong input."""
    if utilisation.mfu <= 1:
        return None
    causes = [
        f"the rate is a total over more devices than the count of {utilisation.devices}",
        *_faster_peak(utilisation),
        "the FLOP count includes work that was skipped (idle experts of a mixture, masked "
        "attention, zeros under sparsity)",
    ]
    if utilisation.model and utilisation.model.convention is TRAINING:
        causes.append("this is inference, which takes 2 FLOP per parameter and token, not 6")
        causes.append(f"the weights are frozen, and take 4: give {option('lora', 'RANK')}")
    causes.append("the timer stopped before the device had finished")
    if utilisation.machines:
        name = utilisation.machines[0].name
        causes.append(f"the device is not {name}, or runs above the clock of this peak")
    else:
        causes.append("the peak is that of another device or dtype")
    return (
        f"an MFU of {utilisation.mfu:.1%} is above 100%, so an input is wrong. "
        f"Likely causes: {'; '.join(causes)}"
    )


def _faster_peak(utilisation: Utilisation) -> list[str]:
    """The nearest narrower type under whose peak the rate would fit."""
    if not utilisation.reading:
        return []
    each = utilisation.achieved / utilisation.count
    asked = utilisation.reading.ceiling.dtype
    for dtype in ("fp64", "fp32", "tf32", "bf16", "fp16", "fp8", "fp4"):
        with suppress(PeaklineError):
            ceiling, _, peak = select_peak(utilisation.machines[0], dtype, engine="matrix")
            if peak >= each and (asked == "fp64" or ceiling.dtype != "fp64"):
                ran = f"the work ran in {ceiling.dtype} on the matrix engine"
                return [f"{ran}, which gives {each / peak:.1%}"]
    return []
