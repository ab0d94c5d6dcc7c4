"""vLLM's attention, experts and collectives.

These operators keep the cache and the weights to themselves. Their sizes come from the label that
vLLM gives each step, and from the calls and the GPU kernels inside the operator.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from peakline.importers.torch_operators.names import AT_RANDOM, MASKED
from peakline.importers.torch_operators.products import causal_share
from peakline.importers.torch_trace.collectives import least_sent
from peakline.importers.torch_trace.counting import CallCounts, NoFormulaError
from peakline.importers.torch_trace.events import Call
from peakline.importers.torch_trace.operands import Operand, arguments_of, operands_in

_ATTENTION = ("vllm::unified_attention", "vllm::unified_attention_with_output")
_EXPERTS_WITH_WEIGHTS = ("vllm::inplace_fused_experts", "vllm::outplace_fused_experts")
_EXPERT_LAYERS = ("vllm::moe_forward", "vllm::moe_forward_shared")
_COLLECTIVES = ("vllm::all_reduce", "vllm::all_gather", "vllm::reduce_scatter")
KINDS = {
    **dict.fromkeys(_ATTENTION, "attention"),
    **dict.fromkeys((*_EXPERTS_WITH_WEIGHTS, *_EXPERT_LAYERS), "experts"),
    **dict.fromkeys(_COLLECTIVES, "collective"),
}

# For prompts and for decoding: the requests, and the sums of their new and of all their tokens,
# of new × new, and of new × all.
_PHASE = re.compile(r"_(\d+)\(sq(\d+)sk(\d+)sqsq(\d+)sqsk(\d+)\)")
_PROMPTS_ONLY = re.compile(r"_context_(\d+)\((\d+)_(\d+)\)_generation_0\(")  # of earlier builds
_FOUR_BITS = re.compile(r"e2m1|fp4|int4|marlin|wna16|gptq|awq", re.IGNORECASE)
_EIGHT_BITS = re.compile(r"e4m3|fp8|float8", re.IGNORECASE)
_PRODUCT = re.compile(r"gemm|bmm|matmul|marlin|fused_moe_kernel|fmoe", re.IGNORECASE)
_LEAST_WIDTH = 128  # of an expert: what is narrower holds scales or choices
_MOST_PADDING = 256  # rows for each expert


class Phase(NamedTuple):
    requests: int
    queries: int
    keys: int
    new_pairs: int
    all_pairs: int

    def reached(self, window: int | None) -> tuple[float, float]:
        """The pairs of a query and a key that the masks let through, and the keys that it reads."""
        pairs: float = self.all_pairs - (self.new_pairs - self.queries) / 2
        if not (window and self.queries):
            return pairs, self.keys
        # The sums tell no more than the mean request.
        keys = self.keys // self.requests
        cached = keys - self.queries // self.requests
        windowed = self.requests * (_pairs(keys, window) - _pairs(cached, window))
        read = self.queries + self.requests * (window - 1)
        return min(pairs, windowed), min(self.keys, read)


def _pairs(tokens: int, window: int) -> float:
    return tokens * window * causal_share(tokens, window)


def holds_the_experts(call: Call) -> bool:
    """A layer that leaves them to an operator with their weights only routes the tokens."""
    inner = (each.event.name for child in call.children for each in child.within())
    return not any(name in _EXPERTS_WITH_WEIGHTS for name in inner)


def sent_by(operator: str, args: list[Any], switch_reduces: bool) -> float | None:
    devices = None if operator == "vllm::all_reduce" else args[2]
    return least_sent(operator, args[0].bytes, devices, switch_reduces)


def count_served(call: Call, args: list[Any], cache_bytes: int | None) -> CallCounts:
    """`cache_bytes` is the size of an element of the KV cache."""
    name = call.event.name
    if name in _ATTENTION:
        return _attention(call, args, cache_bytes)
    if name in _EXPERTS_WITH_WEIGHTS:
        tokens, up, down, _, chosen = args[:5]
        packing = tokens.shape[1] // up.shape[2]  # 2 for pairs of 4-bit numbers
        per_choice = 2 * packing * (up.size + down.size) // up.shape[0]
        dtype = "fp8" if up.number_format == "fp8" else tokens.number_format
        traffic = (up.bytes + down.bytes) * _busy(up.shape[0], *chosen.shape) + 2 * tokens.bytes
        return CallCounts(chosen.size * per_choice, traffic, dtype, AT_RANDOM)
    return _experts(call, args)


def _attention(call: Call, args: list[Any], cache_bytes: int | None) -> CallCounts:
    query, key, value = args[:3]
    if not len(query.shape) == len(key.shape) == len(value.shape) == 3:
        raise NoFormulaError("latent attention has no formula")
    remark = MASKED
    phases = [Phase(*map(int, each)) for each in _PHASE.findall(call.step)]
    if not phases and (found := _PROMPTS_ONLY.search(call.step)):
        requests, tokens, pairs = map(int, found.groups())
        phases = [Phase(requests, tokens, tokens, pairs, pairs)]
        remark += "; the prompts are taken to have no cached prefix"
    if not phases or any(phase.new_pairs > phase.all_pairs for phase in phases):
        raise NoFormulaError(
            "the trace lacks the sequences' lengths, which vLLM records if its profiler's config "
            "has detailed_trace_annotation"
        )
    if (window := _window(call)) is None:
        if any("Sliding" in name for name in _kernel_names(call)):
            raise NoFormulaError("the trace does not tell the size of its sliding window")
        remark += "; the layer is taken to have no sliding window"
    reached = [phase.reached(window) for phase in phases]
    (_, heads, depth), (_, kv_heads, width) = query.shape, value.shape
    stored = cache_bytes or min(query.element_bytes, key.element_bytes)
    cache = sum(keys for _, keys in reached) * kv_heads * (depth + width) * stored
    per_query = heads * (depth * query.element_bytes + width * value.element_bytes)
    traffic = cache + sum(phase.queries for phase in phases) * per_query
    flops = 2 * heads * (depth + width) * sum(pairs for pairs, _ in reached)
    return CallCounts(flops, traffic, query.number_format, remark)


def _window(call: Call) -> int | None:
    """0 for none. FlashAttention takes the keys to the left after the flag for a causal mask."""
    for each in call.within():
        if each.event.name.startswith("_vllm_fa"):
            args = arguments_of(each)
            for flag, left in pairwise(args):
                if type(flag) is bool and type(left) is int:
                    return left + 1
    return None


def _experts(call: Call, args: list[Any]) -> CallCounts:
    """The buffers that it makes tell how many experts a token chooses, and how wide they are."""
    tokens, logits = args[:2]
    (rows, hidden), experts = tokens.shape, logits.shape[1]
    shapes = set(_shapes_within(call))
    choices = {width for height, width in shapes if height == rows and 1 < width < min(experts, 33)}
    chosen = min(choices, default=0)
    routed = range(rows * chosen, rows * chosen + experts * _MOST_PADDING)
    widths = {width for height, width in shapes if height in routed and width >= _LEAST_WIDTH}
    width = min(widths - {hidden, experts}, default=0)
    products = " ".join(filter(_PRODUCT.search, _kernel_names(call)))
    is_plain = experts != hidden and len(choices) == 1 and widths <= {width, 2 * width, hidden}
    if not (is_plain and width and products):
        raise NoFormulaError("the trace does not tell the shapes of the experts' weights")
    is_fp8 = _EIGHT_BITS.search(products) or any(
        operand.number_format == "fp8" for operand in _operands_within(call)
    )
    stored = 0.5 if _FOUR_BITS.search(products) else 1 if is_fp8 else tokens.element_bytes
    weights = 3 * hidden * width
    return CallCounts(
        2 * rows * chosen * weights,
        experts * _busy(experts, rows, chosen) * weights * stored + 2 * tokens.bytes,
        "fp8" if is_fp8 else tokens.number_format,
        f"by its buffers, tokens choose {chosen} of {experts} gated experts of width {width}, "
        "which are taken to be all on this device and chosen at random",
    )


def _busy(experts: int, tokens: int, chosen: int) -> float:
    """The share of the experts that some token is expected to choose."""
    return 1 - (1 - min(chosen / experts, 1)) ** tokens


def _kernel_names(call: Call) -> list[str]:
    return [event.name for each in call.within() for event in each.launched]


def _operands_within(call: Call) -> Iterator[Operand]:
    return (operand for each in call.within() for operand in operands_in(arguments_of(each)))


def _shapes_within(call: Call) -> Iterator[tuple[int, int]]:
    """As matrices: of the buffers that it allocates, and of the operands of vLLM's own kernels."""
    for each in (inner for child in call.children for inner in child.within()):
        args, name = arguments_of(each), each.event.name
        shapes = args[:1] if name == "aten::empty" else []
        if name.startswith(("_C::", "_moe_C::")) and "quant" not in name:
            shapes = [operand.shape for operand in operands_in(args)]
        for shape in shapes:
            if isinstance(shape, list | tuple) and len(shape) > 1 and shape[-1]:
                yield Operand(tuple(shape), "").size // shape[-1], shape[-1]
