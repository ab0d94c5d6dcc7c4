"""The FLOP of training a token where some weights are frozen, as under LoRA.

A weight costs 2 FLOP in the forward pass, 2 to pass the gradient on, and 2 for its own gradient.
"""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from peakline.model.errors import PeaklineError
from peakline.model.options import option

if TYPE_CHECKING:
    from peakline.workloads.llm.architecture import Architecture, Attention

_LAYER = re.compile(r"\.(\d+)\.")
_ENCODER = re.compile(r"vision|visual|audio")
_HEAD = re.compile(r"lm_head|embed_out|output")
_EMBEDDING = re.compile(r"embed(?!_out)|w[tp]e|prompt")
_THIN = 8  # an adapter's rank is at most the hidden size over this


class Trained(NamedTuple):
    """Counts of the weights that one token is multiplied by."""

    own: float  # the model's own that get a gradient
    adapters: float
    first_layer: int = 0  # the backward pass ends there

    def flops(self, architecture: "Architecture", context: int, attention: "Attention") -> float:
        forward = architecture.forward_flops(context, attention)
        weights, skipped = architecture.multiplied_parameters, self.first_layer
        scores = (forward - 2 * weights) * (1 - skipped / len(architecture.layers))
        layers = _layer_weights(architecture)
        passed = weights - sum(layers[:skipped]) if layers[skipped:] else 0
        return forward + 2 * scores + 2 * passed + 2 * self.own + 6 * self.adapters


def with_adapters(architecture: "Architecture", rank: int) -> Trained:
    return Trained(0, rank * sum((m.inputs + m.outputs) * m.active for m in architecture.adapted))


def trained_in(model: Any, architecture: "Architecture") -> Trained | None:
    """From a PyTorch model's `requires_grad`. None for a config, or if nothing is frozen."""
    if not hasattr(model, "named_parameters"):
        return None
    everywhere = model.named_parameters(remove_duplicate=False)  # a tied head too
    named = {name: each for name, each in everywhere if not _ENCODER.search(name)}
    if all(each.requires_grad for each in named.values()):
        return None
    if not any(each.requires_grad for each in named.values()):
        remedy = f"unfreeze those that train, or pass {option('inference', True)}"
        raise PeaklineError(f"all of the model's weights are frozen: {remedy}")
    shapes = {frozenset((each.inputs, each.outputs)) for each in architecture.whole.matrices}
    weights = _layer_weights(architecture)
    # By layer, and as shares, since sharding and packing leave a tensor fewer elements.
    held, training, adapters = Counter[int](), Counter[int](), 0
    for name, each in named.items():
        if not (found := _LAYER.search(name)) or (layer := int(found[1])) >= len(weights):
            continue
        size = getattr(each, "ds_numel", each.numel())  # DeepSpeed empties its tensors
        is_thin = each.ndim == 2 and _THIN * min(each.shape) <= architecture.hidden
        if each.requires_grad and ("lora" in name or (is_thin and set(each.shape) not in shapes)):
            adapters += size
            training[layer] += 0
        else:
            held[layer] += size
            if each.requires_grad:
                training[layer] += size
    own = sum(weights[layer] * size / held[layer] for layer, size in training.items() if size)
    if not held:  # its parameters are not by layer, as in a flattened model
        return None
    outside = [name for name, p in named.items() if p.requires_grad and not _LAYER.search(name)]
    has_head = any(_HEAD.search(name) and "lora" not in name for name in outside)
    own += (architecture.multiplied_parameters - sum(weights)) * has_head
    if any(map(_EMBEDDING.search, outside)):
        return Trained(own, adapters)  # what trains comes before the layers
    return Trained(own, adapters, min(training, default=len(weights)))


def _layer_weights(architecture: "Architecture") -> list[int]:
    return [sum(m.elements * m.active for m in layer.matrices) for layer in architecture.layers]
