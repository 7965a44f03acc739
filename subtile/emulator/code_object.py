"""Finds a kernel in a code object, and reads its descriptor and metadata."""

import difflib
import struct
from dataclasses import dataclass

from subtile.base.errors import SubtileError
from subtile.emulator.hardware import (
    AGPR,
    FP16_OVERFLOW,
    MAX_WORKGROUP_SIZE,
    REGISTERS,
    VGPR,
)
from subtile.emulator.targets import TARGETS, Architecture, Target
from subtile.toolchain.elf import Elf, Section, Symbol

_ET_DYN = 3
_XNACK_OFF = 2
_WAVE32_BIT = 10
_MOST_ARGUMENT_BYTES = 1 << 20
_DESCRIPTOR = struct.Struct("<III4xq20xIIIHH4x")

# The user SGPRs in the order of their enable bits, with their sizes in registers.
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch": 2,
    "queue": 2,
    "arguments": 2,
    "dispatch_id": 2,
    "flat_scratch": 2,
    "private_size": 1,
}


@dataclass(frozen=True, eq=False)
class LoadedKernel:
    """A kernel's code, and what its descriptor and metadata declare."""

    name: str
    target: Target
    image: bytes
    """The whole ELF file."""
    entry: int
    """The file offset of the first instruction."""
    entry_address: int
    code_bytes: int
    text: range
    """The addresses, relative to the entry, that hold code."""
    lds_bytes: int
    scratch_bytes: int
    argument_bytes: int
    arguments: tuple[tuple[int, int], ...] | None
    """The offset and size of each declared argument; None if the kernel has no metadata."""
    hidden_arguments: dict[str, int]
    """The offsets of those that the runtime fills in, by kind."""
    max_workgroup_size: int
    vgprs: int
    agprs: int
    sgprs: int
    user_sgprs: tuple[tuple[str, int], ...]
    user_sgpr_count: int
    system_sgpr_count: int
    preload: range
    """The argument dwords that firmware may load into SGPRs."""
    workgroup_id_axes: tuple[int, ...]
    workitem_id_axes: int
    mode: int
    """The MODE register at launch."""
    spans_two_units: bool
    """RDNA's WGP mode: a workgroup's waves may be on two compute units, each with its own cache."""
    may_replay: bool
    """Whether the code must allow for xnack, which repeats a run of memory instructions."""
    waived: tuple[str, ...]
    """The checks and rules that the kernel's spec waives."""

    @property
    def architecture(self) -> Architecture:
        return self.target.architecture

    @property
    def undeclared_registers(self) -> int:
        """Give a mask of every register but the declared and the special ones."""
        special = (1 << VGPR) - (1 << self.architecture.named_sgprs)
        return ~(
            (1 << self.sgprs) - 1 | special | (1 << self.vgprs) - 1 << VGPR | (1 << self.agprs) - 1 << AGPR
        )


def _bits(word: int, low: int, count: int = 1) -> int:
    return word >> low & (1 << count) - 1


