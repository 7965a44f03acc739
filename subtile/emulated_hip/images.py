"""Code objects and bundles, which a program passes by their address alone."""

import struct
from collections.abc import Callable

from subtile.emulated_hip.errors import Failure, Status
from subtile.toolchain.bundle import is_bundle, unbundle
from subtile.toolchain.elf import Elf, is_elf

_HEADER_BYTES = 32
_NO_BITS = 8  # the type of a section that takes no room in the file
_LARGEST_IMAGE = 1 << 32

Read = Callable[[int, int], bytes]  # takes an offset and a size


def read_image(read: Read) -> bytes:
    """The whole image, whose size only its own tables tell."""
    header = read(0, _HEADER_BYTES)
    if is_elf(header):
        size = _elf_size(read)
    elif header.startswith(b"CCOB"):
        size = struct.unpack_from("<I" if header[4] == 2 else "<Q", header, 8)[0]
    elif is_bundle(header):
        size = _plain_bundle_size(read, count=struct.unpack_from("<Q", header, 24)[0])
    else:
        raise Failure(Status.InvalidImage, "the image is neither an ELF file nor an offload bundle")
    if size > _LARGEST_IMAGE:
        raise Failure(Status.InvalidImage, "the image is damaged")
    return read(0, size)


def code_objects(image: bytes) -> dict[str, bytes]:
    """By target."""
    return unbundle(image) if is_bundle(image) else {Elf(image).target: image}


def _elf_size(read: Read) -> int:
    table, stride, count = struct.unpack("<Q10xHH", read(40, 22))
    rows = read(table, stride * count)
    sections = (struct.unpack_from("<4xI16xQQ", rows, stride * index) for index in range(count))
    return int(
        max([table + len(rows), *(start + size for kind, start, size in sections if kind != _NO_BITS)])
    )


def _plain_bundle_size(read: Read, count: int) -> int:
    position = end = _HEADER_BYTES
    for _ in range(count):
        start, size, name_length = struct.unpack("<3Q", read(position, 24))
        position += 24 + name_length
        end = max(end, position, start + size)
    return end
