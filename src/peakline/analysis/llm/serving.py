"""A model that is served in one layout: its fit, its ceilings and its expected speed."""

from peakline.analysis.llm.expectation import Expected, expect
from peakline.analysis.llm.layout import Layout, Layouts
from peakline.analysis.llm.plans import MachineLimits, Plan, Verdict
from peakline.analysis.llm.work import Group, LeastTime
from peakline.analysis.roofs.roof import Roof


class Serving:
    """On `count` devices, or else on just those of the layout."""

    def __init__(self, layouts: Layouts, layout: Layout, count: int | None = None) -> None:
        self.layouts, self.layout, self.devices = layouts, layout, layouts.devices
        self.count, self.group = count or layout.devices, Group(layouts, layout.tensor)
        self.largest_batch = layouts.largest_batch(layout)

    @property
    def roofs(self) -> list[Roof]:
        return [self.devices.memory, *self.group.peaks, *filter(None, [self.group.link])]

    def least_token_time(self, batch: float) -> LeastTime:
        """A token passes through every stage, so a pipeline at best shares out the users."""
        lanes = self.layout.pipeline * self.layout.replicas
        return self.group.least_time("decode", max(batch / lanes, 1))

    def least_prefill_time(self) -> LeastTime:
        """The stages can work on the parts of one prompt at once."""
        seconds, bound = self.group.least_time("prefill", 1)
        return LeastTime(seconds / self.layout.pipeline, bound)

    def expected(self, batch: int) -> Expected | None:
        return expect(self.group, self.layout, batch, self.count)

    def plan(self, batch: int) -> Plan:
        largest = self.largest_batch
        plan = Plan(
            machine=self.devices.machine.id,
            batch=batch,
            fits=None if largest is None else batch <= largest,
            memory_bytes=self.layouts.memory_bytes(self.layout, batch),
            layout=self.layout,
        )
        if largest != 0:
            plan.prefill_seconds, plan.prefill_bound = self.least_prefill_time()
        if plan.fits is not False:
            seconds, plan.bound = self.least_token_time(batch)
            plan.decode_tokens_per_second = batch / seconds
            plan.expected = self.expected(batch)
            if reached := self.devices.choices.tokens_per_second:
                plan.share_of_ceiling = reached / plan.decode_tokens_per_second
                plan.verdict = _verdict(reached, plan.expected) if plan.expected else None
        return plan

    def limits(self) -> MachineLimits:
        devices, turning = self.devices, self.group.compute_bound_batch
        fullest = self.plan(self.largest_batch) if self.largest_batch else None
        return MachineLimits(
            machine=devices.machine.id,
            name=devices.machine.name,
            count=devices.count,
            capacity=devices.capacity and devices.capacity * devices.count,
            largest_batch=self.largest_batch,
            roofs=self.roofs,
            server=devices.server,
            layout=self.layout,
            largest_batch_tokens_per_second=fullest.decode_tokens_per_second if fullest else None,
            expected=fullest.expected if fullest else None,
            compute_bound_batch=turning and turning * self.layout.pipeline * self.layout.replicas,
        )


def usual_throughput(expected: Expected) -> tuple[float, float]:
    """The range of a token's time, as tokens a second over all users."""
    tokens = expected.tokens_per_second * expected.seconds_per_token
    return tokens / expected.high, tokens / expected.low


def _verdict(reached: float, expected: Expected) -> Verdict:
    least, most = usual_throughput(expected)
    return "slow" if reached < least else "fast" if reached > most else "normal"
