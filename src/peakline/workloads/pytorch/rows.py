"""Adds up a profile's calls: by shape, operator, module or pass. It needs no PyTorch."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from peakline.importers.imported import known_sum
from peakline.model import grouping
from peakline.model.kernel import Kernel, Operator

_MINOR = 0.1  # a group is still judged when operators with no formula take this share of it


@dataclass
class Row:
    """The calls of one operator with one set of shapes, by one module in one pass."""

    kernel: Kernel
    likeness: Hashable  # equal for rows that differ only in module and pass
    module: str = "(no module)"
    step: str = "forward"
    masked: float = 0.0  # the FLOP of scores that an MFU counts, and the kernel skips
    recomputed: float = 0.0  # of the kernel's FLOP and those


def operator_of(kernel: Kernel) -> str:
    return kernel.name.partition(" ")[0]


GROUPINGS: dict[str, Callable[[Row], str]] = {
    "operator": lambda row: operator_of(row.kernel),
    "module": lambda row: row.module,
    "pass": lambda row: row.step,
}


def by_shape(rows: Iterable[Row]) -> list[Kernel]:
    return [_total(each) for each in grouping.grouped(rows, lambda row: row.likeness).values()]


def grouped(rows: Iterable[Row], by: str) -> list[Kernel]:
    return [_mixture(name, each) for name, each in grouping.grouped(rows, GROUPINGS[by]).items()]


def main_dtype(kernels: Iterable[Kernel]) -> str | None:
    """The one with most FLOP."""
    flops: dict[str, float] = defaultdict(float)
    for kernel in kernels:
        if kernel.dtype and kernel.flops:
            flops[kernel.dtype] += kernel.flops
    return max(flops, key=flops.__getitem__, default=None)


def _total(rows: list[Row]) -> Kernel:
    """What is not a sum is that of the slowest."""
    kernels = [row.kernel for row in rows]
    slowest = max(kernels, key=lambda kernel: kernel.seconds or 0)
    sums = {
        field: known_sum(getattr(kernel, field) for kernel in kernels)
        for field in ("flops", "bytes", "seconds", "calls")
    }
    working_set = max(kernel.working_set or 0 for kernel in kernels) or None
    return replace(slowest, **sums, working_set=working_set)


def _mixture(name: str, rows: list[Row]) -> Kernel:
    total, kernels = _total(rows), [row.kernel for row in rows]
    weights = [kernel.seconds if total.seconds else kernel.bytes for kernel in kernels]
    unknown = [weight or 0 for weight, k in zip(weights, kernels, strict=True) if k.incomplete]
    is_incomplete = sum(unknown) > _MINOR * sum(filter(None, weights))
    only_moves = all(kernel.flops == 0 for kernel in kernels)
    flops = total.flops or (0.0 if only_moves else None)
    return Kernel(
        name=name,
        flops=flops,
        bytes=total.bytes,
        seconds=total.seconds,
        calls=total.calls,
        dtype=main_dtype(kernels) or total.dtype,
        working_set=total.working_set,
        device=total.device,
        threads=total.threads,
        torch_operator=Operator("group"),
        elementwise=flops is None and not is_incomplete,
        incomplete="some of its operators have no FLOP formula" if is_incomplete else None,
        note="the sum of its operators, each with the least bytes that it must move",
    )
