"""Instructions that a hardware bug makes unreliable on some targets, wherever they stand.

The source is LLVM 23, whose code generator avoids each, unless a row names another. The bugs that concern
two instructions are in `guards`. LLVM's other bugs for our targets concern images, traps and exports, which
are not modelled.
"""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from subtile.emulator.code_object import LoadedKernel
from subtile.emulator.faults import Violation
from subtile.emulator.hardware import VECTOR_MASK, VGPR, mask_of
from subtile.emulator.operation import Instruction

_LONGEST_ENTRY = 48  # bytes
_PREFETCH = 0xEE << 10 | 93  # bits 31:14 of global_prefetch_b8


class Bug(NamedTuple):
    mnemonics: str | tuple[str, ...]
    """How the affected mnemonics start."""
    affects: Callable[[Instruction, LoadedKernel], object]
    advice: str


def _has_negative_offset_and_sgpr(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return " offset:-" in instruction.text and any(each < VGPR for each in instruction.operation.reads)


def _result_overlaps_a_source(instruction: Instruction, kernel: LoadedKernel) -> int:
    """LLVM lets the result overlap the addend's upper half, which can spoil only the result's own."""
    reads = instruction.operation.reads
    has_vector_addend = instruction.text.rpartition(", ")[2].startswith("v[")
    is_shifted = has_vector_addend and reads[-1] == instruction.operation.writes[0]
    return instruction.operation.write_mask & mask_of(reads[:-1] if is_shifted else reads) & VECTOR_MASK


def _shifts_by_the_last_register(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return kernel.vgprs % 8 == 0 and instruction.text.split(", ")[1] == f"v{kernel.vgprs - 1}"


def _starts_with_few_sgprs(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return instruction.address == 0 and kernel.user_sgpr_count + kernel.system_sgpr_count < 16


def _is_not_sdwa(instruction: Instruction, kernel: LoadedKernel) -> bool:
    return "_sdwa " not in instruction.text


def _lacks_the_entry_sequence(instruction: Instruction, kernel: LoadedKernel) -> bool:
    if instruction.address:
        return False
    start = kernel.image[kernel.entry : kernel.entry + _LONGEST_ENTRY]
    return not any(word >> 14 == _PREFETCH for (word,) in struct.iter_unpack("<I", start[: len(start) & ~3]))


def _has_an_empty_fixed_field(instruction: Instruction, kernel: LoadedKernel) -> bool:
    """The guide's 10.11.1 and 14.3.7. ROCm 7.2's assembler makes this mistake."""
    low, width = (56, 8) if instruction.mnemonic.startswith("tensor") else (50, 9)
    return not int.from_bytes(instruction.encoding, "little") >> low & (1 << width) - 1


_BUGS = {
    "initial-unclaused-vmem-bug": Bug(
        "",
        _lacks_the_entry_sequence,
        "start with s_mov_b64 s[64:65], 0; v_nop; global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE",
    ),
    "empty-fixed-field": Bug(
        ("tensor_", "v_wmma_scale"),
        _has_an_empty_fixed_field,
        "the assembler left a fixed field 0; use LLVM 22.1 or later",
    ),
    "cvt-fp8-vop1-bug": Bug(
        ("v_cvt_f32_fp8", "v_cvt_f32_bf8"), _is_not_sdwa, "this form is unreliable; use the SDWA form"
    ),
    "negative-scratch-offset-bug": Bug(
        "scratch_", _has_negative_offset_and_sgpr, "a negative offset beside an SGPR causes a page fault"
    ),
    "mad-intra-fwd-bug": Bug(
        ("v_mad_u64_u32", "v_mad_i64_i32"), _result_overlaps_a_source, "the result may not overlap a source"
    ),
    "shift64-high-reg-bug": Bug(
        ("v_lshlrev_b64", "v_lshrrev_b64", "v_ashrrev_i64"),
        _shifts_by_the_last_register,
        "the count of a 64-bit shift may not be in the wave's last VGPR",
    ),
    "packed-fma-op-sel-bug": Bug(  # ROCm/rocMLIR#2459
        "v_pk_fma_f32",
        lambda instruction, kernel: " op_sel:[0,1,0]" in instruction.text,
        "with op_sel:[0,1,0] the low half's product is sometimes dropped; use v_fma_f32",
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
                    cause = f"{kernel.target.name} has the {name}: {bug.advice}"
                    raise Violation("bug", cause, instruction=instruction)
