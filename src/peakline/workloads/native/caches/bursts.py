"""When to run the model of the caches, which slows a program about tenfold."""

from collections import defaultdict

from peakline.workloads.native.caches.probes import Probes
from peakline.workloads.native.counting.counters import Mode
from peakline.workloads.native.counting.ledger import Ledger, Slice
from peakline.workloads.native.loops.finding import Loop

# Seconds in the model: at once, and for each second of the program's own. The first pair is for
# loops that it has not seen, and the second for seeing more of the others.
_ALLOWANCES = {False: ((0.5, 0.2), (0.05, 0.07)), True: ((4, 2), (2, 1))}
_WANTED_SHARES = {False: 0.02, True: 0.25}  # of a loop's work
_LEAST_SHARE, _LEAST_WORK = 0.001, 200_000
_SHARE_OF_LITTLE = 0.02  # as of a `rep movs`, which is one instruction
_TIMED_SECONDS = 0.02  # a short phase must first get a time
_NEEDY = 0.25  # of a slice's time
_QUIET = 0.02  # of the last cache, filled in a slice: what fits has then been loaded
_LONGEST_WARM_UP, _SHORTEST_BURST = 0.15, 0.008


def saw_enough(modelled: float, work: float) -> bool:
    """In instructions of one loop."""
    return (
        modelled >= max(_LEAST_SHARE * work, min(_LEAST_WORK, _SHARE_OF_LITTLE * work))
        and modelled > 0
    )


class Bursts:
    """Each begins with stale caches, so its start is not believed."""

    def __init__(self, ledger: Ledger, *, thorough: bool) -> None:
        self._ledger, self._thorough = ledger, thorough
        self._spent = self._age = self._believed = self._filled = 0.0
        self._streaming: set[Loop] = set()  # they have missed the last cache while it was warm

    def wanted(self, last: Slice, seconds: float, elapsed: float, probes: Probes | None) -> bool:
        """Whether the slice after `last`, which took so many seconds, is to be modelled."""
        if last.mode is Mode.MODELLED and probes:
            self._account(last, seconds, probes)
        else:
            self._age = self._believed = self._filled = 0
        unseen, more = (
            self._spent < base + share * (elapsed - self._spent)
            for base, share in _ALLOWANCES[self._thorough]
        )
        if self._age and self._believed < _SHORTEST_BURST:
            return self._age < _LONGEST_WARM_UP + _SHORTEST_BURST + seconds
        if not unseen:
            return False
        times: defaultdict[Loop, float] = defaultdict(float)
        for (loop, _), amount in last.seconds.items():
            times[loop] += amount
        needy = sum(amount for loop, amount in times.items() if self._needs(loop, more=more))
        if self._age:  # warming up is dear, and a time step has many loops
            return needy > 0
        return needy > _NEEDY * sum(times.values())

    def _account(self, last: Slice, seconds: float, probes: Probes) -> None:
        size = probes.levels[-1].size
        fills = {loop: levels[-1].filled for loop, levels in probes.read(last.tallies).items()}
        filled = sum(fills.values())
        # A loop that outgrows the cache is quiet too, while it meets what the last burst left.
        settled = filled < _QUIET * size * (1 if self._age else 0.25)
        settled &= self._streaming.isdisjoint(loop for loop, _ in last.work)
        if self._believed or settled or self._filled > size or self._age > _LONGEST_WARM_UP:
            self._ledger.believe_model()
            self._believed += seconds
            self._streaming.update(loop for loop in fills if fills[loop] > _QUIET * size)
        self._filled += filled
        self._age += seconds
        self._spent += seconds

    def _needs(self, loop: Loop, *, more: bool) -> bool:
        ledger = self._ledger
        timed = sum(ledger.seconds.get((loop, mode), 0) for mode in (Mode.COUNTED, Mode.PACED))
        work, modelled = ledger.work.get((loop, Mode.COUNTED), 0), ledger.modelled.get(loop, 0)
        if timed < (_TIMED_SECONDS / 4 if self._age else _TIMED_SECONDS) or not work:
            return False
        share = _WANTED_SHARES[self._thorough] * (2 if self._age else 1)
        return not saw_enough(modelled / 4, work) or (more and modelled < share * work)
