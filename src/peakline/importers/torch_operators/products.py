"""The work of matrix products, convolutions, attention and recurrent layers.

A formula takes an operator's arguments in the order of its schema, and needs only a tensor's shape.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

Arguments = Sequence[Any]


class Work(NamedTuple):
    flops: float
    results: float  # the elements that it writes
    lead: int = 0  # the argument in whose type it computes
    recomputed: float = 0  # the FLOP that repeat the forward pass
    touched: Mapping[int, float] = {}  # by argument, the share that it reads, if not all


class Attention(NamedTuple):
    """Where a fused attention operator has its arguments. Key and value follow the query."""

    query: int  # 0, or 1 in the backward pass
    causal: int
    mask: int | None = None
    lower_right: bool = False  # a causal mask ends at the last key, and need not start at the first


ATTENTION = {
    f"_scaled_dot_product_{kind}": layout
    for kind, layout in {
        "flash_attention": Attention(0, 4, lower_right=True),
        "flash_attention_backward": Attention(1, 11, lower_right=True),
        "flash_attention_for_cpu": Attention(0, 4, 5),
        "flash_attention_for_cpu_backward": Attention(1, 7, 8),
        "efficient_attention": Attention(0, 6, 3),
        "efficient_attention_backward": Attention(1, 11, 4),
        "cudnn_attention": Attention(0, 6, 3),
        "cudnn_attention_backward": Attention(1, 14, 8),
        "fused_attention_overrideable": Attention(0, 5, 3),
        "fused_attention_overrideable_backward": Attention(1, 13, 4),
    }.items()
}
# Where each product of experts has the ends of its groups.
GROUP_ENDS = {
    "_grouped_mm": 2,
    "_scaled_grouped_mm": 4,
    "_scaled_grouped_mm_v2": 8,
    "transformers::grouped_mm_fallback": 2,
    "transformers::grouped_mm_fallback_backward": 2,
}


def work_of(operator: str, args: Arguments, ends: Sequence[int] | None = None) -> Work | None:
    """None without a formula. `ends` are the values of a grouped product's offsets, if known."""
    name = operator.removesuffix("_")
    if name in GROUP_ENDS:
        work = _grouped(args[0], args[1], args[GROUP_ENDS[name]], ends)
        if name.endswith("backward"):
            return work._replace(flops=2 * work.flops, results=_size(args[0]) + _size(args[1]))
        return work
    if name in ATTENTION:
        return _attention_backward(*args[1:4]) if ATTENTION[name].query else _attention(*args[:3])
    return _FORMULAS[name](args) if name in _FORMULAS else None


def has_formula(operator: str) -> bool:
    return any(operator.removesuffix("_") in each for each in (GROUP_ENDS, ATTENTION, _FORMULAS))


