"""The memory and the days of training with Adam, fully sharded over a machine's devices."""

from msgspec.structs import astuple

from peakline.analysis.llm.choices import LARGEST_BATCH, USUAL_MFU, Choices
from peakline.analysis.llm.devices import Devices
from peakline.analysis.llm.plans import MachineLimits, Plan, TrainingMemory
from peakline.workloads.llm.architecture import Architecture
from peakline.workloads.llm.blocks import PROJECTIONS, Block
from peakline.workloads.llm.model import LanguageModel
from peakline.workloads.mfu import training_flops

_FP32 = 4
_ADAM = 2 * _FP32  # its two moments
_LOSS = 3 * _FP32  # for each logit: its log-probability, and the two gradients
_CLOSING = ("o_proj", "out_proj", "down_proj")  # the matrices that end a half of a layer
_DAY = 86400


class Training:
    """A batch is the sequences that each device takes at once."""

    def __init__(self, model: LanguageModel, devices: Devices) -> None:
        self.model, self.devices, self.choices = model, devices, devices.choices
        # Sockets share one memory.
        self.shards = 1 if devices.is_cpu and devices.count <= devices.node else devices.count
        self.capacity = devices.capacity and devices.capacity * devices.count
        sixteen = ("bf16", "fp16") if model.activations.bits == 16 else ()
        self.peak = devices.peak(devices.choose((*sixteen, "fp32")))

    def plan(self, batch: int) -> Plan:
        choices, capacity = self.choices, self.capacity
        memory = training_memory(self.model, choices, batch, self.shards)
        both = sum(astuple(memory))
        whole, recomputed = both - memory.recomputed_activations, both - memory.activations
        rate = (choices.mfu or USUAL_MFU) * self.peak.value
        each = training_flops(self.model.architecture, choices.context, choices.lora)
        flops = choices.tokens and choices.tokens * each
        return Plan(
            machine=self.devices.machine.id,
            batch=batch,
            fits=whole <= capacity if capacity else None,
            memory_bytes=whole,
            memory=memory,
            recomputed_memory_bytes=recomputed,
            fits_recomputed=recomputed <= capacity if capacity else None,
            days=flops and flops / rate / _DAY,
        )

    def limits(self) -> MachineLimits:
        machine, largest = self.devices.machine, None
        if self.capacity:
            state, one = self.plan(0).memory_bytes, self.plan(1).memory_bytes
            largest = int(min(max(self.capacity - state, 0) // (one - state), LARGEST_BATCH))
        return MachineLimits(
            machine=machine.id,
            name=machine.name,
            count=self.devices.count,
            capacity=self.capacity,
            largest_batch=largest,
            roofs=[self.peak],
        )


def trained_parameters(architecture: Architecture, lora: int | None) -> int:
    if not lora:
        return architecture.parameters
    return sum(lora * (m.inputs + m.outputs) * m.copies for m in architecture.adapted)


def training_memory(
    model: LanguageModel, choices: Choices, batch: int, shards: int = 1
) -> TrainingMemory:
    """Narrow weights are trained through a copy in fp32, and only frozen ones stay quantized."""
    architecture, width = model.architecture, model.activations.bytes
    trained = trained_parameters(architecture, choices.lora)
    own = _FP32 if choices.lora else width
    frozen = sum(model.weight_bytes.values()) if choices.lora else 0
    layers = [_saved_bytes(model, layer, choices.lora) for layer in architecture.layers]
    logits = architecture.vocabulary * (width + _LOSS)
    inputs = len(layers) * architecture.hidden * width
    tokens = batch * choices.context * shards
    # Each holds this layer and the next and, unless it is frozen, this one's gradients.
    largest = max(sum(m.parameters * m.copies for m in k.matrices) for k in architecture.layers)
    gathered = (2 if choices.lora else 3) * largest * width * shards
    return TrainingMemory(
        weights=frozen + trained * own,
        gradients=trained * own,
        optimizer=trained * (_ADAM + (_FP32 if own < _FP32 else 0)),
        activations=tokens * (sum(layers) + logits),
        recomputed_activations=tokens * (inputs + max(*layers, logits)),
        gathered=gathered if shards > 1 else 0,
    )


def _saved_bytes(model: LanguageModel, layer: Block, lora: int | None) -> float:
    """What a token leaves in a layer for the backward pass. Fused attention keeps no scores."""
    hidden, width = model.architecture.hidden, model.activations.bytes
    results, inputs = 0, hidden * len({m.role == PROJECTIONS for m in layer.matrices})
    for matrix in layer.matrices:
        if not matrix.module.endswith(_CLOSING):
            results += matrix.active * matrix.outputs
        elif matrix.role == PROJECTIONS:
            results += matrix.inputs  # attention's own
        else:  # what the activation function gave is kept too, if a gate multiplies it
            is_gated = sum(m.role == matrix.role for m in layer.matrices) > 2
            results += matrix.active * matrix.inputs * is_gated
            inputs += matrix.active * matrix.inputs
            if matrix.copies > 1:  # each expert has its own copy of the token, and its own result
                results += matrix.active * 2 * hidden
    # A norm keeps its input in fp32 and, for the gradient of its weight, the normalised one.
    kept = results * width + layer.normalised * (_FP32 + (0 if lora else width))
    if lora and width < _FP32:  # each adapter keeps its own copy of its input, in fp32
        return kept + _FP32 * sum(m.inputs * m.active for m in layer.adapted)
    return kept + inputs * width
