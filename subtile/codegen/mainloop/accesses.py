"""The operands of each load, store and LDS access, which Python works out and a template spells."""

from typing import NamedTuple

from subtile.codegen import memory
from subtile.codegen.code import Instructions
from subtile.geometry.global_read import Load
from subtile.isa import Register


class LdsOperands(NamedTuple):
    width: int  # bytes for each lane
    data: Register
    base: Register
    offset: int
    setup: Instructions = ()  # what computes `base`, and VCC if it is masked
    masked: bool = False  # only the lanes in VCC take part

    @property
    def size(self) -> str:
        """The width, as a write spells it."""
        return memory.ds_write(self.width).removeprefix("ds_write_")

    @property
    def read_size(self) -> str:
        return memory.ds_read(self.width).removeprefix("ds_read_")


class BufferLoad(NamedTuple):
    width: int  # bytes for each lane
    data: Register | None  # None if it goes straight to LDS
    offset: Register
    descriptor: Register
    soffset: Register | int
    immediate: int = 0
    setup: Instructions = ()  # what computes the offsets, where no register keeps them
    write: LdsOperands | None = None  # what puts `data` in LDS, in the main loop
    place: Load = Load(0, 0, 0, 0, 0)  # in the LDS image

    @property
    def size(self) -> str:
        return memory.buffer_load(self.width).removeprefix("buffer_load_")

    @property
    def to_lds(self) -> bool:
        return self.data is None

    @property
    def address(self) -> int:
        return self.place.address


class BufferStore(BufferLoad):
    @property
    def size(self) -> str:
        return memory.buffer_store(self.width).removeprefix("buffer_store_")


class Join(NamedTuple):
    """A `v_perm_b32`."""

    result: Register
    high: Register
    low: Register
    selector: Register


class FragmentReads(NamedTuple):
    """The reads of one MMA tile for one step of K, or of the few tiles that are read together."""

    tile: int
    step: int
    reads: list[LdsOperands]
    joins: list[Join]  # what sorts the reads by tile, if they need it
    decode: Instructions  # what the operand's format does to them
