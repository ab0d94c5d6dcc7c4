"""What an address in a running program belongs to, and what to call it."""

import ctypes
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from peakline.workloads.native.binaries import Binary, Span, open_binary
from peakline.workloads.native.counting.x86 import decode, direct_target
from peakline.workloads.native.process.memory import regions_of


@dataclass(frozen=True, eq=False)
class Function:
    """A function with the parts that its compiler split off, or code that is only timed."""

    name: str
    binary: Binary | None = None
    spans: tuple[Span, ...] = ()
    uncounted: str | None = None  # why
    overhead: bool = False  # nobody expects it to be counted
    waiting: bool = False  # it passes the time until other threads are done
    faulting: "Function | None" = None  # see `faults_of`


_the_function = cache(Function)  # each exists once, so that it is quick to look up


def _overhead(name: str, why: str, *, waiting: bool = False) -> Function:
    return Function(f"[{name}]", uncounted=why, overhead=True, waiting=waiting)


_WAITS = "threads wait here for each other"
_OPENMP = _overhead("OpenMP runtime", _WAITS, waiting=True)
_OVERHEAD_BY_FILE = {
    r"lib(g|i)?omp5?[-.]": _OPENMP,
    r"lib(mpi|mpich|open-pal|open-rte|pmix|uc[pst]|fabric)[-._]|mca_": _overhead(
        "MPI library", "ranks exchange messages and wait here", waiting=True
    ),
    r"(lib)?python[0-9.]*[dmt]?($|\.so)": _overhead(
        "Python interpreter", "only compiled code is counted"
    ),
    r"ld-(linux|musl|2)": _overhead("dynamic loader", "it loads the libraries"),
    r"\[vdso]": _overhead("clock calls", "it is the kernel's code"),
}
_OVERHEAD_BY_SYMBOL = {
    r"(gomp|GOMP|__kmpc?)_": _OPENMP,
    r"(blas_thread_server|exec_blas(_async_wait)?|_*sched_yield)$": _overhead(
        "thread pool", _WAITS, waiting=True
    ),
}
_LINKAGE = _overhead("calls to libraries", "these are the jumps that lead into them")
GENERATED = Function(
    "[JIT code]",
    uncounted="it is generated at run time, without names: set ONEDNN_JIT_PROFILE=2 for oneDNN, "
    "or ENABLE_GDBLISTENER=1 for Julia",
)
ADDED = _overhead("peakline", "the model of the caches")
SYSTEM = _overhead("system calls", "the kernel's work for the program, other than page faults")
_CHOSEN_AT_LOAD = (  # glibc picks their code for the CPU, and strips the names of the variants
    "memcpy memset memcmp memchr strlen strcmp strchr "
    "exp log pow sin cos tan sincos atan atan2 expf logf powf sinf cosf"
)


def function_at(path: str, binary: Binary | None, address: int | None) -> Function:
    """The owner of the code at one of a mapped file's own addresses."""
    file = Path(path).name
    if overhead := _matching(_OVERHEAD_BY_FILE, file):
        return overhead
    if binary is None:
        anonymous = not path.startswith("/") or path.startswith(("//", "/memfd:", "/dev/zero"))
        gone = _the_function(f"[{file}]", uncounted="its file is gone, or cannot be read")
        return GENERATED if anonymous else gone
    if not binary.is_64_bit:
        return _the_function(f"[{file}]", binary, uncounted="it is 32-bit code")
    if address is None or (span := binary.span_at(address)) is None:
        why = "no symbol or unwind record bounds this code"
        return _the_function(f"[{file}]", binary, uncounted=why)
    return function_of(binary, span)


@cache
def function_of(binary: Binary, span: Span) -> Function:
    refusal = _refusal(binary)
    if binary.is_linkage(span.start):
        return _LINKAGE
    if (symbol := binary.symbol(span)) is None:
        for name, spans in _variants(binary).items():
            if span in spans:
                return _the_function(name, binary, spans, refusal)
        return Function(f"{Path(binary.path).name}+{span.start:#x}", binary, (span,), refusal)
    if overhead := _matching(_OVERHEAD_BY_SYMBOL, symbol):
        return overhead
    if binary.is_go:
        return Function(symbol, binary, (span,), refusal)
    parent = _parent(symbol)
    parts = list(binary.parts_named(parent))
    namesakes = len(set(map(binary.symbol, parts))) < len(parts)  # static, in several files
    if span not in parts or namesakes:
        parts = [span]
    return _the_function(readable(parent), binary, tuple(parts), refusal)


@cache
def faults_of(function: Function) -> Function:
    """Stands for the kernel's time for the page faults that the function causes."""
    return Function(function.name, faulting=function)


def _matching(table: dict[str, Function], name: str) -> Function | None:
    return next((each for pattern, each in table.items() if re.match(pattern, name)), None)


def _refusal(binary: Binary) -> str | None:
    if not binary.is_x86_64:
        return "only x86-64 code can be counted"
    if binary.has_restartable_sequences:
        return "its file has restartable sequences, which must stay where they are"
    return "Go's runtime must know all the code that runs" if binary.is_go else None


def _parent(symbol: str | None) -> str:
    """`solve._omp_fn.0`, `solve.cold` and `solve.part.1` are all `solve`."""
    return re.sub(r"^(\w+)[.@].*", r"\1", symbol or "")


def readable(symbol: str) -> str:
    """As the source spells it, for C++ and for the procedures of Fortran's modules."""
    if symbol == "MAIN__":
        return "main program"
    if in_module := re.fullmatch(r"__(\w+)_MOD_(\w+)", symbol):
        return "::".join(in_module.groups())
    if not symbol.startswith("_Z"):
        return symbol
    with suppress(OSError):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = ctypes.c_char_p
        if name := demangle(symbol.encode(errors="replace"), None, None, None):
            return str(name.decode(errors="replace"))
    return symbol


@cache
def _variants(binary: Binary) -> dict[str, tuple[Span, ...]]:
    """Where this process has the same libc or libm, it was given the same variants."""
    if not (binary.is_x86_64 and re.match(r"lib[cm][-.]", Path(binary.path).name)):
        return {}
    own = [each for each in regions_of(os.getpid()) if each.executable and each.path == binary.path]
    if not own or open_binary(binary.path) is not binary:
        return {}
    bias = own[0].start - (binary.address_of(own[0].offset) or 0)
    library, variants = ctypes.CDLL(binary.path), {}
    for name in filter(partial(hasattr, library), _CHOSEN_AT_LOAD.split()):
        address = ctypes.cast(library[name], ctypes.c_void_p).value or 0
        if span := binary.span_at(address - bias):
            # For long arrays these two jump into their sibling variants.
            code = decode(binary.read(span), span.start) if name in ("memcpy", "memset") else []
            siblings = map(binary.span_at, filter(None, map(direct_target, code)))
            variants[name] = tuple(sorted({span, *filter(None, siblings)}))
    return variants
