"""Joining linked code objects into the one that lld would make of all their kernels, without lld.

Kernels refer to nothing outside themselves, so their code and metadata are copied as they are. Only the
symbol tables, each descriptor's distance to its code, and the headers are made anew. The result is a
stream, since a fat library can hold gigabytes.
"""

import io
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import msgpack

from subtile.base.rounding import round_up
from subtile.toolchain.bundle import Stream
from subtile.toolchain.listing import metadata_document
from subtile.toolchain.symbol_hashes import hash_tables

_LOADED = (".note", ".dynsym", ".gnu.hash", ".hash", ".dynstr", ".rodata", ".text", ".dynamic")
_PADDING = ".relro_padding"  # since lld 18
_SECTIONS = ("", *_LOADED, _PADDING, ".comment", ".symtab", ".shstrtab", ".strtab")
_SEGMENT_STARTS = (".text", ".dynamic")
_PAGE, _CODE_ALIGNMENT = 4096, 256
_DESCRIPTOR_SIZE, _ENTRY_OFFSET_AT = 64, 16
_STRINGS_SIZE_TAG, _ADDRESS_TAGS = 10, {4: ".hash", 5: ".dynstr", 6: ".dynsym", 0x6FFF_FEF5: ".gnu.hash"}
_FILE_HEADER = struct.Struct("<40sQ8sH2sHH")  # with the section table's place, and counts
_SEGMENT = struct.Struct("<8s6Q")
_SECTION = struct.Struct("<I12s3Q8sQ8s")
_SYMBOL = struct.Struct("<I4sQQ")  # name; kind and section; address; size
_NOTE_HEADER = struct.Struct("<4sI12s")


class UnknownLayout(Exception):
    """A code object is not laid out as the lld releases that we know lay it out."""


class Part(NamedTuple):
    path: Path  # of a code object that `link` wrote
    kernels: Collection[str] | None = None  # None is all of them


class _Section(NamedTuple):
    name_offset: int
    kind_and_flags: bytes
    address: int
    offset: int
    size: int
    link_and_info: bytes
    alignment: int
    entry_size: bytes


class _Span(NamedTuple):
    path: Path
    offset: int
    size: int


def merge(parts: Sequence[Part], target: str) -> Stream:
    """The parts' files must stay in place until the stream has been read."""
    kernels = _Kernels(target)
    for part in parts:
        kernels.add(model := _File(part.path), part.kernels)
    return _Merged(kernels, model).stream()


