"""What a machine is compared with: runs of like machines, or peaks on paper.

A host may put a virtual machine's cores on one link to memory or on several, which changes all-core
DRAM by up to a factor of two. The time to pass a cache line between the cores tells which it did.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import log2
from statistics import median, median_high
from typing import NamedTuple

from msgspec.structs import replace

from peakline.analysis.health.nodes import (
    DRAM,
    DRAM_TRIAD,
    Figure,
    Node,
    PaperValue,
    folded,
    group_alike,
    summarize,
)
from peakline.analysis.health.result import Against
from peakline.model.ceiling import CeilingKind, kind_of
from peakline.model.errors import PeaklineError
from peakline.model.hardware import read_hardware
from peakline.model.machine import Machine
from peakline.model.options import option
from peakline.model.selection import main_ceilings

_TYPICAL_DRAM_SHARE = 0.8
_STEPS_PER_OCTAVE = 4  # times to pass a line are rounded, so that a large fleet needs few medians
_LIKE_STEPS = 3  # within a factor of about 1.7
_PLACEMENT_GAIN = 2.0  # the most that a second link adds
_ONE_LINK_SCALING = 1.3  # on one link, all cores get hardly more than one does
_NEARLY_ALL = 0.9  # of the rate of runs that were apart: a run that reaches it needs no excuse


class Expected(NamedTuple):
    """What a reference expects of one machine, by ceiling."""

    required: Mapping[str, Figure]  # what a loss is counted from
    typical: Mapping[str, Figure]  # what a healthy machine measures, to find the cause from
    nearer: Collection[str] = ()  # less is required, as the cores were nearer than the reference's
    perhaps_nearer: Collection[str] = ()  # likewise, but a run does not record its placement


class Peaks:
    """A healthy share of a datasheet's peaks or, without one, of a machine's own derived values."""

    def __init__(self, datasheet: Mapping[CeilingKind, PaperValue] | None = None) -> None:
        self.against: Against = "derived" if datasheet is None else "baseline"
        self.runs: Sequence[Node] = ()
        self._datasheet = datasheet

    def expected(self, node: Node) -> Expected:
        required, typical = {}, {}
        for ceiling, figure in node.figures.items():
            role, peak = figure.role, figure.derived
            if self._datasheet is not None:
                peak = self._datasheet.get(role.kind) if role.main else None
            if peak and figure.healthy_share:
                usual = _TYPICAL_DRAM_SHARE if role.level == "dram" else 1.0
                typical[ceiling] = Figure(role=role, value=usual * peak.value, clock=peak.clock)
                required[ceiling] = Figure(role=role, value=figure.healthy_share * peak.value)
        return Expected(required, typical)

    def lacking(self, node: Node) -> set[str]:
        """A datasheet has more peaks than a run measures, but its memory must be checked."""
        measured = any(figure.role.level == "dram" for figure in node.figures.values())
        return {"dram-triad"} if DRAM in (self._datasheet or ()) and not measured else set()


class Runs:
    """The median of like runs. A group's include the machine that is judged; a baseline's don't."""

    def __init__(self, runs: Sequence[Node], against: Against) -> None:
        self.runs, self.against, self._peers = runs, against, against == "group"
        self._columns: dict[str, list[Figure]] = defaultdict(list)
        for run in runs:
            for ceiling, figure in run.figures.items():
                self._columns[ceiling].append(figure)
        medians = {ceiling: self._median(column) for ceiling, column in self._columns.items()}
        self._typical = {ceiling: figure for ceiling, figure in medians.items() if figure}
        self._usual = _usual_ceilings(runs)
        self._one_core = _one_core_twins(self._typical)
        self._placed: dict[tuple[str, int], Figure | None] = {}

    def expected(self, node: Node) -> Expected:
        if not node.virtual:
            return Expected(self._typical, self._typical)
        typical, nearer, perhaps, brief = dict(self._typical), [], [], {}
        for ceiling in self._one_core.keys() & node.figures.keys():
            own, usual = node.figures[ceiling].line_pass, self._typical[ceiling].line_pass
            if own and usual:
                if like := self._placed_like(ceiling, _step(own)):
                    typical[ceiling] = like
                    if least := self._if_briefly_apart(node, ceiling, like):
                        brief[ceiling] = least
                elif _step(usual) - _step(own) > _LIKE_STEPS:
                    nearer.append(ceiling)
            elif self._scales_as_on_one_link(node, ceiling):
                perhaps.append(ceiling)
        lowered = {ceiling: self._on_one_link(ceiling) for ceiling in nearer + perhaps}
        return Expected(typical | lowered | brief, typical, [*nearer, *brief], perhaps)

    def lacking(self, node: Node) -> set[str]:
        """What most of these runs measured and this one did not."""
        return self._usual.difference(node.figures)

    def _median(self, figures: Sequence[Figure]) -> Figure | None:
        """Of two peers in the middle the faster counts, since faults only slow a machine."""
        if len(figures) <= self._peers:
            return None
        middle = sorted(figures, key=lambda figure: figure.value)[len(figures) // 2]
        counting = [middle] if self._peers and len(figures) == 2 else figures
        clocks = [figure.clock for figure in counting if figure.clock]
        rates = [figure.per_cycle for figure in counting if figure.per_cycle]
        passes = [figure.line_pass for figure in counting if figure.line_pass]
        return Figure(
            role=middle.role,
            value=middle.value if self._peers else median(figure.value for figure in figures),
            uncertainty=median(figure.uncertainty for figure in counting),
            runs=len(figures) - self._peers,
            clock=median_high(clocks) if clocks else None,
            per_cycle=median_high(rates) if rates else None,
            line_pass=median_high(passes) if passes else None,
        )

    def _placed_like(self, ceiling: str, step: int) -> Figure | None:
        if (ceiling, step) not in self._placed:
            like = [
                figure
                for figure in self._columns[ceiling]
                if figure.line_pass and abs(_step(figure.line_pass) - step) <= _LIKE_STEPS
            ]
            self._placed[ceiling, step] = self._median(like)
        return self._placed[ceiling, step]

    def _if_briefly_apart(self, node: Node, ceiling: str, like: Figure) -> Figure | None:
        """A short spell apart may miss their full rate, so its time on one link is what counts."""
        if not node.share_when_near:
            return None
        least = self._on_one_link(ceiling).value / node.share_when_near
        is_low = max(least, node.figures[ceiling].value) < _NEARLY_ALL * like.value
        return replace(like, value=least) if is_low else None

    def _scales_as_on_one_link(self, node: Node, ceiling: str) -> bool:
        """Whether its cores gave about what one does, and the reference's what two links do."""
        twin = self._one_core[ceiling]
        if twin is None or twin not in node.figures:
            return False
        own = node.figures[ceiling].value / node.figures[twin].value
        usual = self._typical[ceiling].value / self._typical[twin].value
        return own <= _ONE_LINK_SCALING < usual <= _ONE_LINK_SCALING * _PLACEMENT_GAIN

    def _on_one_link(self, ceiling: str) -> Figure:
        """However they are placed, all cores together get what one core gets."""
        usual, twin = self._typical[ceiling], self._one_core[ceiling]
        least = max(usual.value / _PLACEMENT_GAIN, self._typical[twin].value if twin else 0)
        return replace(usual, value=min(usual.value, least))


def _step(line_pass: float) -> int:
    return round(_STEPS_PER_OCTAVE * log2(line_pass))


def _usual_ceilings(runs: Sequence[Node]) -> set[str]:
    counts = Counter(ceiling for run in runs for ceiling in run.figures)
    return {ceiling for ceiling, count in counts.items() if 2 * count >= len(runs)}


def _one_core_twins(figures: Mapping[str, Figure]) -> dict[str, str | None]:
    """For each DRAM ceiling of several cores, the same on one core."""
    dram = {c: figure.role for c, figure in figures.items() if figure.role.level == "dram"}
    on_one = {role.kind: ceiling for ceiling, role in dram.items() if role.threads == 1}
    return {c: on_one.get(role.kind) for c, role in dram.items() if (role.threads or 0) > 1}


Reference = Peaks | Runs


class Baseline(NamedTuple):
    """A reference that the user gave, and the hardware that it is for."""

    reference: Reference
    like: Node
    traits: Mapping[str, object]

    def applies(self, group: Sequence[Node]) -> bool:
        """Whether it has the group's hardware, and any of its ceilings."""
        traits = self.traits.items()
        return all(
            node.traits.get(key, value) == value for node in group for key, value in traits
        ) and any(
            self.reference.expected(node).required.keys() & node.figures.keys() for node in group
        )


def baselines_of(machines: Sequence[Machine], groups: Sequence[Sequence[Node]]) -> list[Baseline]:
    """The runs of like hardware make one baseline. One without measurements is a datasheet.

    A run may be the baseline of its peers, but a group is not its own.
    """
    nodes = [summarize(machine, None, machine.name) for machine in machines]
    given = set(map(_run_of, nodes))
    own = {run for group in groups if (ran := set(map(_run_of, group))) <= given for run in ran}
    baselines = []
    for runs in group_alike(node for node in nodes if node.figures and _run_of(node) not in own):
        quiet = [run for run in runs if not run.disturbance]
        baselines.append(Baseline(Runs(quiet or runs, "baseline"), runs[0], runs[0].traits))
    pairs = zip(machines, nodes, strict=True)
    baselines += [_datasheet(machine, node) for machine, node in pairs if not node.figures]
    if machines and not baselines:
        raise PeaklineError(
            "the baseline holds only the runs that are being checked, and a run always matches "
            f"itself: give other healthy runs, or leave out {option('baseline')}"
        )
    return baselines


def _run_of(node: Node) -> tuple[object, ...]:
    """Equal for copies of one measurement, whatever their files are called."""
    return node.name, node.recorded_as, *(figure.value for figure in node.figures.values())


def _datasheet(machine: Machine, like: Node) -> Baseline:
    peaks = {
        kind_of(ceiling): PaperValue(entry.value, entry.clock)
        for ceiling in main_ceilings(machine)
        if (entry := ceiling.published or ceiling.derived)
    }
    if DRAM in peaks:  # a datasheet's bandwidth has no pattern
        peaks[DRAM_TRIAD] = peaks[DRAM]
    # A datasheet describes a whole chip, and words its other traits in its own way.
    units = read_hardware(machine.hardware)["units"]
    return Baseline(Peaks(peaks), like, dict.fromkeys(("cores", "sms"), units) if units else {})


def match_baselines(
    baselines: Sequence[Baseline], groups: Sequence[Sequence[Node]]
) -> list[list[Reference]]:
    """For each group, the baselines that apply to it."""
    matches: list[list[Reference]] = [[] for _ in groups]
    for baseline in baselines:
        like = baseline.like
        named = [
            at for at, group in enumerate(groups) if folded(group[0].name) == folded(like.name)
        ]
        # A catalog entry and a driver spell the name of one device differently.
        for at in named or [at for at, group in enumerate(groups) if group[0].id == like.id]:
            if baseline.applies(groups[at]):
                matches[at].append(baseline.reference)
    return matches
