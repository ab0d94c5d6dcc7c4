"""Sees each operator that PyTorch dispatches, and times nothing but the operator."""

import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from msgspec import Struct
from msgspec.structs import replace
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from peakline.importers.torch_operators import names
from peakline.importers.torch_operators.kinds import Runs, described
from peakline.importers.torch_operators.products import GROUP_ENDS, Work
from peakline.model.dtypes import find_dtype
from peakline.model.kernel import Kernel
from peakline.workloads.pytorch.attention import (
    COMPOSITE,
    SDPA,
    attend_on_meta,
    computed_share,
    fused_on_meta,
    visible_share,
)
from peakline.workloads.pytorch.calls import OperatorCall, has_values, is_dense, tensors_in
from peakline.workloads.pytorch.compiled import (
    CUDA_GRAPH,
    Generated,
    NothingRunsError,
    watching_compiled,
)
from peakline.workloads.pytorch.flops import count_work, dtype_of
from peakline.workloads.pytorch.origins import RECOMPUTATION, Origin, Origins
from peakline.workloads.pytorch.rows import Row
from peakline.workloads.pytorch.timing import Bias, device_name, run_timed, time_plainly
from peakline.workloads.pytorch.traffic import Accesses, Reuse, traffic_of
from peakline.workloads.regions import add_call

_PROBE_CALLS, _PROBE_ROUNDS = 20, 5
_HIDDEN = "it replays a CUDA graph or runs from C++, which hides its kernels"
_NO_LOOP = "a generated product or custom kernel does not tell its FLOP"

Timer = Callable[[], float]


class Trace(Struct):
    rows: list[Row] = []
    seconds: float | None = None
    masked_flops: float = 0.0
    has_unread_masks: bool = False
    has_generated: bool = False
    has_compiled_functions: bool = False  # whether or not they ran compiled


class _Tracer(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, count_masked: bool, bias: Bias) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.count_masked = count_masked
        self.bias = bias
        # The like calls of one module in one pass, and a timer for each.
        self.tallies: dict[object, tuple[Row, list[Timer]]] = {}
        self.reuse = Reuse()
        self.origins = Origins()
        self.runs = Runs()
        self.trace = Trace()
        self.overhead = 0.0
        self._lock = threading.Lock()  # each GPU's backward pass has its own thread

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """So that compiled code runs compiled."""
        return True

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        entered, kwargs = perf_counter(), kwargs or {}
        inputs = tensors_in([*args, *kwargs.values()])
        if _is_composite(func) and not any(tensor.is_nested for tensor in inputs):
            with self:  # in inference mode, linear and matmul arrive whole
                if func is SDPA and args[0].is_meta:
                    return attend_on_meta(*args, **kwargs)
                return func._op_dk(COMPOSITE, *args, **kwargs)
        device = _device_of(inputs, kwargs.get("device"))
        result, host_seconds, timer = run_timed(func, args, kwargs, device, self.bias)
        call = OperatorCall(func, args, kwargs, result)
        work = count_work(call)
        traffic = traffic_of(call, work)
        with self._lock:
            origin = self.origins.current()
            if traffic is not None:
                row = self._row(call, work, origin)
                tensors = call.inputs or tensors_in(result)
                self._record(row, tensors, traffic, device).append(timer)
            self.overhead += perf_counter() - entered - host_seconds + self.bias.untimed
        return result

    def run_generated(self, kernel: Generated, func: Any, *args: Any, **kwargs: Any) -> Any:
        entered, tensors = perf_counter(), tensors_in(args)
        with _disable_current_modes():
            device = _device_of(tensors, None)
            result, host_seconds, timer = run_timed(func, args, kwargs, device, Bias())
            traffic = kernel.traffic(args)
            largest = max(tensors, key=torch.numel, default=None)
            one = Kernel(
                name=kernel.name,
                dtype=None if largest is None else find_dtype(largest.dtype),
                note=names.LEAST_BYTES if traffic else None,
                elementwise=bool(traffic),
                incomplete=None if traffic else _HIDDEN if kernel is CUDA_GRAPH else _NO_LOOP,
            )
            with self._lock:
                self.trace.has_generated = True
                row = Row(one, None, *self.origins.current())
                self._record(row, tensors, traffic, device).append(timer)
                self.overhead += perf_counter() - entered - host_seconds
        return result

    def _row(self, call: OperatorCall, work: Work | None, origin: Origin) -> Row:
        """For one call."""
        kernel = Kernel(name=call.name, dtype=dtype_of(call, work), note=names.LEAST_BYTES)
        row = Row(kernel, None, *origin)
        if work is None:
            kernel.elementwise = call.is_pointwise or names.is_elementwise(call.name)
            kernel.incomplete = None if kernel.elementwise else "the operator has no FLOP formula"
            return row
        again = work.flops if origin.step == RECOMPUTATION else work.recomputed
        visible = visible_share(call)
        self.trace.has_unread_masks |= visible is None
        visible = 1.0 if visible is None else visible
        self.trace.masked_flops += (work.flops - again) * (1 - visible)
        share = computed_share(call, visible) if self.count_masked else visible
        counted = 1.0 if self.count_masked else visible
        kernel.flops, row.recomputed = round(work.flops * share), round(again * counted)
        row.masked = round(work.flops * counted) - kernel.flops
        if call.name in GROUP_ENDS and not has_values(call.args[0]):
            kernel.note = f"{names.LEAST_BYTES}; {names.AT_RANDOM}"
        elif share < 1:
            kernel.note = f"{names.LEAST_BYTES}; {names.MASKED}"
        elif visible < 1:
            kernel.note = f"{names.LEAST_BYTES}; the scores that its mask tensor hides are counted"
        return row

    def _record(
        self,
        call: Row,
        tensors: list[torch.Tensor],
        traffic: Accesses | None,
        device: torch.device | None,
    ) -> list[Timer]:
        """Adds one call to the row of its like."""
        one = call.kernel
        shapes = tuple(None if tensor.is_nested else tensor.shape for tensor in tensors)
        likeness = (one.name, shapes, one.dtype, device, one.note, one.flops is None)
        if (key := (likeness, call.module, call.step)) not in self.tallies:
            first = replace(one, name=names.kernel_name(one.name, shapes), calls=0, flops=None)
            first.device = device_name(device)
            first.threads = torch.get_num_threads() if device is None else None
            if not one.incomplete:
                layouts = ((each.shape, each.stride()) for each in tensors if is_dense(each))
                first.torch_operator = described(one.name, one.flops, next(layouts, ((), ())))
            self.tallies[key] = Row(first, likeness, call.module, call.step), []
        row, timers = self.tallies[key]
        self.runs.add(likeness, one.name, [shape.numel() for shape in shapes if shape is not None])
        row.masked += call.masked
        row.recomputed += call.recomputed
        if traffic is None:
            row.kernel.calls += 1
        else:
            add_call(row.kernel, one.flops, traffic.bytes)
            row.kernel.working_set = max(row.kernel.working_set or 0, self.reuse.distance(traffic))
        return timers