class _File:
    """All that is small of one code object."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.header = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
            _, table, _, segments, _, count, names = self.header
            self.segments = list(_SEGMENT.iter_unpack(file.read(segments * _SEGMENT.size)))
            file.seek(table)
            rows = list(map(_Section._make, _SECTION.iter_unpack(file.read(count * _SECTION.size))))
            file.seek(rows[names].offset)
            strings = file.read(rows[names].size)
        self.sections = {strings[row.name_offset :].partition(b"\0")[0].decode(): row for row in rows}
        if list(self.sections) != [name for name in _SECTIONS if name != _PADDING or name in self.sections]:
            raise UnknownLayout

    def span(self, section: str, start: int = 0, end: int | None = None) -> _Span:
        row = self.sections[section]
        return _Span(self.path, row.offset + start, (row.size if end is None else end) - start)

    def read(self, section: str) -> bytes:
        return _read(self.span(section))


class _Kernels:
    """Those that the parts give, in order."""

    def __init__(self, target: str) -> None:
        self.names: list[bytes] = []  # of each kernel and then its descriptor
        self.sizes: list[int] = []
        self.descriptors = bytearray()
        self.code: list[_Span] = []
        self.metadata: list[_Span] = []
        document = msgpack.packb(metadata_document([], target))
        self.before_entries, _, self.after_entries = document.partition(msgpack.packb([]))

    def add(self, file: _File, wanted: Collection[str] | None) -> None:
        *names, last, _ = file.read(".strtab").split(b"\0")[1:]
        symbols = list(_SYMBOL.iter_unpack(file.read(".symtab")))[2::2]
        sizes, descriptors = [symbol[3] for symbol in symbols], file.read(".rodata")
        code = _code_starts(sizes)
        addresses = [file.sections[".text"].address + start for start in code[:-1]]
        is_known = last == b"_DYNAMIC" and names[1::2] == [name + b".kd" for name in names[::2]]
        if not (is_known and len(names) == 2 * len(sizes) and addresses == [each[2] for each in symbols]):
            raise UnknownLayout
        first_entry = _NOTE_HEADER.size + len(self.before_entries) + len(_array_header(len(sizes)))
        if wanted is None:
            note_size = _NOTE_HEADER.unpack(_read(file.span(".note", 0, _NOTE_HEADER.size)))[1]
            entries = {0: first_entry, len(sizes): _NOTE_HEADER.size + note_size - len(self.after_entries)}
            runs = [(0, len(sizes))]
        else:
            entries = dict(enumerate(_entry_starts(file.read(".note"), first_entry, len(sizes))))
            runs = [(k, k + 1) for k, name in enumerate(names[::2]) if name.decode() in wanted]
        for start, end in runs:
            self.names += names[2 * start : 2 * end]
            self.sizes += sizes[start:end]
            self.descriptors += descriptors[_DESCRIPTOR_SIZE * start : _DESCRIPTOR_SIZE * end]
            self.code.append(file.span(".text", code[start], code[end]))
            self.metadata.append(file.span(".note", entries[start], entries[end]))
        self.after_code = file.span(".text", code[-1])


class _Merged:
    """The new file, in the image of a `model`."""

    def __init__(self, kernels: _Kernels, model: _File) -> None:
        self._kernels, self._model = kernels, model
        self._order, gnu_table, system_v_table = hash_tables(kernels.names)
        strings = b"\0".join([b"", *kernels.names, b""])
        self._contents: dict[str, list[bytes | _Span]] = {
            ".note": self._note(),
            ".gnu.hash": [gnu_table],
            ".hash": [system_v_table],
            ".dynstr": [strings],
            ".text": [*kernels.code, kernels.after_code],
            ".comment": [model.span(".comment")],
            ".shstrtab": [model.span(".shstrtab")],
            ".strtab": [strings, b"_DYNAMIC\0"],
        }
        sizes = {name: sum(map(_size, pieces)) for name, pieces in self._contents.items()}
        sizes[".dynsym"] = (len(kernels.names) + 1) * _SYMBOL.size
        sizes[".symtab"] = (len(kernels.names) + 2) * _SYMBOL.size
        sizes[".rodata"] = len(kernels.descriptors)
        self._sections = self._place(sizes)
        self._add_symbols_and_descriptors()
        self._contents[".dynamic"] = list(self._dynamic())

    def stream(self) -> Stream:
        last = self._sections[".strtab"]
        table = round_up(last.offset + last.size, 8)
        return Stream(table + len(self._sections) * _SECTION.size, self._pieces(table))

    def _pieces(self, table: int) -> Iterator[bytes]:
        start, _, *rest = self._model.header
        headers = _FILE_HEADER.pack(start, table, *rest) + b"".join(map(self._segment, self._model.segments))
        yield headers
        position = len(headers)
        for name in filter(self._contents.__contains__, self._sections):
            section = self._sections[name]
            yield bytes(section.offset - position)
            yield from (_read(piece) if isinstance(piece, _Span) else piece for piece in self._contents[name])
            position = section.offset + section.size
        yield bytes(table - position) + b"".join(_SECTION.pack(*row) for row in self._sections.values())

    def _note(self) -> list[bytes | _Span]:
        kernels = self._kernels
        before = kernels.before_entries + _array_header(len(kernels.sizes))
        document: list[bytes | _Span] = [before, *kernels.metadata, kernels.after_entries]
        size = sum(map(_size, document))
        name_size, _, kind_and_name = _NOTE_HEADER.unpack(
            _read(self._model.span(".note", 0, _NOTE_HEADER.size))
        )
        return [_NOTE_HEADER.pack(name_size, size, kind_and_name), *document, bytes(-size % 4)]

    def _place(self, sizes: dict[str, int]) -> dict[str, _Section]:
        """Each segment is mapped one page further on, at the same place within its page as in the file."""
        offset, shift = self._model.sections[".note"].offset, 0
        placed = {"": self._model.sections[""]}
        for name, old in list(self._model.sections.items())[1:]:
            shift += _PAGE if name in _SEGMENT_STARTS and offset % _PAGE else 0
            offset = round_up(offset, old.alignment)
            size = -offset % _PAGE if name == _PADDING else sizes.get(name, old.size)
            placed[name] = old._replace(
                address=offset + shift if old.address else 0, offset=offset, size=size
            )
            offset += 0 if name == _PADDING else size
        return placed

    def _segment(self, old: tuple[bytes, int, int, int, int, int, int]) -> bytes:
        kind, offset, address, _, _, memory_size, alignment = old
        held = [
            name
            for name, section in self._model.sections.items()
            if section.address and address <= section.address <= address + memory_size - section.size
        ]
        if not held:
            return _SEGMENT.pack(*old)
        first, last = self._sections[held[0]], self._sections[held[-1]]
        offset, address = (first.offset, first.address) if offset else (0, 0)
        file_end = last.offset + (0 if held[-1] == _PADDING else last.size)
        memory_end = last.address + last.size
        return _SEGMENT.pack(
            kind, offset, address, address, file_end - offset, memory_end - address, alignment
        )

    def _add_symbols_and_descriptors(self) -> None:
        kernels, pack = self._kernels, _SYMBOL.pack
        _, dynamic, function, descriptor = list(_SYMBOL.iter_unpack(self._model.read(".symtab")))[:4]
        *names, end_of_names = accumulate((len(name) + 1 for name in kernels.names), initial=1)
        text, rodata = self._sections[".text"].address, self._sections[".rodata"].address
        symbols = []
        for number, (start, size) in enumerate(zip(_code_starts(kernels.sizes), kernels.sizes, strict=False)):
            place = _DESCRIPTOR_SIZE * number
            symbols.append(pack(names[2 * number], function[1], text + start, size))
            symbols.append(pack(names[2 * number + 1], descriptor[1], rodata + place, _DESCRIPTOR_SIZE))
            struct.pack_into(
                "<q", kernels.descriptors, place + _ENTRY_OFFSET_AT, text + start - rodata - place
            )
        null, own = bytes(_SYMBOL.size), pack(end_of_names, dynamic[1], self._sections[".dynamic"].address, 0)
        self._contents[".rodata"] = [bytes(kernels.descriptors)]
        self._contents[".symtab"] = [b"".join(chain([null, own], symbols))]
        self._contents[".dynsym"] = [b"".join(chain([null], map(symbols.__getitem__, self._order)))]

    def _dynamic(self) -> Iterator[bytes]:
        values = {tag: self._sections[name].address for tag, name in _ADDRESS_TAGS.items()}
        values[_STRINGS_SIZE_TAG] = self._sections[".dynstr"].size
        for tag, value in struct.iter_unpack("<QQ", self._model.read(".dynamic")):
            yield struct.pack("<QQ", tag, values.get(tag, value))


def _code_starts(sizes: Iterable[int]) -> list[int]:
    """Of each kernel within `.text`, and last of what follows them."""
    return list(accumulate((size + -size % _CODE_ALIGNMENT for size in sizes), initial=0))


def _entry_starts(note: bytes, first: int, count: int) -> Iterator[int]:
    """Of each kernel's metadata within the note, and last of what follows them."""
    unpacker = msgpack.Unpacker(io.BytesIO(note[first:]))
    yield first
    for _ in range(count):
        unpacker.skip()
        yield first + unpacker.tell()


def _array_header(count: int) -> bytes:
    return bytes(msgpack.Packer().pack_array_header(count))


def _size(piece: bytes | _Span) -> int:
    return piece.size if isinstance(piece, _Span) else len(piece)


def _read(span: _Span) -> bytes:
    with span.path.open("rb", buffering=0) as file:
        file.seek(span.offset)
        return file.read(span.size)
