"""An operator's FLOP and least bytes. A trace has no results, so their sizes are worked out."""

import re
from collections.abc import Callable
from itertools import zip_longest
from math import prod
from typing import Any, NamedTuple

from peakline.importers.torch_operators import names
from peakline.importers.torch_operators.names import AT_RANDOM, MASKED, is_elementwise, plain_name
from peakline.importers.torch_operators.products import (
    ATTENTION,
    GROUP_ENDS,
    causal_part,
    has_formula,
    work_of,
)
from peakline.importers.torch_trace.events import Details
from peakline.importers.torch_trace.operands import Operand, operands_in

Arguments = list[Any]

_FUSED_LOOP = re.compile(r"triton_(poi|red|per|for)_")  # Inductor's kernels that are no product
# Where an operator has its out= argument, as compiled code passes it.
_OUT = {"mm": 2, "bmm": 2, "_int_mm": 2, "addmm": 5, "baddbmm": 5, "_scaled_mm": 8}
_OUT |= {"add": 3, "sub": 3, "mul": 2, "div": 2}
CACHE_WRITES = ("_C_cache_ops::reshape_and_cache", "_C_cache_ops::reshape_and_cache_flash")


class CallCounts(NamedTuple):
    flops: float | None  # None where it is elementwise
    bytes: float
    dtype: str | None
    remark: str = ""


class NoFormulaError(Exception):
    """Its message says why."""


def is_known(operator: str) -> bool:
    """Whether it is counted whole. Others, such as linear or clone, call those that are."""
    return (
        has_formula(operator)
        or is_elementwise(operator)
        or plain_name(operator) in _TRAFFIC
        or operator.startswith("triton_")
    )


def without_out(operator: str, args: Arguments) -> Arguments:
    return args[: _OUT.get(operator)]


def count(operator: str, args: Arguments, details: Details) -> CallCounts:
    name = plain_name(operator)
    if operator.startswith("triton_"):
        return _compiled(operator, args, details)
    if args[1 if "rnn" in name else 0] == []:
        raise NoFormulaError("the trace has no shapes for its list of tensors")
    if has_formula(operator):
        return _product(name, args)
    flops = 0.0 if name in names.MOVES else None
    dtype = _widest(operands_in(args)).number_format
    if not operator.startswith("_foreach_"):
        traffic = _traffic(operator, args)
        remark = "the size of its result is unknown" if traffic is None else ""
        return CallCounts(flops, _read(args) if traffic is None else traffic, dtype, remark)
    lists = [arg for arg in args if isinstance(arg, list) and operands_in([arg])]
    single = operator.removeprefix("_foreach_")
    calls = (list(each) for each in zip(*lists, strict=True))
    return CallCounts(flops, sum(_traffic(single, each) or _read(each) for each in calls), dtype)


def _product(name: str, args: Arguments) -> CallCounts:
    work = work_of(name, args)
    assert work is not None
    lead: Operand = args[work.lead]
    if lead.strides == () and lead.shape:
        raise NoFormulaError("a sparse matrix's shape does not tell its work")
    read = sum(_read([arg]) * work.touched.get(at, 1) for at, arg in enumerate(args))
    is_narrow = lead.element_bytes == 1  # int8 gives int32, and fp8 at least a 16-bit type
    result_bytes = (4 if name == "_int_mm" else 2) if is_narrow else lead.element_bytes
    flops, remark = work.flops, ""
    if name in GROUP_ENDS:
        remark = AT_RANDOM
    elif name in ATTENTION and args[ATTENTION[name].causal]:
        flops, remark = round(flops * causal_part(name, args)), MASKED
    return CallCounts(flops, read + work.results * result_bytes, lead.number_format, remark)


def _compiled(kernel: str, args: Arguments, details: Details) -> CallCounts:
    """Inductor passes a kernel its inputs and its results, and then the lengths of its loops."""
    operands = operands_in(args)
    dtype = max(operands, key=lambda operand: operand.size).number_format
    stated = float(details.kernel_num_gb or 0) * 1e9
    if _FUSED_LOOP.match(kernel):
        lengths = [arg for arg in args if type(arg) is int and arg > 0]
        most = prod(lengths) if lengths else float("inf")  # of a table, it touches only some rows
        traffic = sum(min(each.bytes, most * each.element_bytes) for each in operands)
        return CallCounts(None, stated or traffic, dtype)
    if flops := float(details.kernel_flop or 0):
        return CallCounts(flops, stated or _read(args), dtype)
    raise NoFormulaError(
        "Inductor states a generated product's FLOP only under TORCHINDUCTOR_BENCHMARK_KERNEL=1"
    )


def _traffic(operator: str, args: Arguments) -> float | None:
    name = plain_name(operator)
    if name in _TRAFFIC:
        return _TRAFFIC[name](args)
    first, operands = args[0], operands_in(args)
    if name in names.POINTWISE or (name in ("max", "min") and len(operands) == 2):
        if operator.endswith("_"):
            return _read(args) + _whole(first)
        return _pointwise(args, 1 if name in names.COMPARISONS else None)
    if name in names.REDUCTIONS:
        return _read([first]) + _whole(first) / (_reduced(name, args) or 1)
    if name in names.NORMALISATIONS:
        return _read(args) + _whole(first)
    if name in names.RANDOM_FILLS:
        return _whole(first)
    if name in names.FUSED_OPTIMISERS:  # they write all that they read but the gradients
        return 2 * _read(args) - _read([args[1]])
    return _read(args) if name.endswith("backward") else None  # an input lends the result its shape


