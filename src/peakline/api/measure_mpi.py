"""Measures every rank of an MPI launch, and checks the fleet on rank 0."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from peakline.analysis.health.nodes import Node, summarize
from peakline.analysis.health.result import FailedRank, Health
from peakline.analysis.health.verdicts import check_health
from peakline.api.check import machine_files_in, record_of
from peakline.api.measure import run_request
from peakline.measurement.backend import Request
from peakline.measurement.mpi.launch import Launch
from peakline.measurement.mpi.shares import Offer, Share, survey, take_share
from peakline.measurement.mpi.worker import Together, Worker
from peakline.model.errors import PeaklineError
from peakline.model.files import guard_outputs
from peakline.model.findings import Finding, about, finding, warnings_among
from peakline.model.machine import Machine
from peakline.model.options import command, option
from peakline.model.text import counted

_PATIENCE = 600.0  # seconds of silence after which a measurement has hung
_CONTENDED_UNCERTAINTY = 0.5  # a rank that shares a core may get all of it, or half
_FAILED = ".failed.json"
_CUT_SHORT = "the launch ended before this rank had a result"


class _Outcome(NamedTuple):
    host: str
    node: Node | None
    failed: FailedRank | None
    findings: list[Finding]


def measure_ranks(
    backend: str, request: Request, folder: Path | None, plot: Path | None
) -> Health | None:
    """Every rank calls this. Rank 0 gets the fleet's health or the refusal, the others None."""
    with Worker(_PATIENCE + (request.sustain or 0)) as worker:
        launch = Launch()
        refusal = _refuse_plot(plot, folder) if plot and launch.rank == 0 else None
        if launch.from_all(refusal)[0]:
            if refusal:
                raise PeaklineError(refusal)
            return None
        names = file_names(launch.from_all(launch.host))
        files = [folder / name if folder else None for name in names]
        file = files[launch.rank]
        # On record from the start, in case the host goes down or the job is ended.
        _note(_failure(launch, _CUT_SHORT), file)
        outcome = _take_part(launch, worker, backend, request, file)
        _note(outcome.failed, file)
    launch.stand_by()
    outcomes = launch.gather(outcome)
    if outcomes is None:
        return None
    for rank, each in enumerate(outcomes):  # a sick host may not reach the folder itself
        _note(each.failed, files[rank])
    return _conclude(outcomes, folder, names)


def _failure(launch: Launch, error: object) -> FailedRank:
    return FailedRank(rank=launch.rank, host=launch.host, error=str(error))


def _note(failed: FailedRank | None, file: Path | None) -> None:
    """Beside the rank's file, which may hold an older result. A success removes the note."""
    if file and failed:
        with suppress(PeaklineError):  # that the folder cannot be written is the rank's own error
            _make_folder(file.parent)
            record_of(failed).save(file.with_suffix(_FAILED))
    elif file:
        with suppress(OSError):
            file.with_suffix(_FAILED).unlink()


def _refuse_plot(plot: Path, folder: Path | None) -> str | None:
    try:
        if folder:
            _make_folder(folder)  # the plot may go into it
        guard_outputs({option("plot"): plot})
    except PeaklineError as error:
        return str(error)
    return None


def file_names(hosts: list[str]) -> list[str]:
    """HOST.json, or HOST_0.json and so on for ranks that share a host."""
    names = [re.sub(r"^\.|[^A-Za-z0-9.-]", "-", host) or "host" for host in hosts]
    sharers = Counter(names)
    places = {name: count() for name in sharers}
    return [
        f"{name}.json" if sharers[name] == 1 else f"{name}_{next(places[name])}.json"
        for name in names
    ]


def _take_part(
    launch: Launch, worker: Worker, backend: str, request: Request, file: Path | None
) -> _Outcome:
    try:
        reach = worker.run(partial(_survey, backend, request.index))
    except PeaklineError as error:
        launch.from_neighbours(Offer())
        return _Outcome(launch.host, None, _failure(launch, error), [])
    share = take_share(request, launch.from_neighbours(reach), launch.place)
    try:
        if file:
            _make_folder(file.parent)
            guard_outputs({option("output"): file}, saves_machine=option("output"))
        machine = worker.run(partial(_measure, backend, share, launch.rank), launch.together)
        if file:
            machine.save(file)
    except PeaklineError as error:
        return _Outcome(launch.host, None, _failure(launch, error), share.findings)
    node = summarize(machine, str(file) if file else None, launch.host)
    return _Outcome(launch.host, node, None, machine.findings)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PeaklineError(
            f"cannot make the folder {folder}: {error.strerror}; "
            f"with {option('mpi')}, {option('output')} names a folder"
        ) from None


def _survey(backend: str, first: int, _: Together) -> Offer:
    return survey(backend, first)


def _measure(backend: str, share: Share, rank: int, together: Together) -> Machine:
    machine = run_request(backend, replace(share.request, together=together))
    machine.hardware["ranks_on_host"] = share.request.sharers
    if machine.provenance:
        machine.provenance.options["rank"] = rank
    machine.findings[:0] = share.findings
    for ceiling in machine.ceilings:
        if ceiling.measured and share.contended:
            own = ceiling.measured.uncertainty or 0.0
            ceiling.measured.uncertainty = max(own, _CONTENDED_UNCERTAINTY)
            ceiling.measured.settled = False
    return machine


def _conclude(outcomes: list[_Outcome], folder: Path | None, names: list[str]) -> Health:
    nodes = [outcome.node for outcome in outcomes if outcome.node]
    failures = [outcome.failed for outcome in outcomes if outcome.failed]
    if not nodes:
        error, _ = Counter(each.error for each in failures).most_common(1)[0]
        hosts = _listed(each.host for each in failures if each.error == error)
        raise PeaklineError(f"every rank failed; on {hosts}: {error}")
    health = check_health(nodes)
    health.failed_ranks = failures
    own, health.findings = health.findings, []
    health.add(*_merged_warnings(outcomes), *own)
    written = {
        name if outcome.node else Path(name).with_suffix(_FAILED).name
        for name, outcome in zip(names, outcomes, strict=True)
    }
    if folder and (older := _older_files(folder, written)):
        cause = (
            f"{folder} also holds older results ({_listed(older)}), which {command('check')} would "
            "take for this launch's"
        )
        health.add(finding("older-files", cause, "remove them, or use a new folder"))
    return health


def _merged_warnings(outcomes: list[_Outcome]) -> Iterator[Finding]:
    """One line for each kind of warning, however many hosts gave it, in the first one's words."""
    by_kind = defaultdict(list)
    for outcome in outcomes:
        device = outcome.node and outcome.node.origin.device
        name = f"{outcome.host} {device}" if device else outcome.host
        for each in warnings_among(outcome.findings):
            by_kind[each.rule].append((name, each))
    for (first, found), *rest in by_kind.values():
        others = _listed(host for host, _ in rest if host != first)
        yield about(f"{first} (and likewise {others})" if others else first, found)


def _older_files(folder: Path, written: set[str]) -> list[str]:
    with suppress(OSError):
        return [file.name for file in machine_files_in(folder) if file.name not in written]
    return []


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {counted(len(distinct) - 3, 'other')}" if len(distinct) > 3 else ""
    return ", ".join(distinct[:3]) + rest
