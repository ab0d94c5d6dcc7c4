"""What would do where a model does not fit: more devices, a narrower type, or a host's memory."""

from math import ceil
from typing import NamedTuple

from peakline.analysis.llm.devices import Devices
from peakline.analysis.llm.layout import Layouts
from peakline.analysis.llm.plans import Offload, Shortfall
from peakline.analysis.llm.serving import Serving
from peakline.workloads.llm.blocks import EXPERTS
from peakline.workloads.llm.formats import USUAL_TYPES, parse_format
from peakline.workloads.llm.model import LanguageModel

_FULLEST = 0.93  # of the memory, where vLLM is set to take 95%


class Host(NamedTuple):
    name: str
    bandwidth: float
    capacity: float | None


def host_of(devices: Devices, others: list[Devices]) -> Host | None:
    """That of a system like "rtx-4090 + epyc-9654", or else the first CPU that was named."""
    hardware = devices.hardware
    if devices.is_cpu or devices.is_mac:
        return None
    if hardware["host"] and hardware["host_bandwidth"]:
        return Host(hardware["host"], hardware["host_bandwidth"], hardware["host_memory_bytes"])
    hosts = (
        Host(each.machine.id, each.memory.value, each.hardware["memory_bytes"])
        for each in others
        if each.is_cpu
    )
    return next(hosts, None)


def shortfall(serving: Serving, batch: int, host: Host | None) -> Shortfall:
    layouts, devices, replicas = serving.layouts, serving.devices, serving.layout.replicas
    counts = (t * stages for t in layouts.tensors if (stages := layouts.least_pipeline(t, batch)))
    count = min(counts, default=None)
    while count and not layouts.holds(count, batch):
        count += 1
    variants = (each for each in devices.roofs.findings if each.rule == "assumed-variant")
    larger = max((each.figures.get("memory_bytes", 0) for each in variants), default=0)
    usable = (devices.usable(larger) if larger else 0) * serving.layout.devices
    # The batch's fullest replica decides.
    needed = layouts.memory_bytes(serving.layout, replicas * ceil(batch / replicas))
    installed = 0 if devices.is_mac or devices.choices.sets_capacity else devices.installed
    share = needed / (installed * serving.layout.devices) if installed else 1
    return Shortfall(
        share=share if share <= _FULLEST else None,
        larger_variant=usable >= needed,
        count=count,
        weights=_widest_type(layouts, batch),
        offload=_offload(serving, host) if host and not serving.largest_batch else None,
    )


def _widest_type(layouts: Layouts, batch: int) -> str | None:
    model, devices = layouts.model, layouts.devices
    for name in USUAL_TYPES[devices.server]:
        narrower = Layouts(LanguageModel(model.architecture, parse_format(name), model.kv), devices)
        if narrower.holds(devices.count, batch):
            return name
    return None


def _offload(serving: Serving, host: Host) -> Offload | None:
    """The cache stays on the device. What a token reads least leaves first: embeddings, experts."""
    model, layouts, layout = serving.layouts.model, serving.layouts, serving.layout
    capacity = (serving.devices.capacity or 0) * layout.tensor * layout.pipeline
    room = capacity - layouts.sequence_bytes(layout.tensor)
    if room <= 0:
        return None
    multiplied, experts = layouts.weight_bytes - model.embedding_bytes, model.bytes_in(EXPERTS)
    excess, layers = max(multiplied - room, 0), model.architecture.layers
    active = sum(n * g.active * g.format.bytes for g, n in model.elements.items() if g.copies > 1)
    if only_experts := 0 < excess <= experts:
        read = active * excess / experts
        moved = excess / experts * model.architecture.expert_layers
    else:
        read = excess and active + excess - experts
        moved = excess and (excess - experts) / (multiplied - experts) * len(layers)
    # The layers follow one another, so the device and the host take turns.
    bandwidth = serving.devices.bandwidth * layout.tensor
    group = serving.group
    reading = group.linear("decode", 1, even=False).memory + group.attention("decode", 1).memory
    seconds = max(reading - read / bandwidth, 0) + read / host.bandwidth
    host_bytes = excess + model.embedding_bytes
    fits = host_bytes <= host.capacity if host.capacity else None
    return Offload(
        host=host.name,
        moved="experts" if only_experts else "layers",
        layers=ceil(moved),
        host_bytes=host_bytes,
        fits=fits,
        decode_tokens_per_second=None if fits is False else 1 / seconds,
    )
