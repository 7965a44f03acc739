"""Widening for the vector ALU, in the register that an element was read to."""

from subtile.codegen.code import Instructions
from subtile.codegen.conversions import widen
from subtile.codegen.mainloop.decoders.decoder import Decoder
from subtile.geometry.formats.widened import Widened
from subtile.isa import Register


class WideningDecoder(Decoder[Widened]):
    @classmethod
    def after_read(cls, decoding: Widened, loaded: Register) -> Instructions:
        storage = decoding.storage
        return tuple(widen(decoding.arch, storage, loaded, loaded)) if storage.bits < 32 else ()
