"""Clang offload bundles: one file that holds a code object for each of several GPUs.

We write compressed version 2, since runtimes before ROCm 7 cannot read version 3.
"""

import hashlib
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import BinaryIO

import zstandard

from subtile.base.errors import SubtileError
from subtile.toolchain.listing import TRIPLE, target_id

_PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_MAGIC = b"CCOB"
_HOST = "host-x86_64-unknown-linux-gnu-"
_ALIGNMENT = 4096
_ZLIB, _ZSTD = 0, 1
_ENTRY = struct.Struct("<QQQ")
# Magic, version, method, size with this header, plain size, start of the plain bundle's MD5.
_HEADERS = {2: struct.Struct("<4sHHII8s"), 3: struct.Struct("<4sHHQQ8s")}


def is_bundle(data: bytes) -> bool:
    return data.startswith((_PLAIN_MAGIC, _COMPRESSED_MAGIC))


def write_bundle(code_objects: Mapping[str, Path], output: BinaryIO) -> None:
    """Write a bundle into an empty file, without holding its code objects in memory."""
    parts = dict(sorted(code_objects.items()))
    table, size = _table({target: part.stat().st_size for target, part in parts.items()})
    if size >= 1 << 32:
        raise SubtileError("a fat library holds less than 4 GiB of code: split its spec file")
    header = _HEADERS[2]
    output.write(bytes(header.size))
    checksum = hashlib.md5(usedforsecurity=False)
    compressor = zstandard.ZstdCompressor(level=3).compressobj(size)
    for piece in _pieces(table, parts.values()):
        checksum.update(piece)
        output.write(compressor.compress(piece))
    output.write(compressor.flush())
    total = output.tell()
    output.seek(0)
    output.write(header.pack(_COMPRESSED_MAGIC, 2, _ZSTD, total, size, checksum.digest()[:8]))


def unbundle(data: bytes) -> dict[str, bytes]:
    """Give the code objects of a plain or compressed bundle, by GPU name without its features."""
    if not is_bundle(data):
        raise SubtileError("the file is not an offload bundle")
    try:
        return dict(_entries(_decompress(data) if data.startswith(_COMPRESSED_MAGIC) else data))
    except (struct.error, ValueError, OverflowError, zlib.error, zstandard.ZstdError) as error:
        raise SubtileError("the offload bundle is damaged or cut short") from error


def _table(sizes: dict[str, int]) -> tuple[bytes, int]:
    """Give the plain bundle's table of contents, and the size of the whole."""
    entries = {_HOST: 0} | {f"hipv4-{target_id(target)}": size for target, size in sizes.items()}
    table = _PLAIN_MAGIC + struct.pack("<Q", len(entries))
    end = _ALIGNMENT
    for name, size in entries.items():
        start = end + -end % _ALIGNMENT
        table += _ENTRY.pack(start, size, len(name)) + name.encode()
        end = start + size
    return table, end


def _pieces(table: bytes, code_objects: Iterable[Path]) -> Iterator[bytes]:
    yield table.ljust(_ALIGNMENT, b"\0")
    padding = 0
    for code_object in code_objects:
        yield bytes(padding)
        with code_object.open("rb") as file:
            yield from iter(partial(file.read, 1 << 20), b"")
        padding = -code_object.stat().st_size % _ALIGNMENT


def _decompress(data: bytes) -> bytes:
    (version,) = struct.unpack_from("<H", data, 4)
    if version not in _HEADERS:
        raise SubtileError(f"the offload bundle is compressed in version {version}; subtile reads 2 and 3")
    header = _HEADERS[version]
    _, _, method, total, size, checksum = header.unpack_from(data)
    payload = data[header.size : total]
    if method == _ZLIB:
        plain = zlib.decompress(payload)
    else:
        plain = zstandard.ZstdDecompressor().decompressobj().decompress(payload)
    if len(plain) != size or hashlib.md5(plain, usedforsecurity=False).digest()[:8] != checksum:
        raise ValueError("the checksum does not match")
    return plain


def _entries(plain: bytes) -> Iterator[tuple[str, bytes]]:
    (count,) = struct.unpack_from("<Q", plain, len(_PLAIN_MAGIC))
    position = len(_PLAIN_MAGIC) + 8
    for _ in range(count):
        offset, size, length = _ENTRY.unpack_from(plain, position)
        position += _ENTRY.size + length
        name = plain[position - length : position].decode()
        if offset + size > len(plain):
            raise ValueError("an entry ends beyond the file")
        _, triple, processor = name.partition(TRIPLE)
        if triple:
            yield processor.lstrip("-").partition(":")[0], plain[offset : offset + size]
