"""A model's layers from its config or its GGUF file, and the counts that need no number format."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from math import gcd
from typing import Literal, get_args

from peakline.model.errors import PeaklineError, blaming
from peakline.model.text import quoted
from peakline.workloads.llm.blocks import EXPERTS, HEAD, MLP, Block, Matrix, Mixer, joined
from peakline.workloads.llm.config import Config
from peakline.workloads.llm.families import FAMILIES, SYNONYMS
from peakline.workloads.llm.gguf.model import PARALLEL_FAMILIES, GgufModel, read_gguf_model
from peakline.workloads.llm.source import QUANTIZATION_KEYS, ConfigSource, find_gguf, read_source

Attention = Literal["full", "causal", "none"]
ATTENTIONS: tuple[Attention, ...] = get_args(Attention)
PASSES_IN_TRAINING = 3  # the backward pass costs two forward ones

# What the config around a `text_config` decides for it.
_OUTER_KEYS = ("tie_word_embeddings", "dtype", "torch_dtype", *QUANTIZATION_KEYS)
_ADVICE = "count the model with peakline.profile"


@dataclass
class Architecture:
    """The text model alone: without encoders of images or sound, and multi-token heads."""

    name: str
    origin: str  # for errors
    family: str
    layers: list[Block]
    outside: Block  # its first matrix is the output head
    positions: int | None
    config: Config
    parallel: bool = False  # a layer sums its attention and its MLP at once
    has_encoders: bool = False
    gguf: GgufModel | None = None

    def __post_init__(self) -> None:
        head = self.outside.matrices[0]
        self.hidden, self.vocabulary = head.inputs, head.outputs
        self.whole = joined([*self.layers, self.outside])
        halves = (
            bool(layer.mixers) + any(each.role in (MLP, EXPERTS) for each in layer.matrices)
            for layer in self.layers
        )
        self.all_reduces = len(self.layers) if self.parallel else sum(halves)

    @cached_property
    def expert_layers(self) -> int:
        return sum(any(m.copies > 1 for m in layer.matrices) for layer in self.layers)

    @property
    def adapted(self) -> list[Matrix]:
        return [each for layer in self.layers for each in layer.adapted]

    @cached_property
    def mixers(self) -> Counter[Mixer]:
        """Each with the number of layers that have it."""
        return Counter(self.whole.mixers)

    @property
    def heads(self) -> int:
        """What the count of tensor-parallel devices must divide."""
        return gcd(*(mixer.heads for mixer in self.mixers)) or 1

    def splits_over(self, tensor: int) -> bool:
        """Whether so many devices can share out the heads, and share out or copy the KV heads."""
        counts = (mixer.kv_heads or 1 for mixer in self.mixers)
        return self.heads % tensor == 0 and all(n % tensor == 0 or tensor % n == 0 for n in counts)

    def cache_copies(self, tensor: int) -> int:
        """Of the part of the cache that tensor parallelism copies most."""
        return max((mixer.copies(tensor) for mixer in self.mixers), default=1)

    @property
    def parameters(self) -> int:
        in_matrices = sum(each.parameters * each.copies for each in self.whole.matrices)
        return in_matrices + self.whole.vectors + self.whole.looked_up

    @property
    def active_parameters(self) -> int:
        """All but the experts that a token leaves idle."""
        idle = (each.parameters * (each.copies - each.active) for each in self.whole.matrices)
        return self.parameters - sum(idle)

    @property
    def multiplied_parameters(self) -> int:
        """Those that cost a token 2 FLOP each in a forward pass."""
        return sum(each.elements * each.active for each in self.whole.matrices)

    def forward_flops(self, context: int, attention: Attention) -> float:
        """For each token of a sequence, on average."""
        mixing = sum(
            layers * mixer.sequence_flops(context, causal=attention == "causal")
            for mixer, layers in self.mixers.items()
        )
        return 2 * self.multiplied_parameters + (0 if attention == "none" else mixing / context)


def read_architecture(model: object) -> Architecture:
    if path := find_gguf(model):
        file = read_gguf_model(path)
        parts = file.family, file.layers, file.outside, file.positions, Config({})
        return Architecture(
            file.name, str(path), *parts, file.family in PARALLEL_FAMILIES, gguf=file
        )
    source = read_source(model)
    with blaming(source.origin):
        name, config, typed = _text_model(Config(source.entries))
        with nullcontext() if typed else blaming(f"as a model of type {quoted(name)}"):
            return _from_config(source, name, config)


def _from_config(source: ConfigSource, name: str, config: Config) -> Architecture:
    name = _family_name(name)
    family = FAMILIES[name]
    config = Config(config.entries, family.defaults, config.prefix)
    if unknown := next(filter(config.get, family.unknown), None):
        raise PeaklineError(
            f"peakline knows {name} only without the key '{config.prefix}{unknown}': {_ADVICE}"
        )
    hidden = config.size("hidden_size")
    norm = hidden * (1 + family.norm_bias)
    count = family.norms(config) if callable(family.norms) else family.norms
    norms = Block(vectors=count * norm, normalised=count * hidden)
    layers = [
        joined([family.mixing(config, layer, kind), family.feed_forward(config, layer), norms])
        for layer, kind in enumerate(family.layer_kinds(config))
    ]
    head = Matrix("lm_head", HEAD, hidden, config.size("vocab_size"), config.flag(family.head_bias))
    embedding = 0 if config.flag("tie_word_embeddings") else head.elements
    return Architecture(
        source.name,
        source.origin,
        name,
        layers,
        outside=joined([Block((head,), (), norm, embedding, hidden), family.outside(config)]),
        positions=config.optional_size("max_position_embeddings"),
        config=config,
        parallel=config.flag(family.parallel),
        has_encoders=any(source.entries.get(f"{kind}_config") for kind in ("vision", "audio")),
    )


def _text_model(outer: Config) -> tuple[str, Config, bool]:
    """Its type and its keys, and whether that type is among them."""
    config = outer.section("text_config")
    if config.entries:
        given = {
            key: outer.entries[key] for key in _OUTER_KEYS if outer.entries.get(key) is not None
        }
        config.entries = {**config.entries, **given}
    else:
        config = outer
    typed = config if config.get("model_type") else outer
    name = typed.get("model_type")
    if not isinstance(name, str):
        raise typed.refusal("model_type", 'the name of the family, like "llama"')
    if _family_name(name) not in FAMILIES:
        near = ", ".join(get_close_matches(name[:80], FAMILIES, cutoff=0.7))
        known = f"it knows {near}" if near else "docs/llm.md lists the families"
        raise PeaklineError(
            f"the key '{typed.prefix}model_type' is {quoted(name)}, whose layers peakline does "
            f"not know ({known}): {_ADVICE}"
        )
    return name, config, typed is config


def _family_name(name: str) -> str:
    return f"{name}_text" if f"{name}_text" in FAMILIES else SYNONYMS.get(name, name)
