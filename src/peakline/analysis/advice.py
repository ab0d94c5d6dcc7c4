"""What would help a kernel, or why it cannot be judged. report/roofline/advice.py has the words."""

from collections.abc import Iterator
from functools import lru_cache

from peakline.analysis.place.placement import NEAR_ROOF, Advice, Placement
from peakline.analysis.roofs.resolver import Roofs
from peakline.analysis.roofs.roof import GIVEN, Roof
from peakline.model.kernel import Operator, flops_by_width
from peakline.model.patterns import PLAIN_STORES

_NOISE = 1.05
_ALIKE = 0.9  # from this share of a lower roof on, a kernel is said to run at it
_SHORT_CALL = 20e-6  # a launch or a framework's dispatch takes a good part of this
_MOST = 0.5
_NOTABLE_WRITE_ALLOCATE = 0.1
_NOTABLE_GAIN = 1.2
_NOTABLE_WASTE = 1.5  # times the bytes that it uses
_MOST_WRITE_ALLOCATE = 2  # what it makes of the traffic of a kernel that only stores
_FASTER_DTYPE = 1.5
# For each dtype, the next ones to try, with the least loss of precision first.
_NARROWER = {"fp64": ("fp32",), "fp32": ("tf32", "bf16", "fp16"), "tf32": ("bf16", "fp16")}
_NARROWER |= {"bf16": ("fp8",), "fp16": ("fp8",)}
_BY_KIND = {
    "elementwise": "lone-elementwise",
    "copy": "only-copies",
    "generated": "slow-generated",
    "attention": "slow-attention",
    "experts": "slow-experts",
    "group": "slow-group",
}
# These say only that it is slower than its roof, or guess at code that the user does not own.
_VAGUE = ("below-roof", "like-plain-stores", "like-one-core", "like-variant")


def advise(kernel: Placement) -> list[Advice]:
    """The verdict first, and then what the kernel's own counts support."""
    if kernel.above_roof:
        return [_above_roof(kernel)]
    if kernel.given.incomplete or not (kernel.bound or kernel.level_unknown):
        return [_verdict(kernel)]
    if kernel.given.torch_operator:
        return [*_advise_operator(kernel, kernel.given.torch_operator), *_evidence(kernel)]
    if kernel.level_unknown:
        remedy = Advice("model-caches" if kernel.given.is_native else "give-dram-traffic")
        return [_what_traffic_shows(kernel), *_evidence(kernel), remedy]
    return [_verdict(kernel), *_evidence(kernel)]


def _verdict(kernel: Placement) -> Advice:
    share, given = kernel.share_of_roof, kernel.given
    if kernel.bound is None:
        return _unjudged(kernel)
    if share is None:
        return Advice(f"{kernel.bound}-bound")
    roof = (kernel.bound == "compute" and kernel.met.peak) or kernel.met.level.roof
    # Where its instructions were counted, what they show takes the place of guesses.
    guessing = not given.is_native
    if guessing and share > _NOISE and kernel.bound == "memory":
        patterns = kernel.met.level.patterns.items()
        if fast := sorted(name for name, p in patterns if p.value * _NOISE >= share * roof.value):
            return Advice("faster-pattern", {"roof": roof.label, "patterns": fast})
    if (ends := kernel.share_of_roof_range) and ends[0] < NEAR_ROOF <= ends[1]:
        return Advice("perhaps-at-roof", {"roof": roof.label, "least": ends[0], "most": ends[1]})
    if share >= NEAR_ROOF:
        return Advice(f"at-{kernel.bound}-roof", {"roof": roof.label})
    return _below_roof(kernel, roof, share)


def _below_roof(kernel: Placement, roof: Roof, share: float) -> Advice:
    given, guessing = kernel.given, not kernel.given.is_native
    theirs = kernel.met.roofs.reported(roof)
    if theirs and share * roof.value_at(given.clock) >= theirs.value / _NOISE:
        return Advice("as-reported", {"roof": roof.label, "share": theirs.value / roof.value})
    if guessing and (kernel.seconds or 0) < _SHORT_CALL * given.calls:
        return Advice("short-calls")
    for rule, lower in _lower_roofs(kernel.met.roofs, roof) if guessing else ():
        known = given.threads and rule == "like-one-core"
        if _ALIKE <= share * roof.value / lower.value <= _NOISE and not known:
            return Advice(rule, {"roof": roof.label, "lower": lower.label})
    return Advice("below-roof", {"roof": roof.label})


