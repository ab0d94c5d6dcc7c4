"""A peak beside the memory that feeds it, and the power that it costs."""

from collections.abc import Collection
from contextlib import suppress

from peakline.model.errors import PeaklineError
from peakline.model.hardware import read_hardware
from peakline.model.machine import Balance, Machine
from peakline.model.selection import CeilingValue, main_ceilings, reading_of, select_bandwidth

# The peaks that people balance machines by. Of each group, the first that is there stands for it.
_HEADLINES = (("fp64-vector",), ("fp32-vector",), ("bf16-matrix", "fp16-matrix"))


def rated_power(machine: Machine) -> float | None:
    """For a measured GPU it is the limit that its driver enforces."""
    hardware = read_hardware(machine.hardware)
    watts = hardware["power"] or hardware["power_limit"] or 0
    return watts if watts >= 1e-3 else None


def ridge_of(peak: CeilingValue, memory: CeilingValue | None) -> float | None:
    """None where only one of them is measured: a pin rate is no bandwidth that code can reach."""
    if memory and (peak.basis == "measured") == (memory.basis == "measured"):
        return peak.value / memory.value
    return None


def balance_of(machine: Machine) -> list[Balance]:
    """Of each dense peak that has a ridge or a rate per watt."""
    memory, watts, found = None, rated_power(machine), []
    with suppress(PeaklineError):
        memory = select_bandwidth(machine)
    dense = (each for each in main_ceilings(machine) if each.kind == "compute" and not each.sparse)
    for peak in filter(None, map(reading_of, dense)):
        ridge, per_watt = ridge_of(peak, memory), watts and peak.value / watts
        if ridge or per_watt:
            key = f"{peak.ceiling.dtype}-{peak.ceiling.engine}"
            found.append(Balance(peak=key, basis=peak.basis, ridge=ridge, per_watt=per_watt))
    return found


def headline_peaks(*machines: Collection[str]) -> list[str]:
    """From each machine's peaks, like "bf16-matrix", the few that most of them have."""

    def holders(peak: str) -> int:
        return sum(peak in each for each in machines)

    return [peak for group in _HEADLINES if holders(peak := max(group, key=holders))]