def causal_share(queries: int, keys: int, lower_right: bool = False) -> float:
    """The share of attention's scores that a causal mask lets through."""
    side = min(queries, keys)
    unmasked = (keys - side) * queries if lower_right else (queries - side) * keys
    return (side * (side + 1) // 2 + unmasked) / (queries * keys) if side else 1.0


def causal_part(operator: str, args: Arguments) -> float:
    """That share for one call, which is all unless it is fused attention with a causal mask."""
    layout = ATTENTION.get(operator)
    if not (layout and args[layout.causal]):
        return 1.0
    queries, keys = args[layout.query].shape[-2], args[layout.query + 1].shape[-2]
    return causal_share(queries, keys, layout.lower_right)


def _size(tensor: Any) -> int:
    return int(prod(tensor.shape))


def _rows(tensor: Any) -> int:
    return int(prod(tensor.shape[:-1]))


def _product(args: Arguments, left: int, columns: int) -> Work:
    return Work(2 * _size(args[left]) * columns, _rows(args[left]) * columns, left)


def _scaled_product(args: Arguments) -> Work:
    work = _product(args, 0, args[1].shape[-1])
    holds_pairs = str(args[0].dtype).endswith("_x2")  # of 4-bit numbers
    return work._replace(flops=work.flops * (2 if holds_pairs else 1))


def _grouped(left: Any, right: Any, offsets: Any, ends: Sequence[int] | None) -> Work:
    """The offsets split the rows, the columns or, of two matrices, the sums among the experts."""
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    stacked = len(left.shape) == 3, len(right.shape) == 3
    if all(stacked):
        return _product([left], 0, columns)
    experts = offsets.shape[0]
    split = rows if stacked[1] else columns if stacked[0] else inner
    if ends is None:  # each token is taken to choose at random
        used, busy = 1.0, 1 - (1 - 1 / experts) ** split if experts else 0.0
    else:
        used = max(ends, default=0) / (split or 1)
        busy = len(set(ends) - {0}) / (experts or 1)
    return Work(
        flops=round(2 * rows * inner * columns * used),
        results=rows * columns * (1 if any(stacked) else experts),
        touched={at: busy if is_stack else used for at, is_stack in enumerate(stacked)},
    )


def _attention(query: Any, key: Any, value: Any) -> Work:
    """Grouped queries share keys and values, but each head does its own arithmetic."""
    scores = _rows(query) * key.shape[-2]
    return Work(2 * scores * (query.shape[-1] + value.shape[-1]), _rows(query) * value.shape[-1])


def _attention_backward(query: Any, key: Any, value: Any) -> Work:
    """A fused kernel keeps no scores, so it computes them again before the four gradients."""
    scores = 2 * _size(query) * key.shape[-2]
    gradients = 2 * _attention(query, key, value).flops
    return Work(gradients + scores, _size(query) + _size(key) + _size(value), 1, scores)


def _convolution(args: Arguments) -> Work:
    x, weight, _, stride, padding, dilation, transposed, extra, groups = args[:9]
    sides = []
    for axis, (side, taps) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        step, pad, gap, more = (
            each[axis % len(each)] for each in (stride, padding, dilation, extra or [0])
        )
        reach = gap * (taps - 1) + 1 - 2 * pad
        sides.append((side - 1) * step + reach + more if transposed else (side - reach) // step + 1)
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    places = x.shape[0] * prod(x.shape[2:] if transposed else sides)
    return Work(2 * places * _size(weight), x.shape[0] * channels * prod(sides))


def _convolution_backward(args: Arguments) -> Work:
    """Each gradient costs one forward pass. PyTorch's own formula ignores the groups."""
    y, x, weight, transposed, (for_x, for_weight, _) = *args[:3], args[7], args[10]
    forward = 2 * x.shape[0] * prod((x if transposed else y).shape[2:]) * _size(weight)
    return Work(
        flops=forward * (for_x + for_weight),
        results=_size(x) * for_x + _size(weight) * for_weight,
        touched={1: float(for_weight), 2: float(for_x)},
    )


def _fused_layer(query: Any, key: Any, *weights: Any) -> Work:
    """What nn.MultiheadAttention and nn.TransformerEncoderLayer become in inference."""
    linear = 2 * _rows(query) * sum(map(_size, weights))
    return Work(linear + 4 * _size(query) * key.shape[-2], _size(query))


def _recurrent(x: Any, weights: Arguments, width: int, gradients: int = 0) -> Work:
    """Each step of each sequence meets each matrix once."""
    parameters = sum(_size(each) for each in weights if len(each.shape) == 2)
    results = _size(x) + parameters * (gradients - 1) if gradients else _rows(x) * width
    return Work(2 * _rows(x) * parameters * (gradients or 1), results)


_FORMULAS: dict[str, Callable[[Arguments], Work]] = {
    **dict.fromkeys(("mm", "bmm", "_int_mm"), lambda a: _product(a, 0, a[1].shape[-1])),
    **dict.fromkeys(
        ("addmm", "baddbmm", "_addmm_activation"), lambda a: _product(a, 1, a[2].shape[-1])
    ),
    "addbmm": lambda a: _product(a, 1, a[2].shape[-1])._replace(
        results=a[1].shape[1] * a[2].shape[-1]
    ),
    **dict.fromkeys(("dot", "mv"), lambda a: _product(a, 0, 1)),
    "addmv": lambda a: _product(a, 1, 1),
    **dict.fromkeys(("_scaled_mm", "_scaled_mm_v2"), _scaled_product),
    # A packed weight's shape says little, but there are scales for each of its columns.
    "_weight_int8pack_mm": lambda a: _product(a, 0, a[1].shape[0]),
    **dict.fromkeys(
        ("_weight_int4pack_mm", "_weight_int4pack_mm_for_cpu"),
        lambda a: _product(a, 0, a[3].shape[1]),
    ),
    "_dyn_quant_matmul_4bit": lambda a: _product(a, 0, a[4]),
    "_C::cutlass_scaled_mm": lambda a: _product(a, 1, a[2].shape[-1])._replace(touched={0: 0.0}),
    "mkldnn::_linear_pointwise": lambda a: _product(a, 0, a[1 if len(a) == 6 else 2].shape[0]),
    "mkl::_mkl_linear": lambda a: _product(a, 0, a[2].shape[0])._replace(touched={1: 0.0}),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    "convolution_backward": _convolution_backward,
    "flex_attention": lambda a: _attention(*a[:3]),
    "flex_attention_backward": lambda a: _attention_backward(*a[:3]),
    "_native_multi_head_attention": lambda a: _fused_layer(a[0], a[1], a[5], a[7]),
    "_transformer_encoder_layer_fwd": lambda a: _fused_layer(a[0], a[0], a[3], a[5], a[14], a[16]),
    "mkldnn_rnn_layer": lambda a: _recurrent(a[0], a[1:3], a[2].shape[1]),
    "mkldnn_rnn_layer_backward": lambda a: _recurrent(a[0], a[1:3], 0, gradients=2),
    "_cudnn_rnn": lambda a: _recurrent(a[0], a[1], a[4].shape[-1]),
    "miopen_rnn": lambda a: _recurrent(a[0], a[1], a[3].shape[-1]),
    **dict.fromkeys(
        ("_cudnn_rnn_backward", "miopen_rnn_backward"),
        lambda a: _recurrent(a[0], a[1], 0, gradients=1 + a[-1][3]),
    ),
}
