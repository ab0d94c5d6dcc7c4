"""Follows a program through its threads, forks and execs, and holds its threads on request."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from peakline.workloads.native.process import ptrace
from peakline.workloads.native.process.calls import Restart, restart_if_cut_short
from peakline.workloads.native.process.memory import state_of, status_of
from peakline.workloads.native.process.ptrace import GONE, Thread

State = TypeVar("State")

_IGNORED_BY_DEFAULT = {signal.SIGCHLD, signal.SIGURG, signal.SIGWINCH}
_MAKING_PROCESSES = {"56", "57", "58", "59", "322", "435"}  # clone, fork, vfork and exec
_PATIENCE = 0.02


class Listener(Protocol[State]):
    """It keeps a State for each address space."""

    def executed(self, thread: Thread) -> State | None:
        """A new program is about to run its first instruction. With None it is not followed."""

    def forked(self, parent: State, pid: int) -> State:
        """The state of a new process, whose memory is like its parent's."""

    def resuming(self, thread: Thread, state: State) -> None:
        """A thread is about to run."""

    def signalled(self, thread: Thread, state: State, number: int) -> bool:
        """Whether to hold the thread, and drop its signal."""

    def ended(self, tid: int, state: State) -> None:
        """The thread has run the last of its program."""


class Tracer(Generic[State]):
    def __init__(self, listener: Listener[State]) -> None:
        self.states: dict[int, State] = {}  # by thread
        self.held: dict[int, Thread] = {}
        self.statuses: dict[int, int | None] = {}  # of the processes that are entered here
        self._listener = listener
        self._threads: dict[int, Thread] = {}
        self._wanted: set[int] = set()  # to be held
        self._announced: set[int] = set()  # new threads that have yet to stop
        self._early: dict[int, int] = {}  # new threads that stopped before they were announced
        # These sleep in the kernel and will stop before they leave it, so they are left alone.
        self._restarts: dict[int, Restart] = {}
        self._in_vfork: set[int] = set()
        self._leaving = False

    def seize(self, tid: int, state: State) -> None:
        thread = Thread(tid)
        thread.seize()
        self._threads[tid], self.states[tid] = thread, state

    def serve(self, seconds: float = 0.01) -> None:
        """Handle what has happened, for a limited time, as signals may never cease."""
        deadline = time.monotonic() + seconds
        with suppress(ChildProcessError):
            while (got := os.waitpid(-1, ptrace.ANY_THREAD | os.WNOHANG))[0]:
                self._handle(*got)
                if time.monotonic() > deadline:
                    signal.raise_signal(signal.SIGCHLD)  # there may be more
                    break

    def hold(self, chosen: Callable[[int], bool]) -> None:
        """Afterwards none of the chosen threads runs its program, until `go_on`."""
        stuck: set[int] = set()
        while waiting := set(filter(chosen, self._threads)) - self._at_rest() - stuck:
            for tid in waiting - self._wanted:
                self._wanted.add(tid)
                if tid not in self._announced:
                    with suppress(*GONE):
                        self._threads[tid].interrupt()
            if signal.sigtimedwait([signal.SIGCHLD], _PATIENCE) is None:
                stuck |= set(filter(_stuck_in_kernel, waiting))
            self.serve()

    def go_on(self) -> None:
        self._wanted.clear()
        while self.held:
            _, thread = self.held.popitem()
            with suppress(*GONE):
                self._resume(thread, cut_short=thread.is_free)

    def leave(self) -> None:
        """Stop tracing. A thread that is in the middle of a restarted transfer follows later."""
        self._leaving = True
        for tid, restart in self._restarts.items():
            if not restart.done:
                with suppress(*GONE):
                    self._threads[tid].interrupt()
        self.hold(lambda _: True)
        self.go_on()

    def _at_rest(self) -> set[int]:
        return self.held.keys() | self._restarts.keys() | self._in_vfork

    def _handle(self, tid: int, status: int) -> None:
        if not os.WIFSTOPPED(status):
            if tid in self.statuses:
                self.statuses[tid] = os.waitstatus_to_exitcode(status)
            return self._forget(tid)
        event, number = status >> 16, os.WSTOPSIG(status)
        with suppress(*GONE):
            if event == ptrace.EXIT:
                self._forget(tid)
                Thread(tid).detach()
            elif event == ptrace.EXEC:
                self._exec(Thread(tid))
            elif tid not in self._threads:
                self._early[tid] = status
            elif tid not in self.held:
                self._stopped(self._threads[tid], event, number)
        return None

    def _stopped(self, thread: Thread, event: int, number: int) -> None:
        tid = thread.tid
        self._announced.discard(tid)
        self._in_vfork.discard(tid)
        thread.suspended = event == ptrace.STOP and number != signal.SIGTRAP
        if restart := self._restarts.get(tid):
            if number == ptrace.AT_SYSCALL and not restart.entered:
                restart.entered = True
                return thread.resume(to_syscall=True)
            self._restarts.pop(tid).finish(thread)
        cut_short = event == ptrace.STOP and not thread.suspended
        if event in (ptrace.FORK, ptrace.VFORK, ptrace.CLONE):
            self._announce(thread.message(), tid, shares_memory=event == ptrace.VFORK)
        elif not event and number != ptrace.AT_SYSCALL:
            if self._listener.signalled(thread, self.states[tid], number):
                self.held[tid] = thread
                return None
            thread.pending, cut_short = number, _is_ignored(thread, number)
        if event == ptrace.STOP and tid in self._wanted:
            self.held[tid] = thread
        elif event == ptrace.VFORK:
            self._in_vfork.add(tid)
            thread.resume()
        elif tid in self._wanted or (self._leaving and number == ptrace.AT_SYSCALL):
            thread.interrupt()  # any stop uses up the request
            thread.resume()
        else:
            self._resume(thread, cut_short=cut_short)
        return None

    def _resume(self, thread: Thread, *, cut_short: bool) -> None:
        self._listener.resuming(thread, self.states[thread.tid])
        restart = restart_if_cut_short(thread) if cut_short else None
        if self._leaving and not (restart and restart.done):
            self._forget(thread.tid)
            return thread.detach()
        if restart:
            self._restarts[thread.tid] = restart
        return thread.resume(to_syscall=bool(restart))

    def _announce(self, new: int, maker: int, *, shares_memory: bool) -> None:
        if state_of(new) == "Z":
            return
        state = self.states[maker]
        if not (shares_memory or Path(f"/proc/{maker}/task/{new}").exists()):
            state = self._listener.forked(state, new)
        self._threads[new], self.states[new] = Thread(new), state
        self._announced.add(new)
        if new in self._early:
            self._handle(new, self._early.pop(new))

    def _exec(self, thread: Thread) -> None:
        for replaced in {thread.message(), thread.tid}:  # any thread becomes the first by exec
            self._forget(replaced)
        thread.finish_exec()
        if self._leaving or (state := self._listener.executed(thread)) is None:
            return thread.detach()
        self._threads[thread.tid], self.states[thread.tid] = thread, state
        if thread.suspended:  # it reports again, as stopped if it still should be
            thread.suspended = False
            thread.interrupt()
        return self._resume(thread, cut_short=False)

    def _forget(self, tid: int) -> None:
        for known in (self._threads, self.held, self._early, self._restarts):
            known.pop(tid, None)
        for chosen in (self._wanted, self._announced, self._in_vfork):
            chosen.discard(tid)
        if tid in self.states:
            self._listener.ended(tid, self.states.pop(tid))


def stack_pointers(tids: Iterable[int]) -> list[int]:
    """Of threads that sleep in the kernel."""
    return [int(call[-2], 16) for call in map(_current_call, tids) if len(call) > 2]


def _current_call(tid: int) -> list[str]:
    with suppress(OSError):
        return Path(f"/proc/{tid}/syscall").read_text().split()
    return []


def _stuck_in_kernel(tid: int) -> bool:
    """As in a long read from a disk. It stops when that is over, and others need not wait."""
    if (state := state_of(tid)) != "D":
        return state == "Z"
    call = _current_call(tid)
    return len(call) > 3 and call[0] not in _MAKING_PROCESSES


def _is_ignored(thread: Thread, number: int) -> bool:
    """Such a signal interrupts a system call only under a tracer."""
    if thread.registers().orig_rax < 0:
        return False
    status = status_of(thread.tid)
    ignored, caught = (int(status[key], 16) >> number - 1 & 1 for key in ("SigIgn", "SigCgt"))
    return bool(ignored or (number in _IGNORED_BY_DEFAULT and not caught))
