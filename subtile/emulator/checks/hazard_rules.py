"""The wait states that CDNA needs between two instructions, because the hardware does not interlock.

"Guide" is the CDNA2, CDNA3 or CDNA4 ISA guide: "NOPs" is its section 4.5, and "matrix" its section on
dependency resolution for matrix instructions. "LLVM" is GCNHazardRecognizer.cpp of LLVM 22. Where the
sources differ, the larger count holds.

These breaches in others' kernels were examined, and the rules stay. Triton's loops that end in an MFMA, a
conditional branch and `s_branch` lack a wait state, as LLVM counts the branch that is jumped over. It also
reads a 16-pass MFMA's result after 19 of 20 (llvm/llvm-project#222040). AITER has no wait state between a
write of M0 and a load to LDS, where LLVM puts one. Tensile's kernels break the rules that have a name.
"""

from collections.abc import Callable
from typing import NamedTuple

from subtile.emulator.hardware import EXEC_MASK, M0, MODE, SCALAR_MASK, VCC, VECTOR_MASK, mask_of
from subtile.emulator.operation import Matrix, Operation, Role, Trait, Unit
from subtile.emulator.targets import CDNA, CDNA2, CDNA3, CDNA4, Architecture

LONGEST_WAIT = 20
EVERY_REGISTER = -1

RegisterSet = Callable[[Operation], int]
WaitStates = Callable[[Operation, Operation, Architecture], int]


class Side(NamedTuple):
    """One of the two instructions of a rule, and the registers by which it is involved."""

    units: tuple[Unit, ...]
    registers: RegisterSet
    any_trait: int = 0
    no_trait: int = 0

    def matches(self, unit: Unit, traits: int) -> bool:
        has_one = not self.any_trait or bool(traits & self.any_trait)
        return unit in self.units and has_one and not traits & self.no_trait


class Rule(NamedTuple):
    """Applies where the registers of the two sides overlap."""

    what: str
    first: Side
    second: Side
    wait_states: int
    source: str
    architectures: tuple[Architecture, ...] = CDNA
    exactly: WaitStates | None = None
    """If the count depends on the two instructions. `wait_states` is then its largest value."""
    across: int = 0
    """If given, a trait that the instruction straight before the second must have."""
    name: str = ""
    """By which it can be waived alone, if others' kernels break it."""


def written(among: int = EVERY_REGISTER) -> RegisterSet:
    return lambda operation: operation.write_mask & among


def read(operation: Operation) -> int:
    return operation.read_mask


def regardless(operation: Operation) -> int:
    return EVERY_REGISTER


def matrix_of(operation: Operation) -> Matrix:
    assert operation.mfma
    return operation.mfma


def factors(operation: Operation) -> int:
    return matrix_of(operation).factor_mask


def _used(operation: Operation) -> int:
    return operation.read_mask | operation.write_mask


def _inputs(operation: Operation) -> int:
    return operation.read_mask | mask_of(operation.registers(Role.MERGE))


def _data(operation: Operation) -> int:
    return mask_of(operation.data)


def _wide_data(operation: Operation) -> int:
    return mask_of(operation.data) if len(operation.data) > 2 else 0


def _c(operation: Operation) -> int:
    return matrix_of(operation).c_mask


def _result(first: Operation, second: Operation, architecture: Architecture) -> int:
    mfma = matrix_of(first)
    if mfma.pipeline == "f64":
        return 6 if mfma.size == 4 else mfma.passes + 3
    if architecture is not CDNA2 and mfma.pipeline == "f32":
        return mfma.passes + 2
    return mfma.passes + (4 if architecture is CDNA4 and mfma.passes > 2 else 3)


def _result_read(first: Operation, second: Operation, architecture: Architecture) -> int:
    mfma = matrix_of(first)
    if mfma.pipeline == "f64" and second.unit is not Unit.VALU:
        return 9 if mfma.size == 4 else 18
    return _result(first, second, architecture)


def _accumulated(first: Operation, second: Operation, architecture: Architecture) -> int:
    one, other = matrix_of(first), matrix_of(second)
    is_chain = (one.opcode, one.passes, one.d) == (other.opcode, other.passes, other.c)
    if one.pipeline == "f64":
        return 4 if one.size == 4 else 0 if is_chain else one.passes + 1
    if architecture is CDNA2:
        return 0 if is_chain else one.passes + (other.pipeline == "f64")
    if is_chain:
        return 2 if one.passes == 2 else 0
    if one.pipeline == "f32":
        return one.passes
    return one.passes + 1 + (architecture is CDNA4 and (other.is_xdl or one.passes > 2))


def _c_overwritten(first: Operation, second: Operation, architecture: Architecture) -> int:
    mfma = matrix_of(first)
    reads_late = mfma.is_xdl or (architecture is CDNA2 and mfma.pipeline == "f32")
    return mfma.passes - 1 if reads_late else 0


def _dot_used(first: Operation, second: Operation, architecture: Architecture) -> int:
    """The same opcode may take the result at once, but only as its addend."""
    result = first.writes[0]
    only_added = second.reads.count(result) <= second.data.count(result)
    return 0 if first.mnemonic == second.mnemonic and only_added else 3


def _part_used(first: Operation, second: Operation, architecture: Architecture) -> int:
    """The guide also wants a wait state between a low convert and the high one; LLVM's code has none."""
    fills_the_rest = first.traits & Trait.LOW_CONVERT and first.mnemonic == second.mnemonic
    return 0 if fills_the_rest and not first.write_mask & second.read_mask else 1


