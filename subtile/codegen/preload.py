"""Preloaded arguments: the firmware puts the sizes in SGPRs, so the search for a tile waits for no load.

Firmware that can do so starts 256 bytes into the kernel. Older firmware starts at its first byte, where we
load the same registers.
"""

from subtile.codegen import scalars
from subtile.codegen.arguments import Arguments
from subtile.contract.unit import PRELOAD_PADDING, Assembly
from subtile.isa import Label, op, s

_FIRST = 2  # the register after the arguments' address
_WORDS = 8  # hipBLASLt's header, then M, N, the batch and K
_SIZES, _SIZES_OFFSET = s(_FIRST + 4, 4), 16
_ENTRY = Label("preloaded")
_OLD_ENTRY = (
    *(
        op.s_load_dwordx2(_SIZES.part(at, 2), scalars.KERNEL_ARGUMENTS, _SIZES_OFFSET + 4 * at, note=note)
        for at, note in ((0, "only firmware that preloads nothing starts here"), (2, ""))
    ),
    op.s_waitcnt(mods="lgkmcnt(0)"),
    op.s_branch(_ENTRY),
)


def has_sizes_first(arguments: Arguments) -> bool:
    """Tell whether the sizes are among the first words, which are all that firmware can preload."""
    return any(each.name == "m" and each.offset == _SIZES_OFFSET for each in arguments.layout)


def with_both_entries(kernel: Assembly, arguments: Arguments) -> Assembly:
    """Start a kernel by moving the sizes, and the id that follows them, to where every kernel has them."""
    m, batch = (s(arguments[name].index, 2) for name in ("m", "batch"))
    moves = (
        op.s_mov_b64(m, _SIZES.part(0, 2), note="m n"),
        op.s_mov_b64(batch, _SIZES.part(2, 2), note="batch k"),
        op.s_mov_b32(scalars.WORKGROUP_ID, s(_FIRST + _WORDS), note="the workgroup's id"),
    )
    lines = *(x.text for x in _OLD_ENTRY), PRELOAD_PADDING, *(x.text for x in (_ENTRY, *moves)), ""
    descriptor = kernel.descriptor | {"user_sgpr_kernarg_preload_length": _WORDS}
    return kernel._replace(blocks=("\n".join(lines), *kernel.blocks), descriptor=descriptor)
