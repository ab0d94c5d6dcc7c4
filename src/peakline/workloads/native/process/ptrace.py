"""One traced thread of an x86-64 process: its registers, its steps and its system calls."""

import ctypes
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CONTINUE, _STEP, _GET_REGISTERS, _SET_REGISTERS, _DETACH, _TO_SYSCALL = 7, 9, 12, 13, 17, 24
_GET_MESSAGE, _GET_SIGNAL_INFO, _GET_REGISTER_SET = 0x4201, 0x4202, 0x4204
_SEIZE, _INTERRUPT, _LISTEN = 0x4206, 0x4207, 0x4208
_GET_SIGNAL_MASK, _SET_SIGNAL_MASK = 0x420A, 0x420B
_OPTIONS = 0x7F  # marked system-call stops, the events below, and the end of a vfork
FORK, VFORK, CLONE, EXEC, EXIT, STOP = 1, 2, 3, 4, 6, 128
AT_SYSCALL = 0x80 | signal.SIGTRAP
ANY_THREAD = 0x40000000  # __WALL
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
GONE = (ProcessLookupError, FileNotFoundError)  # it was killed, and its end is reported next
_XSAVE_AREA, _XSAVE_BYTES = 0x202, 4096
_CODE_SEGMENT_64 = 0x33

_REGISTERS = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss "
    "fs_base gs_base ds es fs gs"
)
ARGUMENTS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")  # of a system call
_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long] * 4


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in _REGISTERS.split()]


class Thread:
    """Most methods need it stopped, and raise ProcessLookupError once it has been killed."""

    def __init__(self, tid: int) -> None:
        self.tid = tid
        self.pending = 0  # a signal that it must get when it goes on
        self.suspended = False  # by a signal such as SIGSTOP, until SIGCONT

    def seize(self) -> None:
        self._request(_SEIZE, 0, _OPTIONS)

    def interrupt(self) -> None:
        self._request(_INTERRUPT)

    def resume(self, *, to_syscall: bool = False) -> None:
        number, self.pending = self.pending, 0
        if self.suspended:
            self._request(_LISTEN)
        else:
            self._request(_TO_SYSCALL if to_syscall else _CONTINUE, 0, number)

    def detach(self) -> None:
        self._request(_DETACH, 0, self.pending)

    def message(self) -> int:
        value = ctypes.c_ulong()
        self._request(_GET_MESSAGE, 0, ctypes.addressof(value))
        return value.value

    def caused_its_signal(self) -> bool:
        """Whether its own instruction raised the signal that stopped it, and nobody sent that."""
        info = (ctypes.c_int32 * 32)()
        self._request(_GET_SIGNAL_INFO, 0, ctypes.addressof(info))
        return bool(info[2] > 0)

    def registers(self) -> Registers:
        registers = Registers()
        self._request(_GET_REGISTERS, 0, ctypes.addressof(registers))
        return registers

    def set_registers(self, **values: int) -> None:
        registers = self.registers()
        for name, value in values.items():
            setattr(registers, name, value)
        self._request(_SET_REGISTERS, 0, ctypes.addressof(registers))

    def vector_state(self) -> bytes:
        """As `xsave` writes it."""
        area = ctypes.create_string_buffer(_XSAVE_BYTES)
        vector = (ctypes.c_uint64 * 2)(ctypes.addressof(area), _XSAVE_BYTES)
        self._request(_GET_REGISTER_SET, _XSAVE_AREA, ctypes.addressof(vector))
        return area.raw

    @property
    def is_64_bit(self) -> bool:
        return bool(self.registers().cs == _CODE_SEGMENT_64)

    @property
    def is_free(self) -> bool:
        """Whether it may run the program's instructions for the tracer's purposes."""
        return not (self.pending or self.suspended)

    def finish_exec(self) -> None:
        """Run from the exec event to the end of the call, where registers can be changed."""
        self._run_to(_TO_SYSCALL, AT_SYSCALL)

    def syscall(self, instruction: int, number: int, *arguments: int) -> int:
        """Make the thread call the kernel by the instruction there, and put it back as it was."""
        saved, passed = self.registers(), dict(zip(ARGUMENTS, arguments, strict=False))
        with self._signals_blocked(but=[signal.SIGSYS]):
            self.set_registers(rip=instruction, rax=number, orig_rax=-1, **passed)
            try:
                self._run_to(_TO_SYSCALL, AT_SYSCALL)
                self._run_to(_TO_SYSCALL, AT_SYSCALL)
                result: int = self.registers().rax
            finally:
                self._request(_SET_REGISTERS, 0, ctypes.addressof(saved))
            # Only from this kind of stop does the kernel restart a call that the thread was in.
            self.interrupt()
            self._run_to(_CONTINUE, None)
        if -4096 < result < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """The kernel would reset the handler of a trap or a fault that is blocked."""
        with self._signals_blocked(but=[signal.SIGTRAP, *FAULTS]):
            yield

    def step(self) -> bool:
        """Whether it ran one instruction. One that faults does so again when the thread goes on."""
        self._request(_STEP)
        event, number = self._wait()
        if event:
            self.suspended = number != signal.SIGTRAP
        elif not self.caused_its_signal():
            self.pending = number
        return self.is_free and not event and number == signal.SIGTRAP

    @contextmanager
    def _signals_blocked(self, but: Iterable[int]) -> Iterator[None]:
        own, others = ctypes.c_int64(), ctypes.c_int64(~sum(1 << each - 1 for each in but))
        self._request(_GET_SIGNAL_MASK, 8, ctypes.addressof(own))
        self._request(_SET_SIGNAL_MASK, 8, ctypes.addressof(others))
        try:
            yield
        finally:
            self._request(_SET_SIGNAL_MASK, 8, ctypes.addressof(own))

    def _run_to(self, request: int, wanted: int | None) -> None:
        """To a system-call stop, or with None to an interruption. SIGSTOP cannot be blocked."""
        passed_on = 0
        while True:
            self._request(request, 0, passed_on)
            event, number = self._wait()
            passed_on = 0
            if event:
                self.suspended = number != signal.SIGTRAP
            if number == wanted or (event and wanted is None):
                return
            if not event and number != signal.SIGSTOP:
                raise OSError("a system call that peakline needs is forbidden")
            if not event:
                passed_on = number

    def _wait(self) -> tuple[int, int]:
        """The event and the signal of its next stop. Its end is left for the tracer to collect."""
        flags = os.WEXITED | os.WSTOPPED | os.WNOWAIT | ANY_THREAD
        try:
            stop = os.waitid(os.P_PID, self.tid, flags)
        except ChildProcessError:
            raise ProcessLookupError from None
        if not stop or stop.si_code != os.CLD_TRAPPED or stop.si_status >> 8 == EXIT:
            raise ProcessLookupError
        return stop.si_status >> 8, stop.si_status & 0xFF

    def _request(self, action: int, address: int = 0, data: int = 0) -> None:
        if _ptrace(action, self.tid, address, data) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def caller_among(threads: Iterable[Thread]) -> Thread | None:
    """One that can make a system call for the tracer. A suspended one can, and stays suspended."""
    return next((each for each in threads if not each.pending), None)