def trace(fn: Callable[[], object], *, count_masked: bool) -> Trace:
    try:
        return _trace(fn, count_masked, compiled=True)
    except NothingRunsError:
        return _trace(fn, count_masked, compiled=False)


def _trace(fn: Callable[[], object], count_masked: bool, *, compiled: bool) -> Trace:
    tracer = _Tracer(count_masked, _calibrate())
    with watching_compiled(tracer.run_generated if compiled else None), fused_on_meta(), tracer:
        elapsed = time_plainly(fn)
    rows, footprint = [row for row, _ in tracer.tallies.values()], tracer.reuse.footprint
    for row, timers in tracer.tallies.values():
        kernel = row.kernel
        kernel.seconds = sum(timer() for timer in timers) or None
        kernel.working_set = float(min(kernel.working_set or 0, footprint)) or None
        if kernel.torch_operator:
            kernel.torch_operator = replace(kernel.torch_operator, run=tracer.runs.of(row.likeness))
    kernels = [row.kernel for row in rows]
    if not all(kernel.seconds for kernel in kernels if kernel.flops):
        for kernel in kernels:  # a few operators on the host are no timing of a model on meta
            kernel.seconds, kernel.device, kernel.threads = None, "meta", None
    busy = sum(kernel.seconds or 0 for kernel in kernels)
    # A GPU works on while the host keeps the books, so the difference alone could be too short.
    seconds = max(busy, elapsed - tracer.overhead) if busy else None
    has_compiled = tracer.origins.has_compiled_functions
    return replace(tracer.trace, rows=rows, seconds=seconds, has_compiled_functions=has_compiled)


def _device_of(inputs: list[torch.Tensor], named: torch.device | None) -> torch.device | None:
    """None for the host."""
    if not all(map(has_values, inputs)):
        return torch.device("meta")
    devices = [named, *(tensor.device for tensor in inputs)]
    return next((each for each in devices if each and each.type != "cpu"), None)


def _calibrate() -> Bias:
    """Compares the smallest operator with and without the tracer, each at its fastest."""
    one = torch.ones(1, device="cpu")

    def probe() -> None:
        for _ in range(_PROBE_CALLS):
            torch.add(one, one)

    plain, timed, whole = [], [], []
    for _ in range(_PROBE_ROUNDS):
        plain.append(time_plainly(probe))
        with (tracer := _Tracer(True, Bias())):
            whole.append(time_plainly(probe) - tracer.overhead)
        timed.append(sum(timer() for _, timers in tracer.tallies.values() for timer in timers))
    shortest, inside, total = (min(each) / _PROBE_CALLS for each in (plain, timed, whole))
    return Bias(max(inside - shortest, 0), max(total - inside, 0), shortest)


def _is_composite(operator: Any) -> bool:
    """Whether PyTorch runs it as other operators, having no kernel for it."""
    name, has_kernel = operator.name(), torch._C._dispatch_has_kernel_for_dispatch_key
    return (
        torch._C._dispatch_has_kernel(name)
        and has_kernel(name, COMPOSITE)
        and not has_kernel(name, torch._C.DispatchKey.CPU)
    )
