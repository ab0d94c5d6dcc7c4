"""The words for each rule of analysis/advice.py and analysis/limits.py."""

from collections.abc import Callable
from typing import Any

from peakline.analysis.place.placement import Advice
from peakline.model.formatting import format_number, format_quantity, format_share
from peakline.model.options import command
from peakline.report.roofline.kernel_names import short_name

_TIMER = "the timer stopped before the device had finished"
_WORDS = {
    "memory-bound": "Memory-bound: fewer bytes or more bandwidth help; more compute does not.",
    "compute-bound": "Compute-bound: less work or more compute help; more bandwidth does not.",
    "at-memory-roof": "At the {roof} roof: only moving fewer bytes helps, so fuse kernels, block "
    "for the cache, or use a smaller dtype.",
    "at-compute-roof": "At the {roof} roof: only less work, or a faster dtype or engine, helps.",
    "perhaps-at-roof": "Perhaps at the {roof} roof: the roof is so uncertain that the kernel "
    "reaches between {least} and {most} of it.",
    "as-reported": "It already reaches what others do: their benchmarks get {share} of this "
    "{roof} roof, so tuning will gain little.",
    "below-roof": "Below the {roof} roof.",
    "short-calls": "A call takes under 20 µs, so its overhead counts: batch or fuse calls.",
    "like-plain-stores": "About the {roof} rate with plain stores, as compilers emit them: "
    "non-temporal stores, or fewer bytes, would help.",
    "like-one-core": "About one core's {roof} rate: if it runs on one core, use all of them.",
    "like-variant": "About the {lower} rate: it may have the same limit.",
    "faster-pattern": "Faster than the {roof}, as {patterns} can be: if that is what it does, "
    "name it as the kernel's pattern.",
    "above-by-noise": "Above the roof by at most 5%: timing noise or a higher clock is likely.",
    "above-peak": "Above the {roof} roof: either it ran {faster}, or its FLOP are overcounted, "
    f"or {_TIMER}.",
    "above-bandwidth": "Above the {roof} roof: either its data came from {cache}, or its bytes "
    f"are overcounted, or {_TIMER}.",
    "above-bandwidth-or-update": "Above the {roof} roof: either its data came from {cache}, or it "
    "updates in place (which this roof does not cover), or its bytes are overcounted, or "
    f"{_TIMER}.",
    # Kernels without a verdict
    "no-work": "It has no FLOP and moves no bytes: any time that it takes is overhead.",
    "no-work-of-its-own": "It has no work of its own: its time outside the regions inside it is "
    "overhead.",
    "only-timed": "Not judged, as only its time is known: {why}.",
    "not-counted": "Not judged, as its work could not be counted: {why}.",
    "incomplete": "Not judged, as its counts are incomplete: {why}.",
    "no-counts": "Not judged: its FLOP and bytes are unknown.",
    "no-flops": "Not judged: its FLOP are unknown.",
    "no-bytes": "Not judged: its bytes are unknown.",
    "no-peak": "Not judged: this machine has no {roof} peak.",
    # Kernels whose traffic at the outer levels is unknown
    "no-outer-traffic": "Its traffic at the outer levels is unknown.",
    "served-by-caches": "It moves {rate} through {level}, more than {cache} delivers, so some of "
    "its data comes from a nearer cache.",
    "any-level": "It moves {rate} through {level}, which is {share} of the {roof} rate, so its "
    "data may come from a cache or from DRAM.",
    "far-from-any-roof": "It has no FLOP and is far from every bandwidth, so no roof shows what "
    "limits it.",
    "model-caches": "To find the level that bounds it, use {run_with_caches}.",
    "give-dram-traffic": "To find the level that bounds it, give its DRAM traffic too "
    "(bytes_dram).",
    "no-link": "Not judged: the speed of this machine's link between devices is unknown.",
    # PyTorch's operators
    "fuse-run": "One of {operators} in a row, each of which passes over the same data: fuse them, "
    "as torch.compile does.",
    "lone-elementwise": "It does little with each element that it moves: fuse it with the "
    "operator before or after it, as torch.compile can.",
    "only-copies": "It only copies or fills memory: look for a .contiguous(), .to(), cat or pad "
    "that could go.",
    "slow-generated": "Already fused, yet slower than its bytes need: strided access, costly "
    "functions such as exp, or fresh memory may be why.",
    "short-launches": "A call takes under 20 µs, too little to fill the device: use a larger "
    "batch, or fuse calls.",
    "little-reuse": "It does too few FLOP on each byte to be bound by compute: a larger batch, or "
    "operands in a smaller dtype, would help.",
    "channels-first": "Its images are stored channels first, and the fastest kernels read "
    "them channels last: try .to(memory_format=torch.channels_last) on model and input.",
    "slow-shape": "The library's kernel does not reach the peak at this shape: torch.compile's "
    "mode max-autotune tries others.",
    "unknown-peak": "The peak of its own dtype is unknown, so it may be nearer to its limit or "
    "further from it than this shows.",
    "slow-attention": "This attention kernel is slow for these lengths: try another attention "
    "backend, or more tokens in a step.",
    "slow-experts": "Each expert gets only some of the tokens, and routing takes time "
    "too: try more tokens in a step, or another kernel for the experts.",
    "slow-group": "Its operators differ, so no one cause holds: put the profile itself on the "
    "roofline to see each.",
    "at-link-roof": "At the speed of the link: only sending less, or overlapping it with other "
    "work, helps.",
    "slow-collective": "Slower than the link's {rate}, as its time includes latency and waiting "
    "for the slowest device: send fewer and larger messages, or overlap them with work.",
    "faster-dtype": "This machine's {faster_peak} peak is {factor} × its {roof} peak: {how}, if "
    "the precision is enough.",
    # What its counts show
    "scalar": "{portion} of its FLOP are scalar{widest}: vectorise.",
    "narrow-vectors": "{portion} of its FLOP are in {bits}-bit vectors{widest}: compile for this "
    "CPU and its full width.",
    "idle-cores": "It runs on {threads} of {cores} cores.",
    "idle-bandwidth": "It runs on {threads} of {cores} cores, and all of them have {factor} × "
    "that bandwidth.",
    "write-allocate": "{share} of its DRAM traffic is write-allocate: non-temporal stores, or "
    "updating in place, avoid that.",
    "unused-lines": "Its {level} traffic is {factor} × what it loads and stores, so it uses "
    "little of each cache line: access memory in order.",
    # The loops of a native program
    "at-peak": "It runs near the peak: only fewer FLOP, or a smaller dtype, would gain more.",
    "at-level": "The bandwidth of {level} limits it. To gain more than is shown it must move "
    "fewer bytes: fuse it with a neighbour, block it for a nearer cache, or use a smaller dtype.",
    "plain-stores": "The bandwidth of DRAM limits it, and it fetches lines only to overwrite "
    "them: use non-temporal stores, or update in place. To gain more, fuse or block loops.",
    "misaligned": "The bandwidth of L1 limits it, and many of its vectors lie across two cache "
    "lines: align the arrays, and their rows, to 64 bytes.",
    "wasted-lines": "It fills the bandwidth of {level} with cache lines of which it uses little: "
    "swap loops or change the layout, so that it reads and writes memory in order.",
    "chain": "Each turn waits for the one before: keep several independent sums or chains. For a "
    "plain sum, -ffast-math or '#pragma omp simd reduction' does that.{strided}",
    "divider": "Divides and square roots take its time: multiply by a reciprocal that is computed "
    "once, or vectorise them, as -ffast-math may.{strided}",
    "chained-divides": "Divides take its time, and each turn also waits for the one before. Mend "
    "both: multiply by a reciprocal, and keep several sums, as -ffast-math may.{strided}",
    "scalar-issue": "The core is busy with scalar instructions: vectorise the loop. The compiler "
    "says what prevents that (-fopt-info-vec-missed, -Rpass-missed=loop-vectorize).{strided}",
    "narrow-issue": "The core is busy with narrow vectors, and has {bits}-bit ones: compile with "
    "-march=native -mprefer-vector-width={bits}.{strided}",
    "vector-issue": "The core is busy with the instructions around the arithmetic: unroll the "
    "loop, and lay the data out so that it needs no gathers or shuffles.{strided}",
    "integer-issue": "The core is busy with integer work or copies: do less of it in each turn, "
    "or vectorise it.{strided}",
    "strided-loads": "It waits for loads at a long stride: swap loops or change the layout, so "
    "that it reads memory in order.",
    "scattered-loads": "It waits for loads from scattered addresses: sort or pack the data so "
    "that neighbours share a cache line, prefetch it, or use huge pages.",
    "short-streams": "It waits for memory although it reads in order, as happens when its streams "
    "are short or many: fuse or block loops so that the data is still in a cache, or prefetch it.",
    "branches": "The CPU cannot foresee its branches: compute both sides and select one, or sort "
    "the data.{strided}",
    "denormals": "Denormal numbers slow it: flush them to zero, as linking with -ffast-math "
    "does, or rescale the data.{strided}",
    "library": "This is a library's code, reached from {callers}: call it less often, give "
    "it more data in each call, or link a faster library.",
    "unexplained": "Neither the core nor a bandwidth explains most of its time. TLB misses, data "
    "that threads share, or another program on the core may.",
    "not-replayed": "No roof explains its time, and it could not be replayed to find what does. A "
    "longer run gives more chances.",
    "page-faults": "The system spends this time mapping fresh memory. If arrays are freed and "
    "allocated again in each step, keep them instead. Else use huge pages.",
    "imbalance": "The busiest of its {count} threads or ranks works {factor} times as long as "
    "their mean: divide the work evenly, as with schedule(dynamic).",
}
_HOW_TO_USE = {
    "fp32": "use .float()",
    "tf32": 'call torch.set_float32_matmul_precision("high")',
    "bf16": "use torch.autocast with torch.bfloat16",
    "fp16": "use torch.autocast with torch.float16",
    "fp8": "quantise the products to fp8",
}
_NAMED_OPERATORS = 5
_NAME_LENGTH = 30
# How each figure is written, by its name.
_FIGURES: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("share", "least", "most"), format_share),
    "portion": lambda share: "All" if format_share(share) == "100%" else format_share(share),
    "rate": lambda rate: format_quantity(rate, "B/s", 3),
    "factor": lambda factor: format_number(factor, 2),
    "level": str.upper,
    "cache": lambda level: level.upper() if level else "a cache",
    "patterns": " or ".join,
    "faster": lambda peak: f"as {peak}" if peak else "in a faster dtype or engine",
    "widest": lambda bits: f", and the peak needs {bits}-bit vectors" if bits else "",
    "threads": lambda threads: "one" if threads == 1 else str(threads),
    "operators": lambda run: f"{len(run)} elementwise operators ({_first_few(run)})",
    "how": lambda dtype: _HOW_TO_USE[dtype],
    "why": lambda text: text.rstrip("."),
    "callers": lambda names: (
        " and ".join(short_name(each, _NAME_LENGTH) for each in names) or "the program"
    ),
    "strided": lambda is_so: " Its long stride may limit it next: read memory in order." * is_so,
}


def _first_few(names: list[str]) -> str:
    return ", ".join([*names[:_NAMED_OPERATORS], *(["..."] if names[_NAMED_OPERATORS:] else [])])


def advice_text(advice: Advice) -> str:
    figures = {name: _FIGURES.get(name, str)(value) for name, value in advice.figures.items()}
    if advice.rule == "model-caches":
        figures["run_with_caches"] = command("run", cache=True)
    return _WORDS[advice.rule].format_map(figures)


def loop_advice(rule: str, figures: dict[str, Any]) -> str:
    return advice_text(Advice(rule, figures))
