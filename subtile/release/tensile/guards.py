"""Entry code that checks the leading dimensions which a host cannot. The kernel's own words follow it."""

import struct
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from subtile.codegen import passes
from subtile.codegen.hosts import trap_unless
from subtile.codegen.scalars import WORKGROUP_ID
from subtile.contract import signature
from subtile.contract.kernel import KernelInfo, largest_ld
from subtile.contract.unit import PRELOAD_ENTRY, Assembly
from subtile.isa import Item, op, s
from subtile.isa.registers import SCALAR_FILE_MASK, SPECIAL
from subtile.target import TARGETS
from subtile.toolchain import find_toolchain
from subtile.toolchain.encoder import Encoded, Encoder
from subtile.toolchain.listing import S_NOP

_BLOCK = PRELOAD_ENTRY  # bytes, which keeps the kernel aligned and gives each of its entries a guard
_PROPERTIES = struct.Struct("<56xHH4x")  # of a descriptor: the SGPRs that it asks for, and its preload
_BEFORE_ARGUMENTS = (4, 2, 2)  # SGPRs that the first three bits of those put before the arguments' address
_PRELOAD_LENGTH = 0x7F
_FREE = SPECIAL["vcc_lo"]  # every kernel has it, and none starts with a value in it


def guarded(kernel: Encoded, info: KernelInfo, names: Collection[str], llvm: str | None) -> Encoded:
    """Make the kernel trap if one of these leading dimensions is over its limit."""
    assert isinstance(kernel.descriptor, bytes)
    properties, preload = _PROPERTIES.unpack(kernel.descriptor)
    pointer = sum(count for bit, count in enumerate(_BEFORE_ARGUMENTS) if properties >> bit & 1)
    limits = tuple(
        (x.offset, _limit(info, x.name)) for x in signature.arguments(info.solution) if x.name in names
    )
    entries, target = 2 if preload & _PRELOAD_LENGTH else 1, info.solution.target
    *checks, branch = _words(_encoder(llvm, target), target, pointer, limits)
    words = [*checks, branch + entries * _BLOCK // 4 - len(checks) - 1]
    block = struct.pack(f"<{_BLOCK // 4}I", *words, *[S_NOP] * (_BLOCK // 4 - len(words)))
    return kernel._replace(code=block * entries + kernel.code)


def _limit(info: KernelInfo, argument: str) -> int:
    matrix = argument.removeprefix("ld_") if argument in ("ld_a", "ld_b") else "d"
    return largest_ld(getattr(info.limits, f"span_{matrix}"), info.solution.key(matrix))


@cache
def _words(encoder: Encoder, target: str, pointer: int, limits: tuple[tuple[int, int], ...]) -> list[int]:
    """Encode the checks, and then a branch of no length."""
    items: list[Item] = []
    for offset, limit in limits:
        items.append(op.s_load_dword(_FREE, s(pointer, 2), offset))
        items += trap_unless([op.s_cmp_le_u32(_FREE, limit)], f"ld_at_{offset}")
    # Ours start by copying their id to an SGPR and by setting MODE. A `source` may count on what was there.
    arch = TARGETS[target].arch
    entry = "".join(line for line in arch.entry.splitlines(keepends=True) if "s_setreg" not in line)
    gpu = TARGETS[target]._replace(arch=replace(arch, workgroup_id=WORKGROUP_ID.text, entry=entry))
    *checks, last = passes.finish([*items, op.s_endpgm()], gpu, SCALAR_FILE_MASK)
    code = encoder.encode(Assembly("guard", (*checks, last.replace("s_endpgm", "s_branch 0")), {}, {})).code
    return [word for [word] in struct.iter_unpack("<I", code)]


@cache
def _encoder(llvm: str | None, target: str) -> Encoder:
    return Encoder(find_toolchain(llvm), target)
