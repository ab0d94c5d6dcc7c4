"""Which of an architecture's rates a card has: NVIDIA's consumer cards have slower tensor cores."""

import re

from peakline.catalog.parts import Entry, parse_key
from peakline.catalog.schema import ChipDesign, Rate

# Workstation cards have round numbers (RTX 4000, RTX 4500), or RTX 5880.
_GEFORCE = re.compile(r"geforce|(?<![0-9])[2-5]0[5-9]0(?![0-9])", re.I)
# The small Turing chips share compute capability 7.5 with those that have tensor cores.
_WITHOUT_TENSOR_CORES = re.compile(r"\b(GTX ?\d*|MX ?\d+|T\d{3,4})\b", re.I)


def is_geforce(name: str) -> bool:
    return bool(_GEFORCE.search(name))


def lacks_tensor_cores(name: str, architecture: ChipDesign) -> bool:
    return "7.5" in architecture.compute_capabilities and bool(_WITHOUT_TENSOR_CORES.search(name))


def rates_of_card(name: str, architecture: ChipDesign, geforce: bool | None) -> dict[str, Rate]:
    """Unless `geforce` says what the card is, its name does."""
    rates = architecture.rates
    if geforce is not False and lacks_tensor_cores(name, architecture):
        return {key: rate for key, rate in rates.items() if parse_key(key).engine != "matrix"}
    halved = is_geforce(name) if geforce is None else geforce
    return rates | architecture.geforce if halved else rates


def tensor_rate_doubt(entry: Entry) -> str | None:
    """A note for a user's file that got the full rates only because nothing said otherwise."""
    architecture, key = entry.architecture, "fp16-matrix"
    if not (architecture and architecture.geforce) or entry.device.geforce is not None:
        return None
    if entry.package or key in entry.claims or entry.rates.get(key) is not architecture.rates[key]:
        return None
    return (
        f"These are the full tensor rates of {architecture.name}, and a GeForce card has half of "
        "some: add geforce = true or geforce = false to the file."
    )
