"""Operators by what they do. A name has no "aten::", and no "_" for working in place."""

from collections.abc import Sequence

# What a kernel's note says of its counts.
LEAST_BYTES = "bytes are the least that the operator must move"
MASKED = "the masked scores are not counted"
AT_RANDOM = "tokens are taken to choose their experts at random"
_SHAPES_IN_A_NAME = 4


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These only move or fill memory, so their zero FLOP are a count and not a gap.
MOVES = names(
    """
    _local_scalar_dense _to_copy _unsafe_index arange cat clone constant_pad_nd copy embedding eye
    fill flip full full_like gather index index_copy index_select masked_fill masked_select new_full
    new_ones new_zeros ones ones_like repeat roll scalar_tensor select_backward select_scatter
    slice_backward slice_scatter stack take tril triu where zero zeros zeros_like
    """
)
COMPARISONS = names(
    "eq ge gt isinf isnan isneginf le logical_and logical_not logical_or logical_xor lt ne"
)
# One result for each element of the broadcast operands.
POINTWISE = COMPARISONS | names(
    """
    _log_softmax _log_softmax_backward_data _prelu_kernel _safe_softmax _softmax
    _softmax_backward_data abs add addcdiv addcmul bitwise_and bitwise_not bitwise_or bitwise_xor
    ceil clamp clamp_max clamp_min cos cumprod cumsum div elu elu_backward erf exp exp2 expm1 floor
    floor_divide fmod gelu gelu_backward hardsigmoid hardsigmoid_backward hardswish
    hardswish_backward hardtanh hardtanh_backward leaky_relu leaky_relu_backward lerp log log1p log2
    maximum minimum mish mish_backward mul nan_to_num native_dropout native_dropout_backward neg pow
    reciprocal relu remainder round rsqrt rsub sgn sigmoid sigmoid_backward sign silu silu_backward
    sin softplus softplus_backward sqrt sub tanh tanh_backward threshold threshold_backward
    """
)
REDUCTIONS = names(
    """
    all amax amin any argmax argmin histc linalg_vector_norm logsumexp max mean min norm prod std
    sum topk var var_mean
    """
)
# Their result is as large as their first operand, and the statistics are small beside it.
NORMALISATIONS = names(
    """
    _fused_rms_norm _fused_rms_norm_backward _native_batch_norm_legit
    _native_batch_norm_legit_no_training cudnn_batch_norm cudnn_batch_norm_backward
    miopen_batch_norm miopen_batch_norm_backward native_batch_norm native_batch_norm_backward
    native_group_norm native_group_norm_backward native_layer_norm native_layer_norm_backward
    """
)
RANDOM_FILLS = names("bernoulli exponential normal random uniform")
FUSED_OPTIMISERS = names("_fused_adagrad _fused_adam _fused_adamw _fused_sgd")
_OTHER_ELEMENTWISE = names(
    """
    _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _amp_foreach_non_finite_check_and_unscale
    _embedding_bag _embedding_bag_forward_only _index_put_impl _thnn_fused_gru_cell
    _thnn_fused_lstm_cell _thnn_fused_lstm_cell_backward_impl avg_pool2d avg_pool2d_backward
    bincount embedding_dense_backward equal glu glu_backward index_add index_put isin
    max_pool2d_with_indices max_pool2d_with_indices_backward mse_loss mse_loss_backward
    nll_loss_backward nll_loss_forward nonzero rand rand_like randint randn randn_like scatter
    scatter_add scatter_reduce sort upsample_bilinear2d upsample_bilinear2d_backward
    upsample_nearest2d upsample_nearest2d_backward
    """
)
_ELEMENTWISE = POINTWISE.union(
    REDUCTIONS, NORMALISATIONS, RANDOM_FILLS, FUSED_OPTIMISERS, _OTHER_ELEMENTWISE
)


def plain_name(operator: str) -> str:
    """`add` for `add_` and for `_foreach_add_`."""
    return operator.removeprefix("_foreach_").removesuffix("_")


def is_elementwise(operator: str) -> bool:
    """Whether it does a few operations for each element, so that its bytes set its least time."""
    return plain_name(operator) in _ELEMENTWISE


def kernel_name(operator: str, shapes: Sequence[Sequence[int] | None]) -> str:
    """Like "mm 8x16, 16x4". A nested tensor has no shape."""
    texts = [
        "nested" if shape is None else "x".join(map(str, shape)) or "1"
        for shape in shapes[:_SHAPES_IN_A_NAME]
    ]
    more = ", ..." if len(shapes) > _SHAPES_IN_A_NAME else ""
    return f"{operator} {', '.join(texts)}{more}".rstrip()
