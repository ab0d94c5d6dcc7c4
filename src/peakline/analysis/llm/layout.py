"""How a model is spread over devices, in the ways that servers can run."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from peakline.analysis.llm.choices import LARGEST_BATCH
from peakline.analysis.llm.devices import USUAL_NODE, Devices
from peakline.model.errors import PeaklineError
from peakline.model.options import option
from peakline.model.text import counted
from peakline.workloads.llm.model import LanguageModel

_MOST_HEADS = 1024


class Layout(Struct, frozen=True):
    """Each replica is a pipeline, and each of its stages a tensor-parallel group."""

    tensor: int
    pipeline: int
    replicas: int
    cache_copies: int

    @property
    def devices(self) -> int:
        return self.tensor * self.pipeline * self.replicas


class Layouts:
    """Those of one model on one kind of device."""

    def __init__(self, model: LanguageModel, devices: Devices) -> None:
        self.model, self.devices, self.choices = model, devices, devices.choices
        self.weight_bytes = sum(model.weight_bytes.values())
        self.tensors = self._tensors()

    def layout(self, tensor: int, pipeline: int, replicas: int) -> Layout:
        copies = self.model.architecture.cache_copies(self.cache_devices(tensor))
        return Layout(tensor, pipeline, replicas, copies)

    def cache_devices(self, tensor: int) -> int:
        """Among which the cache is shared out by heads, or copied. Sockets share one memory."""
        return 1 if self.choices.split_cache or self.devices.is_cpu else tensor

    def sequence_bytes(self, tensor: int) -> float:
        return self.model.sequence_bytes(self.choices.context, self.cache_devices(tensor))

    def memory_bytes(self, layout: Layout, batch: int) -> float:
        return layout.replicas * self.weight_bytes + batch * self.sequence_bytes(layout.tensor)

    def largest_batch(self, layout: Layout) -> int | None:
        if not (capacity := self.devices.capacity):
            return None
        room = max(capacity * layout.tensor * layout.pipeline - self.weight_bytes, 0)
        each = room // max(self.sequence_bytes(layout.tensor), 1)
        return int(min(each * layout.replicas, LARGEST_BATCH))

    def least_pipeline(self, tensor: int, batch: int) -> int | None:
        """That gives one replica room for the batch. A stage has at least one layer."""
        needed = self.weight_bytes + batch * self.sequence_bytes(tensor)
        stages = int(-(-needed // (tensor * (self.devices.capacity or needed))))
        return stages if stages <= len(self.model.architecture.layers) else None

    def choose(self, count: int, batches: Sequence[int]) -> Layout:
        """The plainest that holds as many of the batches as any does, or one sequence."""
        largest = {each: self.largest_batch(each) or 0 for each in self._candidates(count)}
        most = max(largest.values())
        wanted = max((batch for batch in (1, *batches) if batch <= most), default=0)
        return min(
            (each for each in largest if largest[each] >= wanted),
            key=lambda each: (
                each.pipeline if wanted or not self.devices.capacity else -each.pipeline,
                max(each.tensor, USUAL_NODE),
                -largest[each],
                -each.tensor,
            ),
        )

    def holds(self, count: int, batch: int) -> bool:
        """So many devices are of use only if the layout that is chosen for them holds the batch."""
        return (self.largest_batch(self.choose(count, [batch])) or 0) >= batch

    def _candidates(self, count: int) -> Iterator[Layout]:
        """A narrower group than the widest usual one is taken only to use more devices."""
        node, layers, used = self.devices.node, len(self.model.architecture.layers), 0
        for tensor in [each for each in self.tensors if each <= count] or [1]:
            groups = count // node * (node // tensor) + count % node // tensor
            if groups * tensor > used:
                used = groups * tensor if tensor <= USUAL_NODE else 0
                # llama.cpp deals the layers out to all the devices of a node.
                least = min(groups, node // tensor, layers) if self._splits_layers else 1
                for pipeline in range(least, min(groups, layers) + 1):
                    yield self.layout(tensor, pipeline, groups // pipeline)

    @property
    def _splits_layers(self) -> bool:
        return self.devices.server == "llama.cpp" and not self.devices.is_cpu

    def _tensors(self) -> list[int]:
        """The sizes that a tensor-parallel group may have, the widest first."""
        devices, asked, architecture = self.devices, self.choices.tensor, self.model.architecture
        sizes = range(min(devices.node, _MOST_HEADS), 0, -1)
        possible = [each for each in sizes if devices.is_cpu or architecture.splits_over(each)]
        if not asked:
            return [1] if self._splits_layers else possible
        if asked > devices.count and not self.choices.min_rate:
            problem = f"{devices.machine.id} has {counted(devices.count, 'device')}"
            possible = [each for each in possible if each <= devices.count]
        elif asked > devices.node:
            problem = f"a node of {devices.machine.id} joins only {counted(devices.node, 'device')}"
        elif asked not in possible:
            problem = f"the model's {architecture.heads} heads and their cache do not split so"
        else:
            return [asked]
        choices = ", ".join(map(str, reversed(possible)))
        raise PeaklineError(f"{option('tp')} is {asked}, but {problem}: use one of {choices}")
