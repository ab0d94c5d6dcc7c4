"""Results go to stdout. Warnings, errors and progress go to stderr."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from peakline.model.errors import PeaklineError
from peakline.model.files import to_json
from peakline.model.findings import Finding, warning_texts
from peakline.model.text import printable

if TYPE_CHECKING:
    from rich.console import Console

_BATCH = 200
_PROGRESS_STEP = 0.02


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup, so that users' text stays text. Style with rich's Text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def written_first(*files: tuple[Path | None, Callable[[Path], object]]) -> Iterator[None]:
    """Writes the files that have a path before the block prints, as a pager may hold that up.

    A failure is raised after the block: a disk that has filled up must not cost the result.
    """
    try:
        for path, write in files:
            if path:
                write(path)
    except PeaklineError:
        yield
        raise
    yield


def print_json(document: object) -> None:
    sys.stdout.buffer.write(to_json(document))
    sys.stdout.buffer.flush()


def print_json_with(document: Mapping[str, object], key: str, records: Iterator[object]) -> None:
    """With a last key whose records are written in batches, as all at once would fill memory."""
    ending, separator = b"\n ]\n}\n", b""
    sys.stdout.buffer.write(to_json({**document, key: []}).removesuffix(b"]\n}\n"))
    while batch := list(islice(records, _BATCH)):
        text = to_json({"": batch})  # in an object, for the indentation
        sys.stdout.buffer.write(separator + text[text.index(b"[") + 1 : -len(ending)])
        separator = b","
    sys.stdout.buffer.write(ending if separator else b"]\n}\n")
    sys.stdout.buffer.flush()


def print_result(document: object, report: object, *, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        console().print(report, crop=False)  # a link stays whole


def print_warning(*texts: str) -> None:
    for text in texts:
        print(f"warning: {printable(text)}", file=sys.stderr)


def print_warnings(findings: Iterable[Finding]) -> None:
    print_warning(*warning_texts(findings))


def print_error(text: str) -> None:
    print(f"error: {printable(text)}", file=sys.stderr)


@contextmanager
def progress_bar(activity: str) -> Iterator[Callable[[float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    # Redrawn between samples only: a drawing thread would disturb them.
    with Progress(
        activity,
        BarColumn(),
        TaskProgressColumn(),
        console=console(stderr=True),
        auto_refresh=False,
        transient=True,
    ) as bar:
        task = bar.add_task(activity, total=1)

        def advance(done: float) -> None:
            if done >= bar.tasks[0].completed + _PROGRESS_STEP:
                bar.update(task, completed=done, refresh=True)

        bar.refresh()
        yield advance