@lru_cache(maxsize=64)
def _lower_roofs(roofs: Roofs, roof: Roof) -> list[tuple[str, Roof]]:
    """A kernel that runs at one of these probably shares its limit."""
    variants, alone = roofs.variants_of(roof), roofs.one_core(roof)
    return [
        *(("like-plain-stores", each) for each in variants if each.variant == PLAIN_STORES),
        *([("like-one-core", alone)] if alone else []),
        *(("like-variant", each) for each in variants if roof.dtype),
    ]


def _unjudged(kernel: Placement) -> Advice:
    given = kernel.given
    if given.torch_operator and given.torch_operator.sent:
        return Advice("no-link")
    if kernel.is_only_timed and (why := given.incomplete or given.note):
        return Advice("not-counted" if given.incomplete else "only-timed", {"why": why})
    if given.incomplete:
        return Advice("incomplete", {"why": given.incomplete})
    if kernel.flops == kernel.bytes == 0:
        return Advice("no-work" if kernel.self_seconds is None else "no-work-of-its-own")
    if kernel.intensity is None and kernel.flops is None:
        return Advice("no-counts" if kernel.bytes is None else "no-flops")
    if kernel.peak is None:
        return Advice("no-peak", {"roof": " ".join(filter(None, (kernel.dtype, kernel.engine)))})
    return Advice("no-bytes")


def _above_roof(kernel: Placement) -> Advice:
    """The likely causes, from the shares of the peak and of the fastest pattern."""
    roofs, peak, level = kernel.met
    of_peak, of_level = (each / (kernel.seconds or 1) for each in kernel.least_seconds)
    rate = of_level * level.roof.value
    if max(of_peak, rate / level.fastest.value) <= _NOISE:
        return Advice("above-by-noise")
    if (ends := kernel.share_of_roof_range) and ends[0] <= 1:
        roof = peak if peak and of_peak > of_level else level.roof
        return Advice("perhaps-at-roof", {"roof": roof.label, "least": ends[0], "most": ends[1]})
    if peak and of_peak > _NOISE:
        faster = (each.label for each in roofs.dense_peaks if each.value >= of_peak * peak.value)
        return Advice("above-peak", {"roof": peak.label, "faster": next(faster, None)})
    # An update can beat the other patterns, but neither its own roof nor the memory's pins.
    may_update = "update" not in level.patterns and kernel.pattern in (None, "update")
    in_place = may_update and level.roof.basis in ("measured", GIVEN)
    figures = {"roof": level.fastest.label, "cache": [None, *roofs.levels_delivering(rate)][-1]}
    return Advice("above-bandwidth-or-update" if in_place else "above-bandwidth", figures)


def _what_traffic_shows(kernel: Placement) -> Advice:
    """For a kernel whose traffic at the outer levels is unknown."""
    known, roofs = (kernel.levels or [])[-1], kernel.met.roofs
    if not (kernel.seconds and known.bytes):
        return Advice("no-outer-traffic")
    rate = known.bytes / kernel.seconds
    figures = {"rate": rate, "level": known.level}
    enough = [known.level, *roofs.levels_delivering(rate)]
    if too_slow := [name for name in roofs.levels if name not in enough]:
        return Advice("served-by-caches", figures | {"cache": too_slow[0]})
    if kernel.only_moves_data and rate < _MOST * roofs.memory.value:
        return Advice("far-from-any-roof")
    share = rate / roofs.memory.value
    return Advice("any-level", figures | {"share": share, "roof": roofs.memory.label})


def _evidence(kernel: Placement) -> Iterator[Advice]:
    at_memory_roof = (kernel.share_of_roof or 0) >= NEAR_ROOF and kernel.bound == "memory"
    if kernel.traffic and kernel.bound == "memory" and not kernel.level_unknown:
        yield from _wasted_traffic(kernel, kernel.traffic)
    # Wider instructions also load faster from L1, but from no level beyond it.
    if kernel.given.flop_mix and not (at_memory_roof and kernel.level != "l1"):
        yield from _narrow_instructions(kernel, kernel.given.flop_mix)
    roofs, threads = kernel.met.roofs, kernel.given.threads
    if threads and roofs.cores and threads < roofs.cores and threads != roofs.choice.threads:
        figures = {"threads": threads, "cores": roofs.cores}
        own, whole = (r.level_named(kernel.level) for r in (roofs, roofs.on_threads(roofs.cores)))
        if not at_memory_roof:
            yield Advice("idle-cores", figures)
        elif (gain := whole.roof.value / own.roof.value) >= _NOTABLE_GAIN:
            yield Advice("idle-bandwidth", figures | {"factor": gain})


