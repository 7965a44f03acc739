"""Reading AMDGPU ELF files: sections, symbols, target and metadata."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import msgpack

from subtile.base.errors import SubtileError

MAGIC = b"\x7fELF"
METADATA_NOTE = 32
WAIVES = ".waives."
_EM_AMDGPU = 224
_MACHINES = {
    0x3F: "gfx90a",
    0x4C: "gfx942",
    0x4F: "gfx950",
    0x41: "gfx1100",
    0x46: "gfx1101",
    0x47: "gfx1102",
    0x44: "gfx1103",
    0x43: "gfx1150",
    0x4A: "gfx1151",
    0x55: "gfx1152",
    0x58: "gfx1153",
    0x48: "gfx1200",
    0x4E: "gfx1201",
    0x49: "gfx1250",
}
_SYMTAB, _NOTE, _NOBITS, _DYNSYM = 2, 7, 8, 11
_HEADER = struct.Struct("<4sBB12xH20xQI6xHHH")
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")


class Section(NamedTuple):
    name: str
    kind: int
    address: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    offset: int  # in the file


def is_elf(data: bytes) -> bool:
    return data[:4] == MAGIC


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (struct.error, ValueError, IndexError, OverflowError, msgpack.UnpackException) as error:
        raise SubtileError("the code object is damaged or cut short") from error


class Elf:
    """A code object or an object file. Damage raises `SubtileError`."""

    def __init__(self, data: bytes) -> None:
        if not is_elf(data):
            raise SubtileError("the code object is not an ELF file")
        self.data = data
        with _reading():
            _, width, order, machine, table, self.flags, stride, count, names = _HEADER.unpack_from(data)
            if (width, order, machine) != (2, 1, _EM_AMDGPU):
                raise SubtileError("the ELF file is not for an AMD GPU")
            rows = [_SECTION.unpack_from(data, table + index * stride) for index in range(count)]
            strings = rows[names][3]
            self.sections = [Section(self._string(strings + name), *rest) for name, *rest in rows]
            if any(s.offset + s.size > len(data) for s in self.sections if s.kind != _NOBITS):
                raise ValueError("a section ends beyond the file")

    @property
    def target(self) -> str:
        """The GPU's name, or its machine number if it is none of ours."""
        machine = self.flags & 0xFF
        return _MACHINES.get(machine, f"machine {machine:#x}")

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, part: Section | Symbol) -> bytes:
        return self.data[part.offset : part.offset + part.size]

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        """Every defined symbol, whether or not the file is stripped."""
        with _reading():
            tables = [section for section in self.sections if section.kind in (_SYMTAB, _DYNSYM)]
            return {symbol.name: symbol for table in tables for symbol in self._symbols_in(table)}

    @property
    def undefined(self) -> list[str]:
        """The symbols that an object file uses but does not define."""
        with _reading():
            return [
                self._string(self.sections[table.link].offset + name)
                for table in self.sections
                if table.kind == _SYMTAB
                for name, _, index, _, _ in _SYMBOL.iter_unpack(self.contents(table))
                if name and not index
            ]

    @property
    def kernels(self) -> list[str]:
        """The names that have a kernel descriptor, sorted."""
        return sorted(name.removesuffix(".kd") for name in self.symbols if name.endswith(".kd"))

    @cached_property
    def waivers(self) -> dict[str, tuple[str, ...]]:
        """By kernel, the emulator's checks that its entry waives. Each is a symbol, which HIP ignores."""
        found: dict[str, tuple[str, ...]] = {}
        for kernel, _, rule in sorted(name.partition(WAIVES) for name in self.symbols if WAIVES in name):
            found[kernel] = *found.get(kernel, ()), rule
        return found

    @cached_property
    def metadata(self) -> dict[str, Any]:
        with _reading():
            return msgpack.unpackb(self.packed_metadata) if self.packed_metadata else {}

    @cached_property
    def packed_metadata(self) -> bytes:
        """The first metadata note, or nothing."""
        with _reading():
            for section in self.sections:
                notes = self.contents(section) if section.kind == _NOTE else b""
                position = 0
                while position < len(notes):
                    name_size, size, kind = struct.unpack_from("<III", notes, position)
                    start = position + 12 + (name_size + 3 & ~3)
                    if kind == METADATA_NOTE:
                        return notes[start : start + size]
                    position = start + (size + 3 & ~3)
        return b""

    def _symbols_in(self, table: Section) -> Iterator[Symbol]:
        strings = self.sections[table.link].offset
        for name, _, index, address, size in _SYMBOL.iter_unpack(self.contents(table)):
            if name and 0 < index < len(self.sections):
                section = self.sections[index]
                offset = section.offset + address - section.address
                yield Symbol(self._string(strings + name), address, size, offset)

    def _string(self, offset: int) -> str:
        return self.data[offset : self.data.index(b"\0", offset)].decode()
