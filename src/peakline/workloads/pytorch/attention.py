"""What fused attention's masks discard, and fused attention for the meta device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from peakline.importers.torch_operators.products import ATTENTION, causal_part
from peakline.workloads.pytorch.calls import OperatorCall, has_values

SDPA = torch.ops.aten.scaled_dot_product_attention.default
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_HIDING = -9000.0  # models mask with -10,000, which rounds in bf16, or with anything below
_FLEX_MASKS = {"flex_attention": 4, "flex_attention_backward": 9}


def computed_share(call: OperatorCall, visible: float) -> float:
    """The share of its scores that a kernel computes: it cannot skip what a mask tensor hides."""
    return (visible or 1.0) if call.name in _FLEX_MASKS else causal_part(call.name, call.positional)


def visible_share(call: OperatorCall) -> float | None:
    """The share of its scores that an operator's masks let through, unless a mask has no values."""
    if call.name in _FLEX_MASKS:
        return _flex_share(call)
    if call.name not in ATTENTION:
        return 1.0
    layout, args = ATTENTION[call.name], call.positional
    queries, keys = args[layout.query].shape[-2], args[layout.query + 1].shape[-2]
    mask = None if layout.mask is None else args[layout.mask]
    if mask is None:
        return causal_part(call.name, args)
    if not has_values(mask):
        return None
    mask = mask[tuple(slice(None if stride else 1) for stride in mask.stride())]  # not broadcast
    visible = mask if mask.dtype == torch.bool else mask > _HIDING
    if args[layout.causal]:
        visible = visible.expand(*visible.shape[:-2], queries, keys).tril()
    return int(visible.count_nonzero()) / (visible.numel() or 1)


def _flex_share(call: OperatorCall) -> float | None:
    from torch.nn.attention.flex_attention import create_mask

    query, key = call.args[:2]
    if not has_values(query):
        return None
    rule, captured = call.args[_FLEX_MASKS[call.name]][-1], call.args[-1]
    visible = create_mask(
        lambda batch, head, row, column: rule(batch, head, row, column, *captured),
        B=query.shape[0],
        H=query.shape[1],
        Q_LEN=query.shape[2],
        KV_LEN=key.shape[2],
        device=query.device,
    )
    return int(visible.count_nonzero()) / visible.numel()


@contextmanager
def fused_on_meta() -> Iterator[None]:
    """PyTorch would write out every score there, in fp32, as no real device does."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(SDPA, attend_on_meta, "AutogradMeta")
        yield


def attend_on_meta(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **options: Any,
) -> Any:
    aten = torch.ops.aten
    if not (query.dim() == key.dim() == value.dim() == 4 and len(query) == len(key)):
        args = query, key, value, attn_mask, dropout_p, is_causal
        return SDPA._op_dk(COMPOSITE, *args, **options)  # no device fuses these
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, query.new_empty(()), query.new_empty(()))
    learns_bias = attn_mask is not None and attn_mask.requires_grad
    if query.shape[-1] == value.shape[-1] and not learns_bias:  # only this one shares keys
        flash = aten._scaled_dot_product_flash_attention_for_cpu
        return flash(query, key, value, 0.0, is_causal, attn_mask=attn_mask)[0]
    if (group := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    if attn_mask is not None:
        attn_mask = attn_mask.expand(*query.shape[:3], key.shape[2])
    efficient = aten._scaled_dot_product_efficient_attention
    return efficient(query, key, value, attn_mask, torch.is_grad_enabled(), 0.0, is_causal)[0]
