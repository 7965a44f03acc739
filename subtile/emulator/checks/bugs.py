"""Instructions that a hardware bug makes unreliable on some targets, wherever they stand.

The source is LLVM 22, whose code generator avoids each. The bugs that concern two instructions are in
`guards`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import VECTOR_MASK, VGPR
from subtile.emulator.operation import Instruction


class Bug(NamedTuple):
    mnemonics: str | tuple[str, ...]
    """How the affected mnemonics start."""
    affects: Callable[[Instruction, LoadedKernel], object]
    advice: str


def _has_negative_offset_and_sgpr(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return " offset:-" in instruction.text and any(each < VGPR for each in instruction.operation.reads)


def _result_overlaps_a_source(instruction: Instruction, kernel: LoadedKernel) -> int:
    return instruction.operation.write_mask & instruction.operation.read_mask & VECTOR_MASK


def _shifts_by_the_last_register(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return kernel.vgprs % 8 == 0 and instruction.text.split(", ")[1] == f"v{kernel.vgprs - 1}"


def _starts_with_few_sgprs(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return instruction.address == 0 and kernel.user_sgpr_count + kernel.system_sgpr_count < 16


_BUGS = {
    "negative-scratch-offset-bug": Bug(
        "scratch_", _has_negative_offset_and_sgpr, "a negative offset beside an SGPR causes a page fault"
    ),
    "mad-intra-fwd-bug": Bug(
        ("v_mad_u64_u32", "v_mad_i64_i32"), _result_overlaps_a_source, "the result may not overlap a source"
    ),
    "Shift64HighRegBug": Bug(
        ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64"),
        _shifts_by_the_last_register,
        "the count of a 64-bit shift may not be in the wave's last VGPR",
    ),
    "user-sgpr-init16-bug": Bug(
        "",
        _starts_with_few_sgprs,
        "user SGPRs and workgroup ids must number 16; raise .amdhsa_user_sgpr_count",
    ),
}


def check_bugs(instructions: Sequence[Instruction], kernel: LoadedKernel) -> None:
    for name in kernel.target.bugs:
        if bug := _BUGS.get(name):
            for instruction in instructions:
                if instruction.operation.mnemonic.startswith(bug.mnemonics) and bug.affects(
                    instruction, kernel
                ):
                    cause = f"{kernel.target.name} has LLVM's {name}: {bug.advice}"
                    raise Violation("bug", cause, instruction=instruction)
