"""What every model is made of: matrices, and mixers that look at the earlier tokens."""

from collections.abc import Iterable
from typing import NamedTuple

# The roles of matrices, which name their kernels.
PROJECTIONS = "attention projections"
MLP = "MLP"
EXPERTS = "routed experts"
SHARED_EXPERTS = "shared experts"
ROUTER = "router"
LAYER_INPUTS = "layer inputs"
STREAMS = "residual streams"
HEAD = "output head"


class Matrix(NamedTuple):
    """A token passes through `active` of its `copies`, which are experts."""

    module: str  # as checkpoints name it, and so as a quantization_config does
    role: str
    inputs: int
    outputs: int
    bias: bool = False
    copies: int = 1
    active: int = 1
    stored: str | None = None  # the type that a GGUF file gives it

    @property
    def elements(self) -> int:
        """Of one copy, without the bias."""
        return self.inputs * self.outputs

    @property
    def parameters(self) -> int:
        """Of one copy."""
        return self.elements + self.bias * self.outputs


class Mixer(NamedTuple):
    """Attention of any kind, without its projections. Sizes are in elements."""

    name: str
    pair_flops: int  # for one query and one key
    decode_pair_flops: int
    written: int = 0  # to the cache, by each token
    read: int = 0  # from the cache, for each key
    heads: int = 0  # which tensor parallelism shares out; 0 if each device computes them all
    kv_heads: int | None = None  # into which tensor parallelism can split the cache
    reach: int | None = None  # the most keys that a query meets
    chunked: bool = False  # a query meets only the keys of its own chunk of `reach` tokens
    keeps_all: bool = False  # the keys in reach are picked from the whole context
    stride: int = 1  # the tokens that make one key
    token_flops: int = 0
    state: int = 0  # of a recurrence, whatever the context
    recent: int = 0  # the last inputs of a convolution
    pending: int = 0  # of the tokens that wait to be pooled into a key: kept, and seldom read
    in_fp8: bool = False  # GPU servers keep and multiply its keys so, whatever the cache's type

    @property
    def is_index(self) -> bool:
        """Whether it only picks the keys for another mixer."""
        return self.read > 0 and not self.heads

    def copies(self, tensor: int) -> int:
        """Of its cache, among so many tensor-parallel devices."""
        return max(tensor // (self.kv_heads or tensor), 1)

    def keys_of_last(self, context: int) -> int:
        """How many keys the last of so many tokens meets."""
        reach = self.reach or context
        return (context - 1) % reach + 1 if self.chunked else min(context // self.stride, reach)

    def pairs(self, context: int, *, causal: bool) -> int:
        """Of queries and keys in one sequence. A window holds with or without the causal mask."""
        reach = min(self.reach or context, context)
        if self.chunked:
            chunks, rest = divmod(context, reach)
            if causal:
                return chunks * _triangle(reach) + _triangle(rest)
            return chunks * reach**2 + rest**2
        if not causal:
            return context * self.keys_of_last(context)
        growing = min(reach * self.stride, context)  # the queries that meet every key before them
        keys, rest = divmod(growing, self.stride)
        return self.stride * _triangle(keys - 1) + keys * (rest + 1) + (context - growing) * reach

    def sequence_flops(self, context: int, *, causal: bool) -> int:
        return self.pair_flops * self.pairs(context, causal=causal) + self.token_flops * context

    def decode_flops(self, context: int) -> int:
        return self.decode_pair_flops * self.keys_of_last(context) + self.token_flops

    def cached(self, context: int) -> int:
        """What one sequence of so many tokens keeps, without the state."""
        keys = context // self.stride
        return self.written * (keys if self.keeps_all else min(keys, self.reach or keys))


class Block(NamedTuple):
    """A part of a layer, a layer, or what stands outside the layers."""

    matrices: tuple[Matrix, ...] = ()
    mixers: tuple[Mixer, ...] = ()
    vectors: int = 0  # the parameters of norms and the like
    looked_up: int = 0  # the parameters of embeddings, which cost no FLOP
    normalised: int = 0  # the elements of a token that pass through norms

    @property
    def adapted(self) -> list[Matrix]:
        """Those that LoRA gives an adapter."""
        return [each for each in self.matrices if each.role != ROUTER]


def joined(blocks: Iterable[Block]) -> Block:
    matrices, mixers, vectors, looked_up, normalised = zip(Block(), *blocks, strict=True)
    return Block(
        tuple(matrix for each in matrices for matrix in each),
        tuple(mixer for each in mixers for mixer in each),
        sum(vectors),
        sum(looked_up),
        sum(normalised),
    )


def _triangle(side: int) -> int:
    return side * (side + 1) // 2
