"""One GPU's memory, launches and timer. Addresses are integers, and all work is on one stream."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakline.measurement.cuda.driver import call
from peakline.measurement.cuda.telemetry import Telemetry
from peakline.measurement.gpu.memory_kernels import WORD_BYTES, MemoryKernel, Tile
from peakline.measurement.gpu.memory_probes import Enqueue
from peakline.model.ceiling import Ceiling, Scalar


class Gpu:
    """Gives everything back when `cleanup` closes, the thread's current context included."""

    def __init__(
        self,
        device: Any,
        cubin_of: Callable[[str], bytes],
        telemetry: Telemetry,
        cleanup: ExitStack,
    ) -> None:
        from cuda import core
        from cuda.bindings import driver

        self._core, self._driver, self._device, self._cleanup = core, driver, device, cleanup
        cleanup.callback(driver.cuCtxSetCurrent, call(driver.cuCtxGetCurrent))
        device.set_current()
        self._context = call(driver.cuCtxGetCurrent)
        self._stream = device.create_stream()
        cleanup.callback(_close, self._stream)
        load = cache(core.ObjectCode.from_cubin)  # one cubin usually holds all the kernels
        self._kernel = cache(lambda name: load(cubin_of(name)).get_kernel(name))
        options = core.EventOptions(timing_enabled=True)
        self._start, self._stop = device.create_event(options), device.create_event(options)
        cleanup.callback(_close, self._start, self._stop)
        self._telemetry, self._total = telemetry, self.allocate(WORD_BYTES)

    def free_bytes(self) -> int:
        return int(call(self._driver.cuMemGetInfo)[0])

    def allocate(self, size: int) -> int:
        self._device.set_current()
        address = int(call(self._driver.cuMemAlloc, size))
        self._cleanup.callback(self._release, self._driver.cuMemFree, address)
        return address

    def allocate_pinned(self, size: int) -> tuple[int, bool]:
        """The address, and whether it was allocated on the GPU's NUMA node."""
        with _running_on(self._telemetry.near_cpus()) as near:
            address = int(call(self._driver.cuMemHostAlloc, size, 0))
        self._cleanup.callback(self._release, self._driver.cuMemFreeHost, address)
        return address, near

    def wait(self) -> None:
        call(self._driver.cuStreamSynchronize, self._stream.handle)

    def clear(self, address: int, size: int) -> None:
        self._enqueue(self._driver.cuMemsetD8Async, address, 0, size)

    def copy(self, target: int, source: int, size: int) -> None:
        """Between any two of device and pinned memory."""
        self._enqueue(self._driver.cuMemcpyAsync, target, source, size)

    def upload(self, content: NDArray[np.uint8]) -> int:
        address = self.allocate(content.nbytes)
        self._write(address, content)
        return address

    def write_word(self, address: int, word: int) -> None:
        self._write(address, np.array([word], np.uint32))

    def read_word(self, address: int) -> int:
        return int(self.download(address, WORD_BYTES).view(np.uint32)[0])

    def download(self, address: int, size: int) -> NDArray[np.uint8]:
        content = np.empty(size, np.uint8)
        self._enqueue(self._driver.cuMemcpyDtoHAsync, content.ctypes.data, address, size)
        self.wait()
        return content

    def resident_blocks(self, name: str, threads: int) -> int:
        """How many blocks of a kernel one SM holds at once."""
        # cuda-core would pass the kernel itself, which drivers before 555 (CUDA 12.5) refuse.
        driver = self._driver
        function = call(driver.cuKernelGetFunction, self._kernel(name).handle)
        return int(call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, function, threads, 0))

    def launch(self, name: str, blocks: int, threads: int, *arguments: int) -> None:
        """Every parameter of every kernel has 64 bits, which is how cuda-core passes an int."""
        self._device.set_current()
        config = self._core.LaunchConfig(grid=blocks, block=threads)
        self._core.launch(self._stream, config, self._kernel(name), *arguments)

    def shape(self, tile: Tile) -> dict[str, Scalar]:
        return {"block_threads": tile.threads, "unroll": tile.unroll}

    def prepare(
        self, kernel: MemoryKernel, address: int, size: int, passes: int = 1, report: int = 0
    ) -> Enqueue:
        blocks = size // kernel.tile.bytes
        arguments = address, blocks * kernel.tile.vectors, passes, report, self._total
        return partial(self.launch, kernel.name, blocks, kernel.tile.threads, *arguments)

    def total(self, enqueue: Enqueue) -> int:
        self.clear(self._total, WORD_BYTES)
        enqueue()
        return self.read_word(self._total)

    def time(self, ceiling: Ceiling, enqueue: Enqueue, times: int = 1) -> float:
        """The device's own time for the work. Its telemetry is read while it is busy."""
        self._device.set_current()
        self._stream.record(self._start)
        for _ in range(times):
            enqueue()
        self._stream.record(self._stop)
        self._telemetry.record(ceiling.id)
        self._stop.sync()
        return float(self._stop - self._start) / 1e3

    def _write(self, address: int, content: NDArray[Any]) -> None:
        self._enqueue(self._driver.cuMemcpyHtoDAsync, address, content.ctypes.data, content.nbytes)
        self.wait()

    def _enqueue(self, function: Any, *arguments: int) -> None:
        self._device.set_current()  # PyTorch may have changed it in between
        call(function, *arguments, self._stream.handle)

    def _release(self, free: Any, address: int) -> None:
        # Statuses are dropped: after a fault every call fails, and would hide the first error.
        self._driver.cuCtxSetCurrent(self._context)
        self._driver.cuStreamSynchronize(self._stream.handle)
        free(address)


def _close(*resources: Any) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # after a fault cuda-core warns of it for each
        for resource in resources:
            resource.close()


@contextmanager
def _running_on(cpus: set[int]) -> Iterator[bool]:
    """Linux gives a thread pages on the node that it runs on. Yields whether it could be moved."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if not allowed & cpus:
        yield False
        return
    os.sched_setaffinity(0, allowed & cpus)
    try:
        yield True
    finally:
        os.sched_setaffinity(0, allowed)
