"""Gives each stretch of a trace's time to one operator, and adds up like calls."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from peakline.importers.imported import known_sum
from peakline.importers.torch_operators.kinds import Runs, described
from peakline.importers.torch_operators.names import LEAST_BYTES, kernel_name, names
from peakline.importers.torch_trace import serving
from peakline.importers.torch_trace.collectives import least_sent, recorded_size
from peakline.importers.torch_trace.counting import (
    CACHE_WRITES,
    NoFormulaError,
    count,
    is_known,
    without_out,
)
from peakline.importers.torch_trace.events import Call, Event, Trace, read_trace
from peakline.importers.torch_trace.operands import (
    MISFITS,
    Operand,
    arguments_of,
    operands_in,
    read_arguments,
)
from peakline.model.errors import PeaklineError
from peakline.model.findings import Finding, finding
from peakline.model.kernel import Kernel, Operator

_HOW_TO_RECORD = "torch.profiler.profile(record_shapes=True)"
_NO_SHAPES = "the trace has no shapes for it"
_OVERHEAD = Kernel(name="dispatch, views and autograd", flops=0.0, bytes=0.0)
_CPP = "Inductor's C++ kernels record no shapes"
_COMPILED = Kernel(
    name="compiled code",
    incomplete=f"{_CPP}; TORCHINDUCTOR_CPP_ENABLE_KERNEL_PROFILE=1 gives each its own time",
)
_BOOKKEEPING = re.compile(r"autograd::|Backward[0-9]+$|TorchDynamo|AOTDispatcher|Pregraph")
_COMPILED_CALLS = ("## Call CompiledFxGraph", "CompiledFunction", "Torch-Compiled Region")
_LINK = "its bytes are the least that must cross the link of one device"
_BRIEF = 20.0  # µs: an operator that takes less by itself is all overhead
# Views, and operators that leave their work to others. A busy host makes any of them look slow.
_NO_WORK = names(
    """
    _local_scalar_dense _reshape_alias _to_copy _unsafe_view alias arange as_strided batch_norm
    chunk clone constant_pad_nd contiguous conv1d conv2d conv3d cross_entropy_loss detach dropout
    einsum empty empty_like empty_strided expand flatten item layer_norm linear log_softmax matmul
    narrow nll_loss nll_loss_nd ones_like pad permute reshape resize_ resolve_conj rms_norm
    scaled_dot_product_attention select slice slice_backward softmax split squeeze t to transpose
    type_as unsqueeze view zeros zeros_like
    """
)
_TRANSFER = re.compile(r"Memcpy (?!DtoD)|(void )?[nr]ccl")
# Tensile, behind hipBLASLt, adds "MX" to the type "S" for its xf32 arithmetic.
_TF32 = re.compile(r"tf32|tensorop_s1688(gemm|fprop|dgrad|wgrad)(?!.*f16)|Cijk_\w+?_S_MX_")
_TYPE_IN_A_NAME = re.compile(r"c10::(BFloat16|Half)|\b(double|float)\b|OpaqueType<([248])")
_TYPE_OF_SIZE = {"2": "short", "4": "int", "8": "long"}

Stretch = tuple[Kernel, float, str | None]  # one call's counts, its µs, and the device that ran it


def read_torch_trace(text: str) -> tuple[list[Kernel], list[Finding]]:
    trace = read_trace(text)
    reader = _Reader(trace)
    totals: dict[tuple[int, str | None], tuple[Kernel, list[float]]] = {}
    runs = Runs()
    for kernel, microseconds, device in reader.stretches():
        if kernel is not _OVERHEAD:
            runs.add(kernel.name, *reader.operands.get(id(kernel), ("", ())))
        totals.setdefault((id(kernel), device), (kernel, []))[1].append(microseconds)
    if not totals:
        raise PeaklineError(f"it has no PyTorch operators: record them with {_HOW_TO_RECORD}")
    is_timed = trace.has_kernels or not trace.has_launches
    rows: dict[object, Kernel] = {}
    for (_, device), (kernel, times) in totals.items():
        key = (kernel.name, kernel.dtype, kernel.note, kernel.incomplete, device)
        row = rows.get(key) or replace(kernel, calls=0, flops=None, bytes=None)
        operator = kernel.torch_operator and replace(
            kernel.torch_operator, run=runs.of(kernel.name)
        )
        if operator and operator.sent:
            earlier = row.torch_operator.sent if row.calls and row.torch_operator else 0
            operator = replace(operator, sent=(earlier or 0) + operator.sent * len(times))
        rows[key] = replace(
            row,
            calls=row.calls + len(times),
            flops=known_sum([row.flops, kernel.flops and kernel.flops * len(times)]),
            bytes=known_sum([row.bytes, kernel.bytes and kernel.bytes * len(times)]),
            seconds=((row.seconds or 0) + sum(times) / 1e6 or None) if is_timed else None,
            device=device if is_timed else "gpu",
            torch_operator=operator,
        )
    kernels = sorted(rows.values(), key=lambda kernel: -(kernel.seconds or 0))
    return kernels, list(_warnings(trace, kernels))


def _warnings(trace: Trace, kernels: list[Kernel]) -> Iterator[Finding]:
    if not trace.has_shapes:
        cause = "it has no tensor shapes, so FLOP and bytes are unknown"
        yield finding("no-shapes", cause, f"record them with {_HOW_TO_RECORD}")
    elif shapeless := [each for each in kernels if each.incomplete == _NO_SHAPES]:
        total = sum(kernel.seconds or 0 for kernel in kernels)
        if (lost := sum(kernel.seconds or 0 for kernel in shapeless)) > total / 2:
            yield finding(
                "graph-kernels",
                f"{lost / total:.0%} of the time is in kernels that no operator launched, as in a "
                "CUDA graph, and they have no shapes",
                "record a step without graphs",
            )
    remedy = "record it with ProfilerActivity.CUDA among the activities"
    if trace.has_launches and not trace.has_kernels:
        yield finding("no-device-times", "it has launches but no GPU kernels, so no times", remedy)
    elif trace.devices and not trace.has_kernels:
        remedy = f"if the model ran on a GPU, {remedy}"
        yield finding("no-device-times", "it has only the host's times", remedy)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._known: dict[object, Kernel] = {}
        self.operands: dict[int, tuple[str, list[int]]] = {}  # by kernel: its operator, their sizes

    def stretches(self) -> Iterator[Stretch]:
        """The outermost operator with a formula takes the time of all that it calls."""
        waiting = [self._trace.root]
        while waiting:
            call = waiting.pop()
            if self._is_whole(call):
                yield from self._whole(call)
                continue
            if self._is_served(call):
                launchers, inner = _apart(call)
                waiting += inner
                yield from self._on_device(call, launchers)
                continue
            waiting += reversed(call.children)
            if not self._trace.has_kernels:
                yield from [] if call is self._trace.root else [self._own_time(call)]
            elif _is_operator(call):
                yield from self._on_device(call, [call])
            else:
                yield from map(self._by_its_name, call.launched)

    def _is_served(self, call: Call) -> bool:
        is_vllms = self._trace.has_kernels and call.event.name in serving.KINDS
        return is_vllms and serving.holds_the_experts(call)

    def _is_whole(self, call: Call) -> bool:
        name = _operator(call)
        if call.launched or not call.children:
            return is_known(name)
        # Under autocast or DTensor an operator calls itself again, with the tensors that count.
        inner = (each for child in call.children for each in (child, *child.children))
        calls_itself = any(_operator(each) == name for each in inner)
        is_loop = name.startswith("_foreach_")  # over tensors, whose own calls have dtypes
        return is_known(name) and not (calls_itself or is_loop)

    def _whole(self, call: Call) -> Iterator[Stretch]:
        if not self._trace.has_kernels:
            yield self._counted(call, []), call.event.dur, "cpu"
            return
        yield from self._on_device(call, list(call.within()))

    def _on_device(self, call: Call, launchers: list[Call]) -> Iterator[Stretch]:
        own, is_collective = [], serving.KINDS.get(call.event.name) == "collective"
        for event in (event for each in launchers for event in each.launched):
            if _TRANSFER.match(event.name) and not is_collective:
                yield self._by_its_name(event)
            else:
                own.append(event)
        if not own:
            return
        kernel = self._counted(call, own)
        only_clears = all(event.cat.endswith("memset") for event in own)
        lost = any(each.lost_a_kernel for each in launchers)
        if (lost or (only_clears and kernel.flops != 0)) and not kernel.incomplete:
            kernel = self._named(kernel.name, "the trace lacks some of its GPU kernels")
        yield kernel, sum(event.dur for event in own), self._device(own[0])

    def _own_time(self, call: Call) -> Stretch:
        own = max(call.event.dur - sum(child.event.dur for child in call.children), 0.0)
        name = _operator(call)
        if name.startswith(_COMPILED_CALLS):
            return _COMPILED, own, "cpu"
        if "cpp_fused" in name:
            return self._named(name, _CPP), own, "cpu"
        is_busy = own > max(_BRIEF, call.event.dur / 2)
        is_wrapper = name in _NO_WORK or is_known(name) or _BOOKKEEPING.search(name)
        if is_busy and not is_wrapper:
            return self._counted(call, []), own, "cpu"
        # Beside operators that cannot be judged, it would pass for the only time to save.
        is_judged = self._trace.has_shapes
        return _OVERHEAD if is_judged else self._named(_OVERHEAD.name, _NO_SHAPES), own, "cpu"

    def _by_its_name(self, event: Event) -> Stretch:
        if collective := self._collective(event):
            return collective, event.dur, self._device(event)
        is_transfer = _TRANSFER.match(event.name)
        why = "it moves data to or from another device" if is_transfer else _NO_SHAPES
        return self._named(event.name, why), event.dur, self._device(event)

    def _collective(self, event: Event) -> Kernel | None:
        """From what c10d notes on its kernel."""
        details = event.args
        key = (details.collective, details.elements, details.dtype, details.group_size)
        if details.collective and key not in self._known:
            with suppress(*MISFITS):
                size, devices = recorded_size(details), int(details.group_size or 0)
                sent = least_sent(details.collective, size, devices, self._trace.switch_reduces)
                if sent and sent > 0 and devices > 1:
                    name = f"{details.collective.strip('_')} {details.elements}, {devices} devices"
                    self._known[key] = _collective(name, sent)
        return self._known.get(key)

    def _named(self, name: str, why: str) -> Kernel:
        if (name, why) not in self._known:
            self._known[name, why] = Kernel(name=name or "unnamed", incomplete=why)
        return self._known[name, why]

    def _device(self, event: Event) -> str:
        return self._trace.devices.get(event.args.device) or "gpu"

    def _counted(self, call: Call, launched: list[Event]) -> Kernel:
        details = call.event.args
        lists = tuple(map(bytes, (details.dims, details.types, details.strides, details.values)))
        listed_dtype = self._listed_dtype(call, launched) if b"TensorList" in lists[1] else ""
        key: tuple[object, ...] = (
            call.event.name,
            lists,
            listed_dtype,
            *(event.name for event in launched),
        )
        if serving.KINDS.get(call.event.name) == "attention":  # each step and layer has its lengths
            inner = (each for each in call.within() if each.event.name.startswith("_vllm_fa"))
            key += (call.step, *(bytes(each.event.args.values) for each in inner))
        if key not in self._known:
            self._known[key] = kernel = self._kernel(call, listed_dtype)
            if kernel.dtype == "fp32" and any(_TF32.search(event.name) for event in launched):
                kernel.dtype = "tf32"
        return self._known[key]

    def _kernel(self, call: Call, listed_dtype: str) -> Kernel:
        """The counts of one call."""
        operator, details = _operator(call), call.event.args
        kernel = Kernel(name=operator or "unnamed", incomplete=_NO_SHAPES)
        if not len(details.dims):
            return kernel
        try:
            args = without_out(operator, read_arguments(details, listed_dtype))
            operands = operands_in(args)
            kernel.name = kernel_name(kernel.name, [operand.shape for operand in operands])
            kind = self._is_served(call) and serving.KINDS[operator]
            if kind == "collective":
                sent = serving.sent_by(operator, args, self._trace.switch_reduces)
                return _collective(kernel.name, sent)
            if kind:
                counts = serving.count_served(call, args, self._cache_bytes)
            elif is_known(operator):
                counts = count(operator, args, details)
            else:
                raise NoFormulaError("the operator has no formula")
            flops, traffic, layout = counts.flops, counts.bytes, operands[0]
            kernel = Kernel(
                name=kernel.name,
                flops=None if flops is None else float(flops),
                bytes=float(traffic),
                dtype=counts.dtype,
                elementwise=flops is None,
                # An elementwise operator mostly reads what was just written, unlike a weight.
                working_set=None if flops else float(traffic) or None,
                note="; ".join(filter(None, (LEAST_BYTES, counts.remark))),
                torch_operator=Operator(kind)
                if kind
                else described(operator, flops, (layout.shape, layout.strides)),
            )
            self.operands[id(kernel)] = operator, [operand.size for operand in operands]
            return kernel
        except NoFormulaError as error:
            return replace(kernel, incomplete=str(error))
        except MISFITS:
            return replace(
                kernel, incomplete="the trace lacks some of its arguments or their types"
            )

    @cached_property
    def _cache_bytes(self) -> int | None:
        """In an element of vLLM's KV cache."""
        writes = (call for call in self._trace.root.within() if call.event.name in CACHE_WRITES)
        caches = (operand for call in writes for operand in _operands(call)[2:3])
        return next((cache.element_bytes for cache in caches), None)

    def _listed_dtype(self, call: Call, launched: list[Event]) -> str:
        """A list of tensors has no recorded type. A kernel's name tells it, or like tensors do."""
        for event in launched:
            if found := _TYPE_IN_A_NAME.search(event.name):
                return _TYPE_OF_SIZE[found[3]] if found[3] else found[0]
        shapes = (each.shape for each in _operands(call) if each.size and not each.dtype)
        seen = {dtype for shape in shapes for dtype in self._dtypes_by_shape.get(shape, ())}
        return seen.pop() if len(seen) == 1 else ""

    @cached_property
    def _dtypes_by_shape(self) -> dict[tuple[int, ...], set[str]]:
        calls = self._trace.root.within()
        distinct = {(bytes(c.event.args.dims), bytes(c.event.args.types)): c for c in calls}
        dtypes = defaultdict(set)
        for operand in (operand for call in distinct.values() for operand in _operands(call)):
            if operand.dtype:
                dtypes[operand.shape].add(operand.dtype)
        return dtypes


def _collective(name: str, sent: float | None) -> Kernel:
    return Kernel(
        name=name, elementwise=True, note=_LINK, torch_operator=Operator("collective", sent=sent)
    )


def _apart(call: Call) -> tuple[list[Call], list[Call]]:
    """The calls that do an operator's own work, and those inside it that have a formula."""
    if serving.KINDS[call.event.name] == "collective":  # it may copy to a shared buffer and back
        return list(call.within()), []
    own, inner, waiting = [call], [], list(call.children)
    while waiting:
        each = waiting.pop()
        if is_known(_operator(each)) or each.event.name in serving.KINDS:
            inner.append(each)
        else:
            own.append(each)
            waiting += each.children
    return own, inner


def _operands(call: Call) -> list[Operand]:
    return operands_in(arguments_of(call))


def _operator(call: Call) -> str:
    return call.event.name.removeprefix("aten::")


def _is_operator(call: Call) -> bool:
    """Not a node of autograd, a compiled region or the program itself."""
    return "::" in call.event.name and "autograd::" not in call.event.name
