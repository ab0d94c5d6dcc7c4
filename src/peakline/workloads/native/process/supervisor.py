"""Watches the program from a process of its own.

The caller's children, threads and signal handlers stay out of it. If the caller is killed, that
process is still there to give the program its own code back.
"""

import ctypes
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from peakline.model.errors import PeaklineError

_SET_PARENT_DEATH_SIGNAL = 1
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_JOB_CONTROL = ("SIGTSTP", "SIGTTIN", "SIGTTOU")
_SAME_EVENT_SECONDS = 0.5


class Signals:
    """The supervisor's signals, which it takes only while it waits."""

    def __init__(self) -> None:
        self.abandoned = False  # the caller has gone
        self._caller, self._death = os.getppid(), signal.SIGRTMIN + 1
        self._direct: dict[int, float] = {}
        names = (*_PASSED_ON, *_JOB_CONTROL, "SIGCHLD")
        self._awaited = [self._death, *(signal.Signals[name] for name in names)]
        self.programs_mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._awaited)
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, self._death, 0, 0, 0)

    def wait(self, seconds: float) -> tuple[int, bool] | None:
        """A signal to the caller, if one came, and whether the program has had it too.

        Ctrl-C and `timeout` signal the whole process group, which includes the supervisor.
        """
        got = signal.sigtimedwait(self._awaited, max(seconds, 0))
        if got and got.si_signo == self._death:
            self.abandoned = True
        if not got or got.si_signo not in [signal.Signals[name] for name in _PASSED_ON]:
            return None
        if got.si_pid != self._caller:
            self._direct[got.si_signo] = time.monotonic()
            return got.si_signo, True
        since = time.monotonic() - self._direct.get(got.si_signo, float("-inf"))
        return got.si_signo, since < _SAME_EVENT_SECONDS


@contextmanager
def supervised(
    job: Callable[[Signals], Iterator[Any]], stdout: int | None, received: list[int]
) -> Iterator[Callable[[], Any]]:
    """Gives a function that returns, or raises, what `job` yields next. Both must be picklable.

    Meanwhile the signals that would end this process go to the job, and into `received`.
    """
    ours, theirs = socket.socketpair()
    own_settings = {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",  # NumPy's idle threads would spin beside the program
    }
    with ours, ours.makefile("rb") as replies:
        with theirs:
            theirs.set_inheritable(True)
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdout=stdout,
                env=os.environ | own_settings,
                close_fds=False,
            )

        def receive() -> Any:
            try:
                reply = pickle.load(replies)
            except (EOFError, ConnectionError):
                raise PeaklineError(
                    "the process that watched the program was killed, so there is no profile; "
                    "the program itself was left running"
                ) from None
            if isinstance(reply, Exception):
                raise reply
            return reply

        try:
            ours.sendall(pickle.dumps(job))
            receive()  # it is ready for signals
            with _passing_signals(supervisor, received):
                ours.sendall(b"!")
                yield receive
        finally:
            supervisor.send_signal(signal.SIGRTMIN + 1)
            with suppress(subprocess.TimeoutExpired):
                supervisor.wait(1)


@contextmanager
def _passing_signals(supervisor: "subprocess.Popen[bytes]", received: list[int]) -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        received.append(number)
        supervisor.send_signal(number)

    usual = (signal.SIG_DFL, signal.default_int_handler)
    numbers = [signal.Signals[name] for name in _PASSED_ON]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    earlier = {n: signal.signal(n, pass_on) for n in numbers if signal.getsignal(n) in usual}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _serve(channel: socket.socket) -> None:
    def send(reply: object) -> None:
        with suppress(OSError):  # the caller has gone, but the job must finish
            channel.sendall(pickle.dumps(reply))

    channel.set_inheritable(False)
    signals = Signals()
    try:
        job = pickle.load(channel.makefile("rb"))
        send(None)
        for reply in job(signals) if channel.recv(1) else ():
            send(reply)
    except Exception as error:
        error.add_note(traceback.format_exc())
        send(error)
    finally:
        os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