def _wasted_traffic(kernel: Placement, traffic: dict[str, float]) -> Iterator[Advice]:
    allocated, moved = kernel.given.write_allocate, kernel.bytes or 0.0
    may_hold_fetches = allocated is None and not kernel.given.is_native
    least = _NOTABLE_WASTE * (_MOST_WRITE_ALLOCATE if may_hold_fetches else 1)
    if (used := traffic.get("l1")) and moved >= least * used:
        yield Advice("unused-lines", {"level": kernel.level, "factor": moved / used})
    fetched, dram = (allocated or {}).get("dram", 0.0), traffic.get("dram")
    if kernel.level == "dram" and dram and fetched >= _NOTABLE_WRITE_ALLOCATE * dram:
        yield Advice("write-allocate", {"share": fetched / dram})


def _narrow_instructions(kernel: Placement, mix: dict[str, dict[str, float]]) -> Iterator[Advice]:
    if kernel.only_moves_data:
        return
    widths = flops_by_width(mix)
    total, widest = widths.total(), kernel.met.roofs.vector_bits(kernel.met.peak)
    narrow = {w: n for w, n in widths.items() if w.isdecimal() and int(w) < (widest or 0)}
    if widths["scalar"] >= _MOST * total:
        yield Advice("scalar", {"portion": widths["scalar"] / total, "widest": widest})
    elif narrow and sum(narrow.values()) + widths["scalar"] >= _MOST * total:
        width = max(narrow, key=narrow.__getitem__)
        figures = {"portion": narrow[width] / total, "bits": int(width), "widest": widest}
        yield Advice("narrow-vectors", figures)


def _advise_operator(kernel: Placement, operator: Operator) -> Iterator[Advice]:
    """For one of PyTorch's operators, whose kernel its user does not write."""
    verdict = _verdict(kernel)
    is_slow = verdict.rule in _VAGUE
    if operator.sent and kernel.share_of_roof is not None:
        figures = {"rate": kernel.bandwidth}
        is_full = verdict.rule == "at-memory-roof"
        yield Advice("at-link-roof") if is_full else Advice("slow-collective", figures)
    elif operator.run:
        yield from [] if is_slow or verdict.rule == "short-calls" else [verdict]
        yield Advice("fuse-run", {"operators": list(operator.run)})
    elif verdict.rule == "short-calls" and kernel.given.device != "cpu":
        yield Advice("short-launches")
    else:
        yield Advice(_why_slow(kernel, operator)) if is_slow else verdict
    if kernel.bound == "compute" and operator.kind != "group":
        yield from _faster_dtype(kernel, operator, verdict.rule == "at-compute-roof")


def _why_slow(kernel: Placement, operator: Operator) -> str:
    peak = kernel.met.peak
    if kernel.bound == "compute" and peak and peak.assumptions:
        return "unknown-peak"
    if operator.channels_first:
        return "channels-first"
    return _BY_KIND.get(operator.kind, "little-reuse" if kernel.bound == "memory" else "slow-shape")


def _faster_dtype(kernel: Placement, operator: Operator, at_roof: bool) -> Iterator[Advice]:
    roofs, own, _ = kernel.met
    if not own or own.dtype != kernel.given.dtype:
        return
    for dtype in _NARROWER.get(str(own.dtype), ()):
        # Quantising is a large step, and the switch for tf32 governs only products.
        if (dtype == "fp8" and not at_roof) or (dtype == "tf32" and operator.kind != "product"):
            continue
        peak = roofs.own_peak(dtype, None)
        if peak and (factor := peak.value / own.value) >= _FASTER_DTYPE:
            figures = {"roof": own.label, "faster_peak": peak.label, "factor": factor, "how": dtype}
            yield Advice("faster-dtype", figures)
            return