class CodeObject:
    """A linked ELF file for one target."""

    def __init__(self, image: bytes) -> None:
        self._elf = Elf(image)
        if self._elf.target not in TARGETS:
            raise SubtileError(
                f"the code object is for {self._elf.target}; the emulator runs {', '.join(TARGETS)}"
            )
        if int.from_bytes(image[16:18], "little") != _ET_DYN:
            raise SubtileError("the code object is not linked; link it with `ld.lld -shared`")
        self.target = TARGETS[self._elf.target]
        try:
            self._metadata = {
                entry[".symbol"]: entry for entry in self._elf.metadata.get("amdhsa.kernels", ())
            }
        except (LookupError, TypeError, AttributeError):
            raise SubtileError("the code object's metadata is damaged") from None

    def kernel(self, name: str) -> LoadedKernel:
        descriptor = self._elf.symbols.get(f"{name}.kd")
        if descriptor is None:
            nearest = difflib.get_close_matches(str(name), self._elf.kernels, n=1, cutoff=0)
            hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
            raise SubtileError(f"the code object has no kernel {name!r}{hint}")
        try:
            return self._read_kernel(name, descriptor)
        except (struct.error, LookupError, TypeError, ValueError, AttributeError):
            raise SubtileError(f"the descriptor or metadata of {name!r} is damaged") from None

    def _read_kernel(self, name: str, descriptor: Symbol) -> LoadedKernel:
        lds, scratch, argument_bytes, to_entry, rsrc3, rsrc1, rsrc2, enables, preload = (
            _DESCRIPTOR.unpack_from(self._elf.data, descriptor.offset)
        )
        entry = descriptor.address + to_entry
        holders = [
            part for part in self._elf.sections if part.address and 0 <= entry - part.address < part.size
        ]
        text = holders[0]
        metadata = self._metadata.get(f"{name}.kd", {})
        declared = metadata.get(".args", ())
        arguments = tuple((int(arg[".offset"]), int(arg[".size"])) for arg in declared)
        argument_bytes = max(argument_bytes, metadata.get(".kernarg_segment_size", 0), *map(sum, arguments))
        if argument_bytes > _MOST_ARGUMENT_BYTES or any(min(argument) < 0 for argument in arguments):
            raise ValueError("the arguments cannot fit a segment")
        allocated = 8 * (_bits(rsrc1, 0, 6) + 1)
        target, architecture = self.target, self.target.architecture
        if architecture.is_rdna:
            if architecture.is_cdna5:  # which has only waves of 32
                allocated *= 2
            elif not _bits(enables, _WAVE32_BIT):
                target, allocated = target.with_wide_waves, allocated // 2
            vgprs, sgprs = min(allocated, architecture.most_vgprs), architecture.named_sgprs
            allocated = vgprs
        else:
            vgprs, sgprs = min(4 * (_bits(rsrc3, 0, 6) + 1), allocated), 8 * (_bits(rsrc1, 6, 4) + 1)
        return LoadedKernel(
            name=name,
            target=target,
            image=self._elf.data,
            entry=text.offset + entry - text.address,
            entry_address=entry,
            code_bytes=self._code_bytes(name, entry, text),
            text=range(text.address - entry, text.address + text.size - entry),
            lds_bytes=lds,
            scratch_bytes=scratch,
            argument_bytes=argument_bytes,
            hidden_arguments={
                arg[".value_kind"]: int(arg[".offset"])
                for arg in declared
                if arg[".value_kind"].startswith("hidden_")
            },
            arguments=arguments if metadata else None,
            max_workgroup_size=int(metadata.get(".max_flat_workgroup_size", MAX_WORKGROUP_SIZE)),
            vgprs=vgprs,
            agprs=min(allocated - vgprs, REGISTERS - AGPR),
            sgprs=sgprs,
            user_sgprs=tuple(item for bit, item in enumerate(_USER_SGPRS.items()) if _bits(enables, bit)),
            user_sgpr_count=_bits(rsrc2, 1, 5 + architecture.is_cdna5),
            system_sgpr_count=_bits(rsrc2, 7, 4).bit_count(),
            preload=range(preload >> 7, (preload >> 7) + _bits(preload, 0, 7)),
            workgroup_id_axes=tuple(axis for axis in range(3) if _bits(rsrc2, 7 + axis)),
            workitem_id_axes=_bits(rsrc2, 11, 2) + 1,
            mode=_bits(rsrc1, 12, 8) | FP16_OVERFLOW * _bits(rsrc1, 26),
            spans_two_units=architecture.is_rdna and not architecture.is_cdna5 and bool(_bits(rsrc1, 29)),
            may_replay=not architecture.is_rdna and _bits(self._elf.flags, 8, 2) != _XNACK_OFF,
            waived=self._elf.waivers.get(name, ()),
        )

    def _code_bytes(self, name: str, entry: int, text: Section) -> int:
        """The symbol's size or, as hand-written code often gives none, the distance to the next kernel."""
        symbols = self._elf.symbols
        if name in symbols and symbols[name].size:
            return symbols[name].size
        starts = [symbols[kernel].address for kernel in self._elf.kernels if kernel in symbols]
        return min([text.address + text.size, *(start for start in starts if start > entry)]) - entry
