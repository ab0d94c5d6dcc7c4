"""Whether a model fits each machine, and how fast it is served there."""

from collections.abc import Iterator
from math import ceil

from rich.console import Group, RenderableType

from peakline.analysis.llm.plans import MachineLimits, Offload, Plan, Shortfall
from peakline.analysis.llm.result import ModelAnalysis
from peakline.analysis.llm.serving import Serving, usual_throughput
from peakline.derive.totals import member_noun
from peakline.model.formatting import format_share, format_time
from peakline.model.options import option
from peakline.model.text import counted
from peakline.report.llm import words
from peakline.report.llm.words import NO_FIT, figures, rate, rough, size
from peakline.report.roofs import marks_legend, roof_figure
from peakline.report.terminal import column, hanging, headed, plain

_VERDICTS = {"slow": "slower than normal", "normal": "normal", "fast": "faster than normal"}


def serving_blocks(analysis: ModelAnalysis) -> Iterator[RenderableType]:
    for serving, limits in zip(analysis.servings, analysis.machines, strict=True):
        plans = [serving.plan(batch) for batch in sorted(analysis.batches)]
        first, *others = _answer(serving, limits, plans)
        yield Group(plain(first, "bold"), *map(plain, others))
    if running := [each for each in analysis.servings if each.largest_batch != 0]:
        yield _speeds(analysis, running)
        yield _machines(running)


def _answer(serving: Serving, limits: MachineLimits, plans: list[Plan]) -> Iterator[str]:
    """Of the largest batch that fits."""
    name, smallest = limits.machine, plans[0]
    layout = words.layout_words(serving.layout, limits.count, member_noun(serving.devices.machine))
    layout = f", {layout}" * (limits.count > 1)
    if limits.shortfall:
        yield from _no_fit(serving, limits, limits.shortfall, smallest, layout)
        return
    plan = [each for each in plans if each.fits is not False][-1]
    if plan.fits is None:
        yield f"It may fit {name}{layout}, but the size of that memory is unknown."
    else:
        beyond = "" if plans[-1].fits else f" up to batch {limits.largest_batch:,}"
        yield f"It fits {name}{beyond}{layout}."
    most = rate((plan.decode_tokens_per_second or 0) / plan.batch)
    users = "one user" if plan.batch == 1 else f"each of {plan.batch:,} users"
    if expected := plan.expected:
        likely = rough(1 / expected.seconds_per_token)
        yield f"Expect about {likely} tokens/s for {users}; the ceiling is {most}."
    else:
        yield f"The ceiling is {most} tokens/s for {users}; real servers are slower."
    yield from (_judged(each, serving) for each in plans if each.share_of_ceiling)


def _judged(plan: Plan, serving: Serving) -> str:
    reached = rate(serving.devices.choices.tokens_per_second)
    yours, share = f"Your {reached} tokens/s at batch {plan.batch:,}", plan.share_of_ceiling or 0
    if share > 1:
        return f"{yours} is above the ceiling, so that run differs from this one."
    if not (plan.verdict and plan.expected):
        return f"{yours} is {format_share(share)} of the ceiling."
    least, most = map(rate, usual_throughput(plan.expected))
    return (
        f"{yours} is {_VERDICTS[plan.verdict]}: most runs reach {least} to {most}. "
        f"It is {format_share(share)} of the ceiling."
    )


