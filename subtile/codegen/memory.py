"""Pointers, buffer descriptors and lane masks: what every fragment that touches memory needs."""

from math import prod
from typing import Any

from subtile.codegen import scalars
from subtile.codegen.arguments import TensorRegisters
from subtile.codegen.code import Code, Place, Temporary
from subtile.codegen.symbolic import Value, symbol
from subtile.isa import Instruction, Register, barrier, op
from subtile.isa.instruction import await_
from subtile.target import Arch

THREAD = symbol(scalars.THREAD_ID, 1024)

_LOADS = {1: "ubyte", 2: "ushort", 4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}
_STORES = {**_LOADS, 1: "byte", 2: "short"}


def lane(wave_size: int) -> Any:
    return THREAD % wave_size


def buffer_load(width: int) -> str:
    return f"buffer_load_{_LOADS[width]}"


def buffer_store(width: int) -> str:
    return f"buffer_store_{_STORES[width]}"


def ds_read(width: int) -> str:
    return f"ds_read_{'u' if width < 4 else 'b'}{8 * width}"


def ds_write(width: int) -> str:
    return f"ds_write_b{8 * width}"


def dwords(width: int) -> int:
    return max(1, width // 4)


def offen(offset: int = 0) -> str:
    return f"offen offset:{offset}" if offset else "offen"


def ds_offset(offset: int) -> str:
    return f"offset:{offset}" if offset else ""


def wave_id(waves: tuple[int, ...]) -> Any:
    return symbol(scalars.WAVE_ID, prod(waves))


def wave_along(waves: tuple[int, ...], axis: int) -> Any:
    """Compute a wave's place in its group, along M (axis 0), N or K."""
    return wave_id(waves) // prod(waves[:axis]) % waves[axis]


def synchronise(waves: tuple[int, ...], lds: int, note: str) -> Instruction:
    """Make a barrier. A lone wave needs none, and only waits for its own accesses."""
    return await_(lds) if prod(waves) == 1 else barrier(lds, note)


def add_offset(code: Code, result: Register, pointer: Register, offset: Value, high: Place = 0) -> None:
    code.emit("s_add_u32", result[0], pointer[0], code.value(offset))
    code.emit("s_addc_u32", result[1], pointer[1], high)


def add_product(code: Code, result: Register, pointer: Register, left: Value, right: Value) -> None:
    """Compute `result = pointer + left * right`, in 64 bits."""
    add_offset(code, result, pointer, left * right, code.compute("s_mul_hi_u32", left, right))


def move_to_batch(code: Code, tensor: TensorRegisters, bits: int) -> None:
    batch, stride = symbol(scalars.BATCH), symbol(tensor.batch_stride)
    if bits % 8:
        stride = stride // 4 * (bits // 2) + stride % 4 * bits // 8
    else:
        batch *= bits // 8
    add_product(code, tensor.pointer, tensor.pointer, batch, stride)


def ld_to_bytes(code: Code, tensor: TensorRegisters, bits: int) -> None:
    code.assign(
        tensor.ld, symbol(tensor.ld, 1 << 30) * bits // 8, "the leading dimension, in bytes from now on"
    )


def set_format(descriptor: Register, arch: Arch) -> Instruction:
    return op.s_mov_b32(descriptor[3], arch.buffer_word)


def off_if_negative(
    code: Code, margin: Value, offset: Value | Register, into: Register | None = None
) -> Place:
    """Put `offset` out of range in lanes whose `margin` is below 0, with no compare and so no nops."""
    result = into or Temporary("v")
    code.emit("v_and_or_b32", result, code.vector(margin), scalars.LANE_OFF, offset)
    return result


def clamp(code: Code, value: Value, most: int) -> Any:
    """Limit a signed scalar to 0..most."""
    return code.scalar("s_min_i32", code.compute("s_max_i32", value, 0), most)


def count_down(counter: Register, descriptors: list[Register]) -> list[Instruction]:
    """Empty the descriptors once the counter runs out, so that prefetches past the end touch nothing."""
    note = "nothing to load past the last tile"
    empty = [op.s_cselect_b32(each[2], 0, each[2], note=note) for each in descriptors]
    return [op.s_sub_u32(counter, counter, 1), *empty]
