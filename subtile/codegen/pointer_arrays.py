"""Batches of pointers: the code that replaces an array's address with that of the workgroup's matrix."""

from collections.abc import Sequence
from typing import NamedTuple

from subtile.codegen.arguments import Arguments, TensorRegisters
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.scalars import BATCH, KERNEL_ARGUMENTS, SCALAR_TEMPORARIES
from subtile.contract.pointer_array import OF_POINTERS
from subtile.isa import Item, op

_OFFSETS = SCALAR_TEMPORARIES.part(0, 2), SCALAR_TEMPORARIES.part(2, 2)
_PLACE, _KIND = SCALAR_TEMPORARIES.part(4, 2)


class PointerArray(NamedTuple):
    name: str
    tensor: TensorRegisters
    offset_at: int  # where the arguments have the offset that is added to each pointer
    shift: int  # which turns the offset into bytes
    kind_at: int | None  # where they have `gemm_info`, which may say that the batch is strided after all

    @classmethod
    def of(cls, arguments: Arguments, name: str, bits: int) -> "PointerArray | None":
        places = {each.name: each.offset for each in arguments.layout}
        for unit, shift in (("byte", 0), ("element", (bits // 8).bit_length() - 1)):
            if (place := places.get(f"{unit}_offset_{name}")) is not None:
                return cls(name, arguments.tensor(name), place, shift, places.get("gemm_info"))
        return None


def follow(given: Sequence[PointerArray | None]) -> Items:
    """Load the addresses of up to two matrices, and clear their batch strides. A null array is not read."""
    if not (arrays := [each for each in given if each]):
        return ()
    loads: list[Item] = [op.s_lshl_b32(_PLACE, BATCH, 3)]
    moves: list[Item] = []
    for (name, (pointer, _, stride), offset_at, shift, _), offset in zip(arrays, _OFFSETS, strict=False):
        address = op.s_load_dwordx2(pointer, pointer, _PLACE, note=f"this batch's {name.upper()}")
        loads += op.s_load_dwordx2(offset, KERNEL_ARGUMENTS, offset_at), op.s_mov_b32(stride, 0)
        loads += skipped_if([op.s_cmp_eq_u64(pointer, 0)], 1, f"no_array_{name}", [address])
        moves += [op.s_lshl_b64(offset, offset, shift)] if shift else []
        moves += (
            op.s_add_u32(pointer[0], pointer[0], offset[0]),
            op.s_addc_u32(pointer[1], pointer[1], offset[1]),
        )
    if arrays[0].kind_at is None:
        return *loads, *moves
    test = (
        op.s_load_dword(_KIND, KERNEL_ARGUMENTS, arrays[0].kind_at, note="gemm_info"),
        op.s_cmp_ge_u32(_KIND, OF_POINTERS),
    )
    return skipped_if(test, 0, f"strided_{arrays[0].name}", [*loads, *moves])
