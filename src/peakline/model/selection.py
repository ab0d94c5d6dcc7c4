"""Which of a machine's ceilings answers a question, and on which basis."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar, get_args

from peakline.model.arguments import as_flag, as_text
from peakline.model.ceiling import Basis, Ceiling, Engine, kind_of, label_of, value_of
from peakline.model.dtypes import parse_dtype
from peakline.model.errors import PeaklineError
from peakline.model.patterns import PATTERNS, Pattern
from peakline.model.text import quoted

PUBLISHED_FIRST: tuple[Basis, ...] = ("published", "derived", "measured")
MEASURED_FIRST: tuple[Basis, ...] = ("measured", "published", "derived")
BASES: tuple[Basis, ...] = (*MEASURED_FIRST, "reported")  # the last is no bound, and no default

_Choice = TypeVar("_Choice", bound=str)


class HasCeilings(Protocol):
    name: str
    ceilings: list[Ceiling]


class CeilingValue(NamedTuple):
    ceiling: Ceiling
    basis: Basis
    value: float


def reading_of(ceiling: Ceiling, bases: Iterable[Basis] = MEASURED_FIRST) -> CeilingValue | None:
    """On the first of these bases that it has."""
    return next((CeilingValue(ceiling, b, v) for b in bases if (v := value_of(ceiling, b))), None)


def clock_of(peak: CeilingValue, *, tolerance: float | None = None) -> float | None:
    """The clock that a peak holds for. Documents seldom print it, but the parts imply it.

    With a tolerance it is the parts' own clock, and None unless they give the figure at it.
    """
    own: float | None = getattr(getattr(peak.ceiling, peak.basis), "clock", None)
    derived = peak.ceiling.derived
    if own or peak.basis != "published" or not (derived and derived.clock):
        return own
    if tolerance is None:
        return derived.clock * peak.value / derived.value
    return derived.clock if abs(derived.value / peak.value - 1) <= tolerance else None


def parse_choice(text: object, choices: Sequence[_Choice], noun: str) -> _Choice:
    for choice in choices:
        if choice == str(text).strip().lower():
            return choice
    raise PeaklineError(f"unknown {noun} {quoted(text)}: use one of {', '.join(choices)}")


def parse_engine(text: object) -> Engine:
    engines: tuple[Engine, ...] = get_args(Engine)
    return parse_choice(text, engines, "engine")


def parse_pattern(text: object) -> Pattern | None:
    return None if text is None else parse_choice(text, list(PATTERNS), "pattern")


def parse_basis(text: object) -> Basis | None:
    return None if text is None else parse_choice(text, BASES, "basis")


def main_ceilings(machine: HasCeilings) -> list[Ceiling]:
    """The ceilings of the whole machine: no variants, and of each only the most threads."""
    plain = [ceiling for ceiling in machine.ceilings if ceiling.variant is None]
    most = {kind_of(each): each.threads for each in sorted(plain, key=lambda c: c.threads or 0)}
    return [ceiling for ceiling in plain if ceiling.threads in (None, most[kind_of(ceiling)])]


def select_peak(
    machine: HasCeilings,
    dtype: object,
    *,
    engine: str | None = None,
    sparse: bool = False,
    basis: str | None = None,
    prefer: Sequence[Basis] = PUBLISHED_FIRST,
) -> CeilingValue:
    """With no engine, fp64 and fp32 mean the vector engine and other types the faster one."""
    name, sparse = parse_dtype(dtype), as_flag(sparse, "sparse")
    if engine is not None:
        engine = parse_engine(engine)
    elif name in ("fp64", "fp32") and not sparse:
        engine = "vector"
    compute = [ceiling for ceiling in main_ceilings(machine) if ceiling.kind == "compute"]
    fitting = [c for c in compute if c.sparse == sparse and engine in (None, c.engine)]
    matches = [ceiling for ceiling in fitting if ceiling.dtype == name]
    if not matches and name == "fp32" and engine != "vector":
        matches = [ceiling for ceiling in fitting if ceiling.dtype == "tf32"]
    wanted = " ".join(filter(None, ("sparse" if sparse else None, name, engine, "peak")))
    if not matches:
        raise _lacking(machine, wanted, compute)
    # The engine is chosen before the basis, or a slower engine with a preferred basis would win.
    fastest = max(matches, key=lambda c: max(value_of(c, each) or 0 for each in PUBLISHED_FIRST))
    same_engine = [ceiling for ceiling in matches if ceiling.engine == fastest.engine]
    return _read(machine, wanted, [same_engine if basis is None else matches], basis, prefer)


def select_bandwidth(
    machine: HasCeilings,
    level: str = "dram",
    *,
    pattern: str | None = None,
    basis: str | None = None,
    prefer: Sequence[Basis] = MEASURED_FIRST,
) -> CeilingValue:
    """With no pattern it is the triad's or, where there is none, the fastest pattern's."""
    level = as_text(level, "level").strip().lower()
    pattern = parse_pattern(pattern)
    bandwidths = [ceiling for ceiling in main_ceilings(machine) if ceiling.kind == "bandwidth"]
    matches = [
        c for c in bandwidths if c.level == level and c.pattern in (pattern or c.pattern, None)
    ]
    wanted = " ".join(filter(None, (level.upper(), pattern, "bandwidth")))
    if not matches:
        raise _lacking(machine, wanted, bandwidths)
    exact = [ceiling for ceiling in matches if ceiling.pattern == (pattern or "triad")]
    return _read(machine, wanted, [exact, matches], basis, prefer)


def _read(
    machine: HasCeilings,
    wanted: str,
    tiers: list[list[Ceiling]],
    basis: str | None,
    prefer: Sequence[Basis],
) -> CeilingValue:
    """The highest value of the first basis, then of the first tier, that has any."""
    for each in prefer if basis is None else [parse_choice(basis, BASES, "basis")]:
        for tier in tiers:
            if found := [CeilingValue(c, each, rate) for c in tier if (rate := value_of(c, each))]:
                return max(found, key=lambda one: one.value)
    present = [each for each in prefer if any(value_of(c, each) for c in tiers[-1])]
    remedy = f"use the {' or '.join(present)} basis" if present else "measure it on the device"
    missing = wanted if basis is None else f"{basis} {wanted}"
    raise PeaklineError(f"the {missing} of {machine.name} is unavailable: {remedy}")


def _lacking(machine: HasCeilings, wanted: str, present: Iterable[Ceiling]) -> PeaklineError:
    labels = ", ".join(dict.fromkeys(label_of(ceiling) for ceiling in present))
    remedy = f"choose from {labels}" if labels else "measure it, or use a machine that has one"
    return PeaklineError(f"{machine.name} has no {wanted}: {remedy}")
