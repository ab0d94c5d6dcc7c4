"""The speed that a real server will probably reach: a sum of causes, each at its fitted cost."""

from collections.abc import Mapping
from math import log2
from typing import NamedTuple

from msgspec import Struct

from peakline.analysis.llm.constants import constants
from peakline.analysis.llm.devices import USUAL_NODE
from peakline.analysis.llm.layout import Layout
from peakline.analysis.llm.work import Group
from peakline.workloads.llm.model import Step

_FASTEST_PCIE = 100e9


class Expected(Struct, frozen=True, kw_only=True):
    """Of runs outside the fit, 80% lay between `low` and `high`."""

    seconds_per_token: float  # as one user sees it
    low: float
    high: float
    tokens_per_second: float  # generated, over all users
    cost_per_million: float | None = None


class Load(NamedTuple):
    """What one replica does for users who each send a request as soon as their last has ended."""

    users: float
    prompts_per_token: float
    decode: dict[str, float]  # the causes of one step
    prefill: dict[str, float]  # and of one prompt

    def seconds(self, costs: Mapping[str, float], interruption: float) -> tuple[float, float]:
        """From one token of a reply to the next, and the same with the wait for its first."""
        step = sum(cost * self.decode[cause] for cause, cost in costs.items())
        prompt = sum(cost * self.prefill.get(cause, 0) for cause, cost in costs.items())
        prefill = prompt * self.prompts_per_token
        return step + interruption * (self.users - 1) * prefill, step + self.users * prefill


def load_of(group: Group, users: float) -> Load:
    """A prompt joins a decode step, so it adds no launches and no reads of the weights."""
    model, devices, reply = group.model, group.devices, group.choices.generate
    layers, linear = model.architecture.layers, group.linear("decode", users, even=True)
    narrow = any(each.format.bits < 16 for each in model.elements)
    decode = _arithmetic(group, "decode", users) | {
        # In seconds at a roof:
        "memory": linear.memory + group.attention("decode", users).memory,
        "unpacking": narrow * linear.flops / (devices.rate("fp32") or float("inf")),
        # As counts, whose costs are the latencies of launches, all-reduces and the scheduler:
        "layers": len(layers),
        "expert_layers": model.architecture.expert_layers,
        "exchanges": model.architecture.all_reduces * log2(group.tensor),
        "sequences": users,
    }
    return Load(users, 1 / reply if reply else 0, decode, _arithmetic(group, "prefill", 1))


def _arithmetic(group: Group, step: Step, batch: float) -> dict[str, float]:
    """The causes that grow with the tokens, in seconds at a roof."""
    model, devices, tensor = group.model, group.devices, group.tensor
    tokens = batch if step == "decode" else batch * group.prompt
    linear = group.linear(step, batch, even=True)
    sixteen = max(map(devices.rate, ("bf16", "fp16", "fp32"))) or float("inf")
    layers = model.architecture.layers
    routes = sum(max((m.active for m in k.matrices if m.copies > 1), default=0) for k in layers)
    one_pass = tokens * model.architecture.hidden * model.activations.bytes / devices.bandwidth
    return {
        "products": linear.compute,
        # Narrow types gain less than their peaks promise.
        "products_in_16_bits": linear.flops / sixteen,
        "attention": group.attention(step, batch).flops / sixteen,
        "ring": 2 * (tensor - 1) / tensor * group.exchange(tokens),
        "routing": routes * one_pass,
        "activations": len(layers) * one_pass,
    }


def expect(group: Group, layout: Layout, batch: int, count: int) -> Expected | None:
    """All `count` devices are paid for, though the layout may leave some idle."""
    if lacking_runs(group, layout, batch):
        return None
    devices, users = group.devices, max(batch / layout.replicas, 1)
    fit = constants().speed[devices.server]
    between, whole = load_of(group, users).seconds(fit.costs, fit.interruption)
    least = group.least_time("decode", users).seconds
    low, high = fit.ranges[_kind_of_model(group)]
    between, throughput = max(between, least), batch / max(whole, least)
    per_second = devices.price and devices.price * count / 3600
    return Expected(
        seconds_per_token=between,
        low=max(between * low, least),
        high=between * high,
        tokens_per_second=throughput,
        cost_per_million=per_second and per_second / throughput * 1e6,
    )


def lacking_runs(group: Group, layout: Layout, batch: int) -> str | None:
    """What no run in the fit was like, if that rules an expectation out."""
    devices, on_pcie = group.devices, not group.link or group.link.value < _FASTEST_PCIE
    nvidia = devices.hardware["vendor"] == "nvidia" and not devices.is_cpu
    name, tensor = "CPUs" if devices.is_cpu else devices.kind, layout.tensor
    if devices.server == "llama.cpp":
        gaps = {
            f"llama.cpp on {name}": not (nvidia or devices.is_mac),
            "llama.cpp on several devices": tensor * layout.pipeline > 1,
            "llama.cpp with a mixture of experts": _kind_of_model(group) == "experts",
            "llama.cpp with several users": batch > layout.replicas,
        }
    else:
        gaps = {
            f"servers on {name}": not (nvidia and devices.rate("bf16") > devices.rate("fp32")),
            "pipelines": layout.pipeline > 1,
            "a split cache": layout.cache_copies < group.model.architecture.cache_copies(tensor),
            f"tensor parallelism over more than {USUAL_NODE} devices": tensor > USUAL_NODE,
            "tensor parallelism without NVLink": tensor > 1 and on_pcie,
        }
    return next((what for what, applies in gaps.items() if applies), None)


def _kind_of_model(group: Group) -> str:
    return "experts" if any(each.copies > 1 for each in group.model.elements) else "dense"
