"""The keys of a config.json, each checked as it is read, so that an error names it."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from peakline.model.errors import PeaklineError
from peakline.model.text import shorten

LARGEST_SIZE = 10**9
MOST_LAYERS = 300
_ITEMS = {str: "names", int: "whole numbers", list: "lists"}
Item = TypeVar("Item")

# Other names of a key: those of some families, and of other releases of transformers.
_SPELLINGS = {
    "hidden_size": ("n_embd",),
    "num_hidden_layers": ("n_layer",),
    "num_attention_heads": ("n_head",),
    "max_position_embeddings": ("n_positions", "model_max_length"),
    "num_key_value_heads": ("num_attention_groups",),
    "num_experts_per_tok": ("num_experts_per_token", "moe_top_k"),
    "n_shared_experts": ("num_shared_experts",),
    "share_expert_dim": ("share_expert_dims",),
    "first_k_dense_replace": ("num_dense_layers",),
    "tie_word_embeddings": ("tie_embedding",),
    "layer_types": ("layers_block_type",),
    "mamba_num_heads": ("mamba_n_heads",),
    "mamba_head_dim": ("mamba_d_head",),
    "ssm_state_size": ("mamba_d_state",),
    "n_groups": ("mamba_n_groups",),
    "conv_kernel": ("mamba_d_conv",),
    "use_conv_bias": ("mamba_conv_bias",),
    "use_bias": ("mamba_proj_bias",),
    "num_local_experts": ("num_experts", "n_routed_experts"),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "n_routed_experts": ("num_local_experts", "num_experts", "moe_num_experts"),
    "dtype": ("torch_dtype",),
}


class Config:
    """`defaults` are for the keys that real configs leave to their class in transformers."""

    def __init__(
        self, entries: Mapping[str, Any], defaults: Mapping[str, Any] = {}, prefix: str = ""
    ) -> None:
        self.entries, self.defaults, self.prefix = entries, defaults, prefix

    def get(self, key: str) -> Any:
        return self.entries.get(self._spelling(key), self.defaults.get(key))

    def size(self, key: str, *, least: int = 1, most: int = LARGEST_SIZE) -> int:
        value = self.get(key)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int or not least <= value <= most:
            raise self.refusal(key, f"a whole number from {least} to {most:,}")
        return value

    def optional_size(self, key: str) -> int | None:
        return None if self.get(key) is None else self.size(key)

    def nullable_size(self, key: str) -> int | None:
        """For a key that must be there, and whose null has a meaning."""
        if self._spelling(key) not in self.entries and key not in self.defaults:
            raise self.refusal(key, "a whole number, or null")
        return self.optional_size(key)

    def count(self, key: str) -> int:
        """Zero where the key is absent or null."""
        return 0 if self.get(key) is None else self.size(key, least=0)

    def flag(self, key: str | bool) -> bool:
        """A family gives True or False in place of a key where its configs have no choice."""
        value = key if isinstance(key, bool) else self.get(key)
        if value not in (True, False, None):
            raise self.refusal(str(key), "true or false")
        return bool(value)

    def items(self, key: str, kind: type[Item], *, longest: int = MOST_LAYERS) -> list[Item]:
        value = self.get(key)
        if value is None:
            return []
        if not isinstance(value, list | tuple) or not all(isinstance(v, kind) for v in value):
            raise self.refusal(key, f"a list of {_ITEMS[kind]}")
        if len(value) > longest:
            raise self.refusal(key, f"no more than {longest:,} entries")
        return list(value)

    def of_layer(self, key: str, kind: type[Item], layer: int) -> Item:
        if layer >= len(listed := self.items(key, kind)):
            raise self.refusal(key, "an entry for each layer")
        return listed[layer]

    def layer_size(self, key: str, layer: int) -> int:
        """For a key that has one size for all layers, or a list."""
        if not isinstance(self.get(key), list):
            return self.size(key)
        own = Config({key: self.of_layer(key, int, layer)}, prefix=self.prefix)
        return own.size(key)

    def section(self, key: str) -> "Config":
        """An empty one where the key is absent or null."""
        value = self.get(key)
        if not isinstance(value, Mapping | None):
            raise self.refusal(key, "an object with keys")
        return Config(value or {}, prefix=f"{self.prefix}{shorten(str(key), 40)}.")

    def refusal(self, key: str, wanted: str) -> PeaklineError:
        spelling = self._spelling(key)
        if spelling not in self.entries:
            others = "".join(f" or '{other}'" for other in _SPELLINGS.get(key, ())[:1])
            return PeaklineError(f"the key '{self.prefix}{key}'{others} is missing: give {wanted}")
        value = shorten(json.dumps(self.entries[spelling], default=str), 60)
        name = self.prefix + shorten(str(spelling), 80)
        return PeaklineError(f"the key '{name}' is {value}: give {wanted}")

    def _spelling(self, key: str) -> str:
        return next((each for each in (key, *_SPELLINGS.get(key, ())) if each in self.entries), key)