def _no_fit(
    serving: Serving, limits: MachineLimits, shortfall: Shortfall, plan: Plan, layout: str
) -> Iterator[str]:
    devices, largest = serving.devices, limits.largest_batch
    usable = (devices.capacity or 0) * serving.layout.devices
    if largest:
        yield f"Batch {plan.batch:,} {NO_FIT} {limits.machine}: it holds {largest:,}{layout}."
    else:
        yield (
            f"It {NO_FIT} {limits.machine}: batch {plan.batch:,} needs {size(plan.memory_bytes)}, "
            f"and {size(usable)} are usable."
        )
    if shortfall.larger_variant:
        yield "That size was assumed: it fits the variant with more memory."
    remedies = []
    if shortfall.weights:
        remedies.append(f"with {option('weights', shortfall.weights)}")
    if shortfall.count and devices.node > 1 and not shortfall.larger_variant:
        remedies.append(f"on {counted(shortfall.count, f'such {member_noun(devices.machine)}')}")
    if serving.layouts.memory_bytes(serving.layout, 0) < usable:
        remedies.append("at a shorter context")
    if remedies:
        yield f"It fits {', or '.join(remedies)}."
    if shortfall.share:
        share = option("capacity", f"{ceil(100 * shortfall.share)}%")
        yield f"It also fits if the server is set to keep less for itself: see {share}."
    has_host = devices.server == "llama.cpp" and not (devices.is_cpu or devices.is_mac)
    if shortfall.offload:
        yield _offloaded(shortfall.offload)
    elif has_host and not largest and serving.layouts.sequence_bytes(1) < usable:
        yield "Add your CPU as a MACHINE, for the ceiling with the rest in its memory."


def _offloaded(offload: Offload) -> str:
    moved = counted(offload.layers, "layer") if offload.layers else "the embeddings"
    moved = f"the experts of {moved}" if offload.moved == "experts" else moved
    if offload.fits is False:
        return f"The rest, {size(offload.host_bytes)}, {NO_FIT} the memory of {offload.host}."
    return (
        f"With {moved} ({size(offload.host_bytes)}) in the memory of {offload.host}, one user "
        f"gets at most {rate(offload.decode_tokens_per_second)} tokens/s."
    )


def _speeds(analysis: ModelAnalysis, servings: list[Serving]) -> RenderableType:
    priced, several = any(each.devices.price for each in servings), len(analysis.servings) > 1
    rows = []
    for serving in servings:
        batches = sorted({*analysis.batches, *filter(None, [serving.largest_batch])})
        rows += [[serving.devices.machine.id]] * several
        for plan in map(serving.plan, batches):
            ceiling = plan.decode_tokens_per_second
            label = "largest" if plan.batch == serving.largest_batch else "batch" * several
            per_user, *in_all = words.expected_cells(plan.expected, priced)
            rows.append(
                [
                    "  " * several + f"{label} {plan.batch}".strip(),
                    size(plan.memory_bytes),
                    per_user if ceiling else NO_FIT,
                    *in_all,
                    rate(ceiling and ceiling / plan.batch),
                    rate(ceiling),
                    *[plan.bound or ""] * (not priced),
                ]
            )
    columns = [
        column("" if several else "batch"),
        figures("memory"),
        figures("expected", "per user"),
        figures("in all"),
        *[figures("cost per", "million")] * priced,
        figures("ceiling", "per user"),
        figures("in all"),
        *[figures("bound", "by")] * (not priced),
    ]
    title = f"Generated tokens a second, with {words.lengths(analysis.choices)}"
    return Group(plain(title, "bold"), headed(rows, *columns))


def _machines(servings: list[Serving]) -> RenderableType:
    rows = []
    for serving in servings:
        devices, (seconds, bound) = serving.devices, serving.least_prefill_time()
        roofs = [f"{roof.label} {roof_figure(roof)}" for roof in serving.roofs]
        if devices.capacity:
            installed = (
                f" of {size(devices.installed * devices.count)}" if devices.installed else ""
            )
            roofs.insert(0, f"{size(devices.capacity * devices.count)} usable{installed}")
        bases = " and ".join(dict.fromkeys(roof.basis for roof in serving.roofs))
        first = f"the first token takes at least {format_time(seconds)} ({bound}-bound)"
        rows += [(devices.machine.id, first), ("", f"{', '.join(roofs)} ({bases})")]
    legend = "   ".join(marks_legend(roof for each in servings for roof in each.roofs))
    return Group(hanging(*rows), *[plain(legend, "dim")] * bool(legend))
