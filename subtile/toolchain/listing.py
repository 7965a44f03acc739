"""Complete assembly files: what `subtile show` prints, and what any LLVM assembles unaided."""

import json
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from subtile.contract.unit import Assembly

TRIPLE = "amdgcn-amd-amdhsa"
S_NOP = 0xBF800000
LABEL = re.compile(r"\.L[\w.$]+")

# The instruction prefetcher reads past the last kernel, so LLVM ends the section this way too.
TEXT_PADDING = f".text\n.p2alignl 8, {S_NOP:#x}\n.fill 256, 4, {S_NOP:#x}\n"


def listing(kernels: Sequence[Assembly], target: str) -> str:
    """Write one standalone `.s` file that holds these kernels."""
    parts = [file_header(target)]
    for index, kernel in enumerate(kernels):
        code = LABEL.sub(rf"\g<0>.{index}", kernel.code) if index else kernel.code
        parts.append(kernel_section(kernel.name, code, kernel.descriptor))
    parts.append(TEXT_PADDING)
    parts.append(_metadata_block([kernel.metadata for kernel in kernels], target))
    return "\n".join(parts)


def target_id(target: str) -> str:
    return f"{TRIPLE}--{target}"


def file_header(target: str) -> str:
    return f'.amdgcn_target "{target_id(target)}"\n.amdhsa_code_object_version 5\n'


def kernel_section(name: str, code: str, descriptor: Mapping[str, int] | bytes) -> str:
    """Write a kernel's symbol, code and descriptor."""
    text = (
        f".text\n.globl {name}\n.protected {name}\n.type {name},@function\n.p2alignl 8, {S_NOP:#x}\n"
        f"{name}:\n{code}\n.size {name}, .-{name}\n\n.rodata\n.p2align 6\n"
    )
    if not isinstance(descriptor, bytes):
        directives = "".join(f"    .amdhsa_{key} {value:d}\n" for key, value in descriptor.items())
        return f"{text}.amdhsa_kernel {name}\n{directives}.end_amdhsa_kernel\n"
    words, symbol = list(map(str, struct.unpack("<8Q", descriptor))), f"{name}.kd"
    words[2] = f"{name}@rel64-{symbol}"  # the distance to the code, which the linker fills in
    return (
        f"{text}.globl {symbol}\n.protected {symbol}\n.type {symbol},@object\n.size {symbol}, 64\n"
        f"{symbol}:\n.quad {', '.join(words)}\n"
    )


def metadata_document(kernels: list[Any], target: str) -> dict[str, Any]:
    """Make the metadata of a version 5 code object, its keys in the order that LLVM writes them."""
    return {"amdhsa.kernels": kernels, "amdhsa.target": target_id(target), "amdhsa.version": [1, 2]}


def _metadata_block(kernels: list[dict[str, Any]], target: str) -> str:
    lines = [".amdgpu_metadata", "---"]
    for key, value in metadata_document(kernels, target).items():
        lines += _yaml_lines(key, value)
    return "\n".join([*lines, "...", ".end_amdgpu_metadata", ""])


def _yaml_lines(key: str, value: Any) -> list[str]:
    """Write a list of mappings as a block, a line for each flat one. JSON is YAML, and spells the rest."""
    if not _is_table(value):
        return [f"{key}: {_flow(value)}"]
    lines = [f"{key}:"]
    for row in value:
        if any(map(_is_table, row.values())):
            first, *rest = (line for item in row.items() for line in _yaml_lines(*item))
            lines += [f"  - {first}", *(f"    {line}" for line in rest)]
        else:
            lines.append(f"  - {_flow(row)}")
    return lines


def _is_table(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], dict)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        # LLVM types a scalar by its text, quoted or not: an argument called `n` would become `false`.
        ambiguous = re.fullmatch(r"y|n|yes|no|on|off|true|false|[-+.\d].*", value, re.IGNORECASE)
        return f"!str {json.dumps(value)}" if ambiguous else json.dumps(value)
    return json.dumps(value)
