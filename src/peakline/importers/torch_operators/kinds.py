"""The evidence that advice on an operator rests on: its kind, and its neighbours."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from peakline.importers.torch_operators import names
from peakline.importers.torch_operators.products import GROUP_ENDS
from peakline.model.kernel import Operator

_GENERATED = ("triton_", "cpp_fused")  # how Inductor's kernels are named
_FUSABLE = names.POINTWISE.union(
    names.NORMALISATIONS,
    names.REDUCTIONS - {"histc", "topk"},
    ("_to_copy", "clone", "copy", "masked_fill", "where"),
) - {"cumprod", "cumsum"}
_LONGEST_RUN = 64  # an optimizer's may have thousands


def described(name: str, flops: float | None, first: Any) -> Operator:
    """`first` is the shape and the strides of its first tensor, which may be unknown."""
    shape, strides = first
    is_image = len(shape) == 4 and shape[1] > 1 and shape[2] * shape[3] > 1
    channels_first = bool(is_image and strides and strides[1] > 1)
    if flops is None and name.startswith(_GENERATED):
        return Operator("generated")
    if flops is None:
        return Operator("elementwise", channels_first=channels_first and "pool2d" in name)
    if not flops:
        return Operator("copy")
    if "conv" in name:
        return Operator("convolution", channels_first=channels_first)
    if name in GROUP_ENDS:
        return Operator("experts")
    return Operator("attention" if "attention" in name else "product")


class Runs:
    """Finds elementwise operators that follow one another over tensors of one size."""

    def __init__(self) -> None:
        self._open: list[tuple[Hashable, str]] = []
        self._elements = 0
        self._seen: dict[Hashable, Counter[tuple[str, ...]]] = defaultdict(Counter)

    def add(self, row: Hashable, name: str, sizes: Sequence[int]) -> None:
        """Call it for each call that moves data, in order, with its operands' elements."""
        plain = names.plain_name(name)
        fusable = plain in _FUSABLE and not name.startswith("_foreach_")
        if not fusable or self._elements not in sizes or len(self._open) == _LONGEST_RUN:
            self._close()
        if fusable:
            self._open.append((row, _short(plain)))
            self._elements = max(sizes, default=0)

    def of(self, row: Hashable) -> tuple[str, ...]:
        """The run that most of a row's calls were in. Call it after the last `add`."""
        self._close()
        return next((run for run, _ in self._seen[row].most_common(1) if len(run) > 1), ())

    def _close(self) -> None:
        run = tuple(name for _, name in self._open)
        for row, _ in self._open:
            self._seen[row][run] += 1
        self._open = []


def _short(name: str) -> str:
    """As users write it."""
    for prefix in ("_", "native_", "cudnn_", "miopen_", "fused_"):
        name = name.removeprefix(prefix)
    return {"to_copy": "copy", "clone": "copy"}.get(name, name.partition("_legit")[0])