_VALU, _MFMA, _SALU, _VMEM = (Unit.VALU,), (Unit.MFMA,), (Unit.SALU,), (Unit.VMEM,)
_MEMORY = (Unit.VMEM, Unit.LDS)
_NOT_MFMA = (Unit.VALU, *_MEMORY)
_LANE_ACCESS = Trait.READ_LANE | Trait.WRITE_LANE
_FROM_CDNA3 = (CDNA3, CDNA4)

_MFMA_RESULT = Side(_MFMA, written())
_VECTOR_RESULT = Side(_VALU, written(VECTOR_MASK))
_SCALAR_RESULT = Side(_VALU, written(SCALAR_MASK))
_EXEC_RESULT = Side(_VALU, written(EXEC_MASK))
_VALU_READ = Side(_VALU, read)
_WIDE_STORE, _OVERWRITE = Side(_VMEM, _wide_data), Side(_VALU + _MFMA, written())
_SET_MODE = Side(_SALU, written(1 << MODE))

# fmt: off
RULES = (
    Rule("an MFMA's result is an MFMA's input", _MFMA_RESULT, Side(_MFMA, factors),
         20, "guide, matrix", exactly=_result),
    Rule("an MFMA's result is accumulated", _MFMA_RESULT, Side(_MFMA, _c),
         18, "guide, matrix", exactly=_accumulated),
    Rule("an MFMA's result is read", _MFMA_RESULT, Side(_NOT_MFMA, read),
         20, "guide, matrix", exactly=_result_read, name="mfma-result-wait-states"),
    Rule("an MFMA's result is overwritten", _MFMA_RESULT, Side(_NOT_MFMA, written()),
         20, "guide, matrix", exactly=_result),
    Rule("an MFMA's C input is overwritten", Side(_MFMA, _c), Side(_NOT_MFMA, written()),
         15, "guide, matrix", exactly=_c_overwritten),
    Rule("an f64 FMA follows an f64 MFMA", Side(_MFMA, regardless, Trait.F64_MFMA),
         Side(_VALU, written(), Trait.F64_FMA), 2, "LLVM"),
    Rule("a scalar that the VALU wrote is used by a memory instruction", _SCALAR_RESULT, Side(_VMEM, read),
         5, "guide, NOPs"),
    Rule("a scalar that the VALU wrote selects a lane", _SCALAR_RESULT, Side(_VALU, _data, _LANE_ACCESS),
         4, "guide, NOPs"),
    Rule("VCC that the VALU wrote finishes a division", Side(_VALU, written(3 << VCC)),
         Side(_VALU, read, Trait.DIVIDE_FINISH), 4, "guide, NOPs"),
    Rule("a scalar that the VALU wrote is read by the VALU", _SCALAR_RESULT, _VALU_READ,
         2, "guide, NOPs; LLVM for a carry", _FROM_CDNA3, name="valu-mask-wait-states"),
    Rule("the VALU wrote EXEC", _EXEC_RESULT, Side(_VMEM, regardless),
         5, "LLVM", name="exec-memory-wait-states"),
    Rule("the VALU wrote EXEC", _EXEC_RESULT, Side(_VALU, regardless, Trait.DPP),
         5, "guide, NOPs"),
    Rule("the VALU wrote EXEC", _EXEC_RESULT, Side(_MFMA, regardless),
         4, "guide, matrix"),
    Rule("the VALU wrote EXEC", _EXEC_RESULT, Side(_VALU, regardless, Trait.SWAP | _LANE_ACCESS),
         4, "guide, NOPs", _FROM_CDNA3),
    Rule("a dot product's result is used", Side(_VALU, written(), Trait.DOT), Side(_NOT_MFMA + _MFMA, _used),
         3, "guide, matrix", exactly=_dot_used),
    Rule("a VALU result is an MFMA's input", _VECTOR_RESULT, Side(_MFMA, read),
         2, "guide, matrix", name="mfma-input-wait-states"),
    Rule("a VALU result goes to memory across an f64 MFMA", _VECTOR_RESULT, Side(_MEMORY, read),
         2, "LLVM", (CDNA2,), across=Trait.F64_MFMA),
    Rule("a VALU result is moved across lanes", _VECTOR_RESULT, Side(_VALU, read, Trait.DPP | Trait.SWAP),
         2, "guide, NOPs"),
    Rule("a lane of a VALU result is read", _VECTOR_RESULT, Side(_VALU, read, Trait.READ_LANE),
         1, "guide, NOPs", _FROM_CDNA3),
    Rule("a transcendental's result is read", Side(_VALU, written(), Trait.TRANSCENDENTAL),
         Side(_VALU, read, no_trait=Trait.TRANSCENDENTAL), 1, "guide, NOPs", _FROM_CDNA3),
    Rule("a partly written register is used", Side(_VALU, written(VECTOR_MASK), Trait.PARTIAL_WRITE),
         Side(_VALU, _inputs), 1, "guide, NOPs", _FROM_CDNA3, exactly=_part_used),
    Rule("a packed f32 result is read", Side(_VALU, written(), Trait.PACKED_F32), _VALU_READ,
         1, "LLVM", _FROM_CDNA3),
    Rule("a hardware register is set again", _SET_MODE, _SET_MODE,
         2, "guide, NOPs"),
    Rule("a load to LDS follows a write of M0", Side(_SALU, written(1 << M0)),
         Side(_VMEM, read, Trait.LDS_DMA), 1, "LLVM"),
    # The guides excuse a store whose soffset is a register; gfx950 was seen to store wrong data even so.
    Rule("the data of a wide store is overwritten", _WIDE_STORE, _OVERWRITE,
         2, "guide, NOPs; llvm/llvm-project#197267", _FROM_CDNA3),
    Rule("the data of a wide store is overwritten", _WIDE_STORE, _OVERWRITE,
         1, "guide, NOPs", (CDNA2,)),
)
# fmt: on
