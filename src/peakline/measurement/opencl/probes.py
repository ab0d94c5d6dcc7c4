"""Runs OpenCL kernels, and checks the compute ones."""

import time
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakline.measurement.backend import Timing
from peakline.measurement.gpu.failures import build_together
from peakline.measurement.gpu.memory_kernels import WORD_BYTES, MemoryKernel, Tile
from peakline.measurement.gpu.memory_probes import Enqueue
from peakline.measurement.opencl.kernels import INPUT_SETS, REALS, TOTAL_WORDS, FmaKernel
from peakline.model.ceiling import Ceiling, Scalar
from peakline.model.errors import VerificationError

_CHECK_ITERATIONS = 3


class Queue:
    """One device with its built kernels. Buffers last until `cleanup` closes.

    OpenCL has no pointers, so an address is an offset into one buffer of `memory_bytes`.
    """

    def __init__(
        self, cl: Any, device: Any, sources: dict[str, str], memory_bytes: int, cleanup: ExitStack
    ) -> None:
        self._cl, self._device, self._cleanup = cl, device, cleanup
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context, device)
        program_of = build_together(sources, self._build)
        self._kernel = cache(lambda name: cl.Kernel(program_of(name), name))
        self._memory = self.allocate(memory_bytes)
        self._total = self.allocate(TOTAL_WORDS * WORD_BYTES)

    def largest_group(self, name: str) -> int:
        size = self._cl.kernel_work_group_info.WORK_GROUP_SIZE
        return int(self._kernel(name).get_work_group_info(size, self._device))

    def wait(self) -> None:
        self._queue.finish()

    def allocate(self, size: int) -> Any:
        buffer = self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)
        self._cleanup.callback(buffer.release)
        return buffer

    def upload(self, content: NDArray[Any]) -> Any:
        buffer = self.allocate(content.nbytes)
        self._cl.enqueue_copy(self._queue, buffer, content)
        return buffer

    def download(self, buffer: Any, dtype: str) -> NDArray[Any]:
        content = np.empty(buffer.size, np.uint8)
        self._cl.enqueue_copy(self._queue, content, buffer)
        return content.view(dtype)

    def clear(self, address: int, size: int, buffer: Any = None) -> None:
        self._cl.enqueue_fill_buffer(
            self._queue, buffer or self._memory, np.uint32(0), address, size
        )

    def write_word(self, address: int, word: int) -> None:
        content = np.array([word], np.uint32)
        self._cl.enqueue_copy(self._queue, self._memory, content, dst_offset=address)

    def read_word(self, address: int) -> int:
        content = np.empty(1, np.uint32)
        self._cl.enqueue_copy(self._queue, content, self._memory, src_offset=address)
        return int(content[0])

    def bind(self, name: str, groups: int, threads: int, *arguments: Any) -> Enqueue:
        kernel, grid = self._kernel(name), ((groups * threads,), (threads,))
        kernel.set_args(*arguments)
        return partial(self._cl.enqueue_nd_range_kernel, self._queue, kernel, *grid)

    def shape(self, tile: Tile) -> dict[str, Scalar]:
        return {"width": tile.width, "group_size": tile.threads, "unroll": tile.unroll}

    def prepare(
        self, kernel: MemoryKernel, address: int, size: int, passes: int = 1, report: int = 0
    ) -> Enqueue:
        """There are only DRAM kernels, which make one pass."""
        tile = kernel.tile
        start, vectors = (np.uint64(each // (tile.width * WORD_BYTES)) for each in (address, size))
        arguments = self._memory, start, vectors, np.uint32(report), self._total
        return self.bind(kernel.name, size // tile.bytes, tile.threads, *arguments)

    def total(self, enqueue: Enqueue) -> int:
        self.clear(0, self._total.size, self._total)
        enqueue()
        return int(self.download(self._total, "u4").sum(dtype="u4"))

    def time(self, ceiling: Ceiling, enqueue: Enqueue, times: int = 1) -> float:
        """Timed on the host, which cannot overstate a rate. Not every driver's events are right."""
        self._queue.finish()
        start = time.perf_counter()
        for _ in range(times):
            enqueue()
        self._queue.finish()
        return time.perf_counter() - start

    def _build(self, source: str) -> Any:
        return self._cl.Program(self._context, source).build(["-w"], cache_dir=False)


def ceiling_of(kernel: FmaKernel) -> Ceiling:
    return Ceiling(kind="compute", dtype=kernel.dtype, engine="vector")


class FmaProbe:
    def __init__(self, queue: Queue, kernel: FmaKernel, groups: int, threads: int) -> None:
        threads = min(threads, queue.largest_group(kernel.name))
        self._queue, self._kernel, self._grid = queue, kernel, (groups, threads)
        self._type = REALS[kernel.dtype].numpy_type
        self._generator = np.random.default_rng(0)
        self._input_shape = INPUT_SETS, 2 + kernel.chains, kernel.width
        # With a below 1 every chain stays normal and finite, however long it runs.
        random = self._generator.uniform(0.25, 0.75, self._input_shape).astype(self._type)
        if kernel.paired:
            random[:, 1] *= -1  # each pair then goes round an ellipse
        self._inputs = queue.upload(random)
        values = groups * threads * kernel.chains * kernel.width
        self._results = queue.allocate(values * random.itemsize)
        self.name, self.ceiling = kernel.name, ceiling_of(kernel)
        self.work = float(groups * threads * kernel.item_operations)
        self.shape: dict[str, Scalar] = {
            "width": kernel.width,
            "chains": kernel.chains,
            "paired": kernel.paired,
            "groups": groups,
            "group_size": threads,
        }

    def run(self, repetitions: int) -> Timing:
        return Timing(self._launch(self._inputs, repetitions))

    def verify(self) -> None:
        """With factors of 1 or 0 and whole numbers, a chain counts its steps exactly."""
        kernel = self._kernel
        inputs = self._generator.integers(1, 9, self._input_shape).astype(self._type)
        inputs[:, 0] = 1
        if kernel.paired:
            inputs[::2, 1], inputs[1::2, 0], inputs[1::2, 1] = 0, 0, 1
        chains = [target for target, *_ in kernel.updates]
        values = dict(zip(["a", "b", *chains], inputs.swapaxes(0, 1), strict=True))
        for target, left, right, addend in kernel.updates * kernel.steps * _CHECK_ITERATIONS:
            values[target] = values[left] * values[right] + values[addend]
        expected = np.stack([values[chain] for chain in chains], axis=1)
        self._queue.clear(0, self._results.size, self._results)
        self._launch(self._queue.upload(inputs), _CHECK_ITERATIONS)
        found = self._queue.download(self._results, self._type).reshape(-1, *expected.shape[1:])
        if wrong := np.count_nonzero(found != expected[np.arange(len(found)) % INPUT_SETS]):
            raise VerificationError(f"{wrong} of its {found.size} results are wrong")

    def _launch(self, inputs: Any, iterations: int) -> float:
        arguments = inputs, self._results, np.uint32(iterations)
        launch = self._queue.bind(self._kernel.name, *self._grid, *arguments)
        return self._queue.time(self.ceiling, launch)
