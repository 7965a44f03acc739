"""Link encoded kernels into the code object that their full listing would give."""

import io
import struct
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import msgpack

from subtile.toolchain.elf import METADATA_NOTE, WAIVES, Elf
from subtile.toolchain.encoder import Encoded
from subtile.toolchain.listing import S_NOP, TEXT_PADDING, file_header, kernel_section, metadata_document
from subtile.toolchain.llvm import Toolchain

KERNELS_PER_OBJECT = 1024  # bounds the memory that we and the assembler need


def link(kernels: Iterable[Encoded], target: str, toolchain: Toolchain, output: Path) -> None:
    """Write a code object. Scratch files go beside it, so that they are on the same disk."""
    remaining = iter(kernels)
    with tempfile.TemporaryDirectory(dir=output.parent) as name:
        folder = Path(name).absolute()
        objects: list[Path] = []
        count = 0
        with (folder / "metadata").open("wb") as metadata:
            batch = list(islice(remaining, KERNELS_PER_OBJECT))
            while batch:
                count += len(batch)
                source = _sections(batch, target, folder, metadata)
                batch = list(islice(remaining, KERNELS_PER_OBJECT))
                source += f".text\n.p2alignl 8, {S_NOP:#x}\n"
                if not batch:
                    source += TEXT_PADDING + _note(count, metadata.tell(), target)
                objects.append(toolchain.assemble(source, target, folder, f"part{len(objects)}"))
        toolchain.link(objects, output)


def kernels_in(code_object: bytes) -> Iterator[Encoded]:
    """Take apart a code object of ours, to link its kernels again. None refers to anything outside itself."""
    elf = Elf(code_object)
    note, symbols = msgpack.Unpacker(io.BytesIO(elf.packed_metadata)), elf.symbols
    note.read_map_header()
    note.skip()  # the first key, which is that of the kernels
    note.read_array_header()
    for name in sorted(elf.kernels, key=lambda name: symbols[name].address):  # as `link` lists them
        start, _, end = note.tell(), note.skip(), note.tell()
        code, descriptor = elf.contents(symbols[name]), elf.contents(symbols[f"{name}.kd"])
        yield Encoded(name, code, descriptor, elf.packed_metadata[start:end], elf.waivers.get(name, ()))


def _sections(kernels: list[Encoded], target: str, folder: Path, metadata: BinaryIO) -> str:
    (folder / "code").write_bytes(b"".join(kernel.code for kernel in kernels))
    metadata.write(b"".join(kernel.metadata for kernel in kernels))
    metadata.flush()
    parts = [file_header(target)]
    offset = 0
    for kernel in kernels:
        code = f'.incbin "code", {offset}, {len(kernel.code)}'
        parts.append(kernel_section(kernel.name, code, kernel.descriptor))
        parts += (
            f'.globl "{x}"\n"{x}":\n.byte 0\n' for x in (kernel.name + WAIVES + r for r in kernel.waived)
        )
        offset += len(kernel.code)
    return "".join(parts)


def _note(count: int, entries_size: int, target: str) -> str:
    """Write the metadata note, around the kernels' packed entries. As YAML it would take most of the time."""
    empty_list = msgpack.packb([])
    before, _, after = msgpack.packb(metadata_document([], target)).partition(empty_list)
    before += msgpack.Packer().pack_array_header(count)
    size = len(before) + entries_size + len(after)
    header = struct.pack("<III8s", len("AMDGPU\0"), size, METADATA_NOTE, b"AMDGPU")
    return (
        f'.section .note,"a",@note\n.p2align 2\n{_bytes(header + before)}\n'
        f'.incbin "metadata"\n{_bytes(after)}\n.p2align 2\n'
    )


def _bytes(data: bytes) -> str:
    return ".byte " + ", ".join(map(str, data))
