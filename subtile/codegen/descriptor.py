"""A kernel's descriptor and metadata: what the GPU and HIP need to launch it."""

import re
from typing import Any

from subtile.base import memo
from subtile.codegen.arguments import Arguments
from subtile.codegen.scalars import SCALAR_COUNT
from subtile.contract.kernel import Resources
from subtile.contract.unit import Assembly
from subtile.isa import IsaError
from subtile.target import Target

_HIDDEN_SGPRS = 6  # VCC and the like
_KEEP_DENORMALS = 3
_INSTRUCTION = re.compile(r"\n  [a-z]")
_MOST_PER_LINE = 32  # instructions, in the 128 bytes that are fetched together


def describe_kernel(
    name: str, blocks: tuple[str, ...], target: Target, resources: Resources, arguments: Arguments
) -> Assembly:
    if resources.lds_bytes > target.lds_bytes:  # the assembler would accept it
        raise IsaError(
            f"{name} asks for {resources.lds_bytes} bytes of LDS, and {target.name} has {target.lds_bytes}"
        )
    own = target.arch.descriptor(resources.vgprs, resources.agprs)
    descriptor = {
        "group_segment_fixed_size": resources.lds_bytes,
        "kernarg_size": arguments.size,
        "user_sgpr_kernarg_segment_ptr": 1,
        "system_sgpr_workgroup_id_x": 1,
        "next_free_vgpr": own["next_free_vgpr"],
        "next_free_sgpr": SCALAR_COUNT,
        **own,
        "float_denorm_mode_32": _KEEP_DENORMALS,
        "float_denorm_mode_16_64": _KEEP_DENORMALS,
    }
    metadata = {
        ".name": name,
        ".symbol": f"{name}.kd",
        ".kernarg_segment_size": arguments.size,
        ".kernarg_segment_align": 8,
        ".group_segment_fixed_size": resources.lds_bytes,
        ".private_segment_fixed_size": 0,
        ".wavefront_size": target.wave_size,
        ".sgpr_count": descriptor["next_free_sgpr"] + _HIDDEN_SGPRS,
        ".vgpr_count": own["next_free_vgpr"],
        ".agpr_count": resources.agprs,
        ".max_flat_workgroup_size": resources.threads,
        ".args": [_argument(each.name, each.offset, each.size, each.kind) for each in arguments.layout],
    }
    return Assembly(name, blocks, descriptor, metadata)


def with_prefetch(kernel: Assembly, most: int) -> Assembly:
    """Ask for lines of code to be fetched at the launch: up to `most`, and none past the kernel's end."""
    lines = sum(map(_count_instructions, kernel.blocks)) // _MOST_PER_LINE
    return kernel._replace(descriptor=kernel.descriptor | {"inst_pref_size": min(lines, most)})


@memo.per_block
def _count_instructions(block: str) -> int:
    return len(_INSTRUCTION.findall("\n" + block))


def _argument(name: str, offset: int, size: int, kind: str) -> dict[str, Any]:
    entry = {".name": name, ".offset": offset, ".size": size}
    if kind == "pointer":
        return {**entry, ".value_kind": "global_buffer", ".address_space": "global"}
    return {**entry, ".value_kind": "by_value"}
