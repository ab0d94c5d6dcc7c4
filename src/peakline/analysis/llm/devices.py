"""A machine as a server sees it: like devices in nodes, each with its roofs and usable memory."""

import re
from contextlib import suppress
from functools import cache, partial

from peakline.analysis.llm.choices import Choices, Server
from peakline.analysis.llm.constants import constants
from peakline.analysis.roofs.resolver import RoofChoice, Roofs
from peakline.analysis.roofs.roof import Roof, roof_of
from peakline.model.errors import PeaklineError
from peakline.model.hardware import count_of, read_hardware
from peakline.model.machine import Machine
from peakline.model.selection import MEASURED_FIRST, reading_of

USUAL_NODE = 8
_SAME_SPEED = 0.98  # equal peaks differ by their rounding


class Devices:
    """Its roofs are the machine's totals. Its rates and `capacity` are those of one device."""

    def __init__(
        self, machine: Machine, choices: Choices, for_llama_cpp: bool, price: float | None = None
    ) -> None:
        self.machine, self.choices, self.price = machine, choices, price
        self.hardware = hardware = read_hardware(machine.hardware)
        self.count = count_of(machine.hardware)
        # Such as "h100-sxm", for "8x h100-sxm" or a system of them.
        self.kind = re.sub(r"^([0-9]+x )+", "", hardware["parts"] or machine.id)
        self.is_cpu = machine.kind == "cpu"
        self.is_mac = hardware["vendor"] == "apple" and not self.is_cpu
        local = for_llama_cpp or self.is_cpu or self.is_mac
        self.server: Server = choices.server or ("llama.cpp" if local else "vllm")
        # Several measured CPUs, or Macs, are so many hosts.
        alone = self.is_mac or (self.is_cpu and machine.provenance)
        self.node = max(hardware["node_devices"] or 0, 0) or (1 if alone else USUAL_NODE)
        self.roofs = Roofs(machine, RoofChoice(basis=choices.basis))
        self.peak, self.link_among = cache(self._peak), cache(self._link_among)
        self.choose = cache(partial(choose_dtype, machines=[self], asked=choices.dtype))
        # A decode step reads, and writes next to nothing.
        has_read = any((c.level, c.pattern) == ("dram", "read") for c in machine.ceilings)
        self.memory = self.roofs.select_bandwidth("dram", "read" if has_read else None)
        self.bandwidth = self.memory.value / self.count
        self.installed = hardware["memory_bytes"] and hardware["memory_bytes"] / self.count
        known = self.installed or choices.capacity
        self.capacity = self.usable(self.installed or 0) if known else None

    def rate(self, dtype: str) -> float:
        """Zero if there is no such peak."""
        with suppress(PeaklineError):
            return self.peak(dtype).value / self.count
        return 0.0

    def usable(self, installed: float) -> float:
        """What the model may have of a device with so many bytes."""
        choices, memory = self.choices, constants().memory
        if choices.capacity:
            return choices.capacity / self.count
        if choices.capacity_share:
            return choices.capacity_share * installed
        if self.is_mac:
            usable = memory["small-mac" if installed <= 32 * 2**30 else "mac"]
        else:
            usable = memory["training" if choices.training else self.server]
        return max(usable.share * installed - usable.less, 1)

    def _link_among(self, devices: int) -> Roof | None:
        """What one can send to the others. In a mesh, the links to any other peers are idle."""
        if devices == 1 or not (link := self.roofs.link):
            return None
        used, peers = devices - 1, self.hardware["mesh_peers"] or 0
        if used < peers:
            return link.times(used / peers).assuming(f"it uses {used} of a mesh's {peers} links")
        return link

    def _peak(self, dtype: str) -> Roof:
        """llama.cpp accumulates in fp16, which doubles the rate of GeForce cards."""
        roofs = [self.roofs.select_peak(dtype, None)]
        bases = [basis for basis in MEASURED_FIRST if self.choices.basis in (None, basis)]
        for ceiling in self.machine.ceilings if self.server == "llama.cpp" else ():
            in_fp16 = (ceiling.dtype, ceiling.accumulate, ceiling.sparse) == (dtype, "fp16", False)
            if in_fp16 and (reading := reading_of(ceiling, bases)):
                roofs.append(roof_of(reading, self.roofs.findings))
        return max(roofs, key=lambda roof: roof.value)


def choose_dtype(dtypes: tuple[str, ...], machines: list[Devices], asked: str | None) -> str:
    """The fastest that every machine has. On some, such as a P40, fp32 is faster than fp16."""
    speeds = {d: min((each.rate(d) for each in machines), default=0) for d in dtypes}
    as_fast = _SAME_SPEED * max(speeds.values())
    return asked or next(dtype for dtype in dtypes if speeds[dtype] >= as_fast)