def _read(args: Arguments) -> float:
    return sum(operand.bytes for operand in operands_in(args))


def _whole(operand: Operand) -> float:
    return operand.size * operand.element_bytes


def _widest(operands: list[Operand]) -> Operand:
    """The one that gives a result its type. A lone number does not."""
    return max(operands, key=lambda x: (bool(x.shape), bool(x.number_format), x.element_bytes))


def _pointwise(args: Arguments, result_bytes: int | None = None) -> float:
    operands = operands_in(args)
    axes = zip_longest(*(reversed(operand.shape) for operand in operands), fillvalue=1)
    results = prod(max(sizes) if all(sizes) else 0 for sizes in axes)
    read = _read([operand for operand in operands if operand.shape])  # a number needs no memory
    return read + float(results * (result_bytes or _widest(operands).element_bytes))


def _reduced(name: str, args: Arguments) -> int:
    """How many elements make one result; all of them, where the axes are not recorded."""
    shape = args[0].shape
    axes = args[2:3] if name in ("linalg_vector_norm", "norm") else args[1:2]
    if not (shape and axes) or name in ("topk", "histc") or isinstance(axes[0], Operand | bool):
        return int(args[0].size)
    if name in ("sum", "mean") and isinstance(axes[0], int):  # a dtype: their axes are a list
        return int(args[0].size)
    chosen = [axes[0]] if isinstance(axes[0], int) else axes[0] or range(len(shape))
    return int(prod(shape[axis] for axis in chosen))


def _looked_up(table: Operand, indices: Operand, elements: float) -> float:
    return (min(elements, table.size) + elements) * table.element_bytes + indices.bytes


def _scattered(args: Arguments) -> float:
    elements = args[2].size if isinstance(args[3], Operand) else 0
    return float(args[2].bytes + (args[2].size + elements) * args[0].element_bytes)


def _max_pooled(args: Arguments) -> float:
    x, taps, stride, padding, dilation, rounds_up = args[:6]
    results = prod(x.shape[:-2])
    for axis, side in enumerate(x.shape[-2:]):
        size, step, pad, gap = (
            each[axis % len(each)] for each in (taps, stride or taps, padding, dilation)
        )
        results *= (side + 2 * pad - gap * (size - 1) - 1 + (step - 1) * rounds_up) // step + 1
    return float(x.bytes + results * (x.element_bytes + 8))  # with their indices


def _unknown_elements(args: Arguments) -> float:
    raise NoFormulaError("the trace does not tell how many elements it touches")


_TRAFFIC: dict[str, Callable[[Arguments], float]] = {
    "copy": lambda a: _whole(a[0]) + a[1].bytes,
    **dict.fromkeys(("fill", "zero"), lambda a: _whole(a[0])),
    "cat": lambda a: a[0][0].bytes + _read(a[0][1:]) + sum(map(_whole, a[0])),
    **dict.fromkeys(("flip", "roll", "tril", "triu"), lambda a: 2 * _whole(a[0])),
    "masked_fill": lambda a: _pointwise(a[:2]),
    "where": lambda a: _pointwise(a[:3]),
    "native_dropout": lambda a: 2 * _whole(a[0]) + a[0].size,
    "max_pool2d_with_indices": lambda a: _max_pooled(a) if a[1] else _read(a),
    "sort": lambda a: 2 * _whole(a[0]) + 8 * a[0].size,
    "embedding": lambda a: _looked_up(a[0], a[1], a[1].size * a[0].shape[1]),
    "index_select": lambda a: _looked_up(a[0], a[2], a[2].size * a[0].size / a[0].shape[a[1]]),
    "gather": lambda a: _looked_up(a[0], a[2], a[2].size),
    **dict.fromkeys(
        ("_embedding_bag", "_embedding_bag_forward_only"),
        lambda a: (a[1].size + a[2].size) * a[0].shape[1] * a[0].element_bytes + _read(a[1:3]),
    ),
    "embedding_dense_backward": lambda a: _read(a) + a[2] * a[0].shape[-1] * a[0].element_bytes,
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _scattered),
    "index_copy": lambda a: a[2].bytes + 2 * a[3].bytes,
    "index_add": lambda a: a[2].bytes + 3 * a[3].bytes,
    **dict.fromkeys(("index_put", "_index_put_impl"), lambda a: 2 * a[2].bytes),
    **dict.fromkeys(("index", "masked_select"), _unknown_elements),
    "nll_loss_forward": lambda a: a[1].bytes + a[1].size * a[0].element_bytes,
    "nll_loss_backward": lambda a: _whole(a[1]) + a[2].bytes,
    # vLLM's kernels are passed their results.
    **dict.fromkeys(
        names.names(
            """
            _C::rms_norm _C::silu_and_mul _C::gelu_and_mul _C::gelu_tanh_and_mul _moe_C::moe_sum
            _C::static_scaled_fp8_quant _C::dynamic_per_token_scaled_fp8_quant
            """
        ),
        _read,
    ),
    "_C::fused_add_rms_norm": lambda a: _read(a) + _read(a[:2]),
    "_C::rotary_embedding": lambda a: 2 * _read(a[1:3]),
    **dict.fromkeys(
        CACHE_WRITES, lambda a: _read(a[:2]) + (a[0].size + a[1].size) * a[2].element_bytes
    ),
}
