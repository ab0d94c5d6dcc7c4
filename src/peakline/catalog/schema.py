"""The layout of the catalog's TOML files, and of a user's device file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from peakline.model.ceiling import Source

Text = Annotated[str, Meta(min_length=1, max_length=2000)]
Whole = Annotated[int, Meta(gt=0, le=10**7)]
Number = Annotated[float, Meta(ge=1e-3, le=1e9)]
Kind = Literal["cpu", "gpu", "accelerator"]
KnownRule = Literal[
    "mismatch", "several-clocks", "implausible-clock", "disagreement", "underivable"
]


class StrictTable(Struct, kw_only=True, forbid_unknown_fields=True):
    """A TOML table in which a mistyped key is an error."""


class Document(StrictTable, kw_only=True):
    """An entry of `sources`. It is verified if the figures were read in it, and not recalled."""

    title: Text
    url: Text | None = None
    command: Text | None = None  # that reproduces the figures, where they have no address
    origin: Literal["vendor", "second-hand"] = "second-hand"
    verified: bool = False
    preliminary: bool = False


class Fact(StrictTable, kw_only=True):
    """A term of a derivation: it has a source or, in `inferred`, says how it was arrived at."""

    source: Text | None = None
    inferred: Text | None = None
    note: Text | None = None
    # The document that `source` names, filled in on reading.
    cited: Source | None = None


class Amount(Fact, kw_only=True):
    value: Whole


class Clock(Fact, kw_only=True):
    """The first clock without `ceilings` applies to all ceilings that no clock lists."""

    name: Text
    value: Text
    ceilings: list[Text] = []


class PinRate(Fact, kw_only=True):
    value: Text
    transfers_per_clock: Whole | None = None


class Memory(StrictTable, kw_only=True):
    type: Text | None = None
    capacity: Text | None = None
    other_capacities: list[Text] = []  # with which the same part is sold
    inline_ecc: bool = False  # it ships with ECC on, whose check bits take from the capacity
    source: Text | None = None  # of the capacities
    cited: Source | None = None
    bus: Amount | None = None  # bits
    rate: PinRate | None = None


class Power(Fact, kw_only=True):
    """The most that the board or the socket is rated to draw."""

    value: Text


class Link(Fact, kw_only=True):
    """All of one device's links to its peers. Without a value, the name is like "PCIe 4.0 x16"."""

    name: Text
    value: Text | None = None
    both_ways: bool = False  # the value adds what is sent and what is received
    mesh_peers: Whole | None = None  # in a mesh, each of so many has an equal share of the value
    node: Whole | None = None  # the devices that it joins, if neither a mesh nor the usual eight


class Mig(Fact, kw_only=True):
    sms: dict[str, Whole]  # by profile, such as "1g.10gb"


class Rate(Fact, kw_only=True):
    """What one unit does in a clock: `engines` × one of `ops`, `lanes` and `array` × `packed`."""

    engines: Whole | None = None
    ops: Number | None = None
    lanes: Number | None = None
    array: tuple[Whole, Whole] | None = None
    packed: Whole | None = None
    sparsity: Whole | None = None  # the gain from structured sparsity
    accumulate: Text | None = None
    condition: Text | None = None
    some_parts: list[Number] = []  # operations per clock of parts with another number of pipes
    alternatives: list["Rate"] = []  # what documents say that contradicts this rate


class Claim(StrictTable, kw_only=True):
    value: Text
    digits: Annotated[int, Meta(ge=1, le=15)] | None = None  # how many are significant
    clock: Text | None = None  # if the document prints one for this figure
    note: Text | None = None


class Known(StrictTable, kw_only=True):
    """A finding that is accepted. It covers no other, nor the same one with another figure."""

    rule: KnownRule
    source: Text | None = None
    ceilings: list[Text]
    figure: Text | None = None
    reason: Text


class Package(Fact, kw_only=True):
    """Makes a device one of `count` equal parts of a catalog device."""

    device: Text
    count: Whole


class Heading(Struct, kw_only=True):
    """The keys that name a device, which are all that a search by name reads."""

    name: Text
    vendor: Text | None = None
    kind: Kind = "accelerator"
    architecture: Text | None = None
    names: list[Text] = []
    reported: list[Text] = []  # exact strings of drivers and frameworks
    part_of: Package | None = None


class Device(Heading, kw_only=True, forbid_unknown_fields=True):
    note: Text | None = None
    unit: Text | None = None
    units: Amount | None = None
    geforce: bool | None = None  # has a GeForce's tensor rates; by default, its name tells
    unsupported: list[Text] = []
    clocks: Annotated[list[Clock], Meta(max_length=32)] = []
    memory: Memory | None = None
    power: Power | None = None
    link: Link | None = None
    mig: Mig | None = None
    rates: dict[str, Rate] = {}
    claims: dict[str, dict[str, Text | Claim]] = {}  # by source, then by ceiling
    known: list[Known] = []
    sources: dict[str, Document] = {}


class CpuMatch(StrictTable, kw_only=True):
    """Fits a CPU if every key that is given does."""

    vendor: Text | None = None
    family: int | None = None
    models: list[int | tuple[int, int]] = []  # a pair is a range, with both its ends
    brand: Text | None = None  # whole words of the brand string
    core_class: Literal["performance", "mid", "efficiency", "low-power"] | None = None


class L2Path(Fact, kw_only=True):
    """The path from L2 to L1."""

    read_bytes: Number  # per cycle: its peak, and not what a loop sustains
    shared: bool = False  # by the cores of a cluster


class CoreDesign(Fact, kw_only=True):
    vector_bits: Whole  # the widest registers that the rates assume
    load_bytes: Number | None = None  # L1, per cycle
    store_bytes: Number | None = None
    fma_pipes: dict[int, Whole] = {}  # FMAs per cycle by register bits, below vector_bits
    l2: L2Path | None = None
    complexes: bool = False  # its cores come in groups, each with an L3 and a link to memory
    match: list[CpuMatch] = []


class ChipDesign(StrictTable, kw_only=True):
    name: Text
    vendor: Text
    unit: Text
    matrix_engine: Text = "matrix engine"
    compute_capabilities: list[Text] = []
    rates: dict[str, Rate] = {}
    geforce: dict[str, Rate] = {}  # what GeForce cards have in place of these
    cpu: CoreDesign | None = None
    sources: dict[str, Document] = {}
