"""The instruction behind each compute ceiling, and the GPUs that run it natively."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from peakline.catalog.geforce import is_geforce
from peakline.model.ceiling import Engine

Capability = tuple[int, int]
InstructionFamily = Literal["fma", "mma.sync", "wgmma"]

# The compute capabilities whose machine code the tests inspect.
CAPABILITIES: tuple[Capability, ...] = (
    *((7, 0), (7, 5), (8, 0), (8, 6), (8, 7), (8, 9), (9, 0)),
    *((10, 0), (10, 3), (12, 0), (12, 1)),
)
# Their tensor cores reach the peak only with tcgen05.mma, for which there is no kernel here.
_TCGEN05_MAJORS = (10, 11)
_ACCUMULATORS = {"f64": "fp64", "f32": "fp32", "s32": "int32"}


@dataclass(frozen=True)
class Instruction:
    """D += A × B on an m×k and a k×n matrix, by one warp or, for wgmma, four."""

    family: InstructionFamily
    dtype: str
    types: str  # as PTX spells them, D's first
    opcode: str  # as the disassembler spells it
    mnk: tuple[int, int, int]
    since: Capability
    until: Capability = (99, 0)  # the last that runs it natively
    products: int = 1  # independent ones in one instruction

    @property
    def engine(self) -> Engine:
        return "vector" if self.family == "fma" else "matrix"

    @property
    def accumulate(self) -> str:
        return self.dtype if self.family == "fma" else _ACCUMULATORS[self.types[:3]]

    @property
    def operations(self) -> int:
        m, n, k = self.mnk
        return 2 * m * n * k * self.products

    @property
    def ptx(self) -> str:
        shape = "m{}n{}k{}".format(*self.mnk)
        return {
            "fma": f"fma.rn.{self.types}",
            "mma.sync": f"mma.sync.aligned.{shape}.row.col.{self.types}",
            "wgmma": f"wgmma.mma_async.sync.aligned.{shape}.{self.types}",
        }[self.family]


_fma = partial(Instruction, "fma", mnk=(1, 1, 1))
_wgmma = partial(Instruction, "wgmma", since=(9, 0), until=(9, 0))
_mma = partial(Instruction, "mma.sync")

# Of those for one dtype and engine, the fastest comes first.
INSTRUCTIONS = (
    _fma("fp64", "f64", "DFMA", since=(7, 0), products=32),
    _fma("fp32", "f32", "FFMA", since=(7, 0), products=32),
    _fma("fp16", "f16x2", "HFMA2", since=(7, 0), products=64),
    _fma("bf16", "bf16x2", "HFMA2", since=(8, 0), products=64),
    _wgmma("tf32", "f32.tf32.tf32", "HGMMA", (64, 256, 8)),
    _wgmma("bf16", "f32.bf16.bf16", "HGMMA", (64, 256, 16)),
    _wgmma("fp16", "f32.f16.f16", "HGMMA", (64, 256, 16)),
    _wgmma("fp8", "f32.e4m3.e4m3", "QGMMA", (64, 256, 32)),
    _wgmma("int8", "s32.s8.s8", "IGMMA", (64, 256, 32)),
    _mma("fp64", "f64.f64.f64.f64", "DMMA", (8, 8, 4), (8, 0), (8, 0)),
    _mma("fp64", "f64.f64.f64.f64", "DMMA", (16, 8, 16), (9, 0), (9, 0)),
    _mma("fp64", "f64.f64.f64.f64", "DMMA", (8, 8, 4), (10, 0), (10, 3)),
    _mma("tf32", "f32.tf32.tf32.f32", "HMMA", (16, 8, 8), (8, 0)),
    _mma("bf16", "f32.bf16.bf16.f32", "HMMA", (16, 8, 16), (8, 0)),
    _mma("fp16", "f32.f16.f16.f32", "HMMA", (8, 8, 4), (7, 0), (7, 2), products=4),
    _mma("fp16", "f32.f16.f16.f32", "HMMA", (16, 8, 8), (7, 5), (7, 5)),
    _mma("fp16", "f32.f16.f16.f32", "HMMA", (16, 8, 16), (8, 0)),
    # From 9.0 to 11.0 this compiles too, but into fp16 work that the compiler hoists and shares.
    _mma("fp8", "f32.e4m3.e4m3.f32", "QMMA", (16, 8, 32), (8, 9), (8, 9)),
    _mma("fp8", "f32.e4m3.e4m3.f32", "QMMA", (16, 8, 32), (12, 0), (12, 1)),
    _mma("int8", "s32.s8.s8.s32", "IMMA", (8, 8, 16), (7, 5), (7, 5)),
    _mma("int8", "s32.s8.s8.s32", "IMMA", (16, 8, 32), (8, 0)),
)


def native_instructions(capability: Capability) -> list[Instruction]:
    return [each for each in INSTRUCTIONS if each.since <= capability <= each.until]


def faster_instruction(instruction: Instruction, capability: Capability, name: str) -> str | None:
    """What the GPU's peak needs, if this instruction cannot reach it."""
    if instruction.family != "mma.sync" or instruction.dtype == "fp64":
        return None
    if capability == (9, 0):
        return "wgmma"
    # Users report that it is spared the halving: NVIDIA/CUDALibrarySamples 283, Triton 11320.
    if capability == (12, 0) and instruction.dtype == "fp8" and is_geforce(name):
        return "block-scaled mma"
    return "tcgen05.mma" if capability[0] in _TCGEN05_MAJORS else None
