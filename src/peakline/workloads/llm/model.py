"""An architecture in its number formats: its bytes, and the Kernels of one step."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple, get_args

from peakline.model.kernel import Kernel
from peakline.workloads.llm.architecture import PASSES_IN_TRAINING, Architecture
from peakline.workloads.llm.blocks import HEAD, Mixer
from peakline.workloads.llm.formats import Format
from peakline.workloads.llm.storage import choose_storage

Step = Literal["decode", "prefill", "training"]
STEPS: tuple[Step, ...] = get_args(Step)
# Picks the dtype of the arithmetic from those that would do, the most natural first.
DtypeChoice = Callable[[tuple[str, ...]], str]
_INDEX_KEYS = Format("fp8", 8 + 32 / 128, "fp8")  # with a scale for each 128


class Weights(NamedTuple):
    """The matrices that make one kernel."""

    role: str
    format: Format
    copies: int
    active: int

    def touched(self, tokens: float) -> float:
        """The copies that so many tokens are expected to read, if they choose evenly."""
        return float(self.copies * (1 - (1 - self.active / self.copies) ** tokens))


class LanguageModel:
    """Bytes are those of weights and the cache. Activations may never leave the chip."""

    def __init__(
        self, architecture: Architecture, weights: Format | None = None, kv: Format | None = None
    ) -> None:
        self.architecture = architecture
        self._storage = storage = choose_storage(architecture, weights, kv)
        self.stated, self.kv, self.activations = storage.stated, storage.kv, storage.activations
        self.for_llama_cpp = storage.for_llama_cpp
        self.elements: Counter[Weights] = Counter()  # of one copy
        self._layers: dict[Weights, set[int | None]] = defaultdict(set)
        for layer, block in [*enumerate(architecture.layers), (None, architecture.outside)]:
            for matrix in block.matrices:
                stored = storage.format_of(layer, matrix)
                group = Weights(matrix.role, stored, matrix.copies, matrix.active)
                self.elements[group] += matrix.elements
                self._layers[group].add(layer)

    @property
    def weight_bytes(self) -> dict[str, float]:
        """By format, the largest share first."""
        sizes: dict[str, float] = defaultdict(float)
        for group, elements in self.elements.items():
            sizes[group.format.name] += elements * group.copies * group.format.bytes
        for stored, elements in (self._storage.embeddings + self._storage.vectors).items():
            sizes[stored.name] += elements * stored.bytes
        return dict(sorted(sizes.items(), key=lambda item: -item[1]))

    def bytes_in(self, role: str) -> float:
        """Of all the matrices that have this role."""
        return sum(
            elements * group.copies * group.format.bytes
            for group, elements in self.elements.items()
            if group.role == role
        )

    @property
    def embedding_bytes(self) -> float:
        """Of the weights that are only looked up."""
        return sum(stored.bytes * count for stored, count in self._storage.embeddings.items())

    @property
    def kv_bytes_per_token(self) -> float:
        """Before any window fills."""
        mixers = self.architecture.whole.mixers
        return sum(m.written / m.stride * self._cache_format(m).bytes for m in mixers)

    def sequence_bytes(self, context: int, tensor: int = 1) -> float:
        """The cache and the state of one sequence, with its copies on `tensor` devices."""
        return sum(
            layers * mixer.copies(tensor) * self._held_bytes(mixer, context)
            for mixer, layers in self.architecture.mixers.items()
        )

    def reduced_bytes(self, tokens: float) -> float:
        """What tensor parallelism sums over its devices in a forward pass."""
        reduced = self.architecture.all_reduces * tokens * self.architecture.hidden
        return reduced * self.activations.bytes

    def kernels(self, step: Step, batch: float, context: int, choose: DtypeChoice) -> list[Kernel]:
        """For `batch` sequences. Decoding makes one token in each, the last of `context`."""
        return [
            *self.linear_kernels(step, batch, context, choose),
            *self.mixer_kernels(step, batch, context, choose),
        ]

    def linear_kernels(
        self, step: Step, batch: float, context: int, choose: DtypeChoice, *, even: bool = True
    ) -> Iterator[Kernel]:
        """Tokens choose their experts evenly, or else all choose the same ones."""
        roles = Counter(group.role for group in self.elements)
        for group, elements in self.elements.items():
            # A prefill needs the logits of its last token only.
            every_token = step == "training" or (step == "prefill" and group.role != HEAD)
            tokens = batch * context if every_token else batch
            flops, per_element = 2.0 * elements * group.active * tokens, group.format.bytes
            if step == "training":  # the backward pass reads it again, and writes its gradient
                flops *= PASSES_IN_TRAINING
                per_element = 2 * per_element + self.activations.bytes
            stored = f" in {group.format.name}" if roles[group.role] > 1 else ""
            yield Kernel(
                name=f"{step}: {group.role}{stored}",
                flops=flops,
                bytes=elements * (group.touched(tokens) if even else group.active) * per_element,
                calls=len(self._layers[group]),
                dtype=choose(self._dtypes(group.format)),
            )

    def mixer_kernels(
        self, step: Step, batch: float, context: int, choose: DtypeChoice, *, tensor: int = 1
    ) -> Iterator[Kernel]:
        """Each of `tensor` devices reads its own copy of the cache."""
        totals: dict[tuple[str, str], list[tuple[float, float, int]]] = defaultdict(list)
        for mixer, layers in self.architecture.mixers.items():
            state, cache = self._state_bytes(mixer), self._cache_format(mixer)
            if step == "decode":
                flops = mixer.decode_flops(context)
                traffic = mixer.read * mixer.keys_of_last(context) * cache.bytes + 2 * state
            elif step == "prefill":
                flops = mixer.sequence_flops(context, causal=True)
                traffic = self._held_bytes(mixer, context)
            else:
                flops = PASSES_IN_TRAINING * mixer.sequence_flops(context, causal=True)
                traffic = PASSES_IN_TRAINING * (mixer.read * context * cache.bytes + state)
            traffic *= mixer.copies(tensor)
            dtype = choose(self._dtypes(cache if cache.name == "fp8" else self.activations))
            times = layers * batch
            totals[mixer.name, dtype].append((times * flops, times * traffic, layers))
        for (name, dtype), parts in totals.items():
            work, moved, calls = map(sum, zip(*parts, strict=True))
            yield Kernel(
                name=f"{step}: {name}", flops=float(work), bytes=moved, calls=calls, dtype=dtype
            )

    def _dtypes(self, stored: Format) -> tuple[str, ...]:
        """A machine without the narrow arithmetic widens the numbers as it reads them."""
        sixteen = ("bf16", "fp16") if self.activations.bits == 16 else ()
        dtypes = (stored.arithmetic, self.activations.name, *sixteen, "fp32")
        return tuple(dict.fromkeys(filter(None, dtypes)))

    def _cache_format(self, mixer: Mixer) -> Format:
        return _INDEX_KEYS if mixer.in_fp8 and not self.for_llama_cpp else self.kv

    def _state_bytes(self, mixer: Mixer) -> float:
        return mixer.state * self._storage.state.bytes + mixer.recent * self._storage.recent.bytes

    def _held_bytes(self, mixer: Mixer, context: int) -> float:
        cached = mixer.cached(context) * self._cache_format(mixer).bytes
        return cached + self._state_bytes(mixer) + mixer.pending * self.activations.bytes
