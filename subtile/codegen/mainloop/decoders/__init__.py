"""The instructions of each operand format. `geometry/formats/` has their data."""

from typing import Any

from subtile.codegen.mainloop.decoders.block_scaled import BlockScalesDecoder, ColumnScalesDecoder
from subtile.codegen.mainloop.decoders.converted import ConvertingDecoder, HeldDecoder
from subtile.codegen.mainloop.decoders.decoder import Decoder, DecoderRegisters, Steps
from subtile.codegen.mainloop.decoders.large_groups import LargeGroupsDecoder
from subtile.codegen.mainloop.decoders.mx import MxDecoder, UnitScalesDecoder
from subtile.codegen.mainloop.decoders.row_scales import RowScalesDecoder
from subtile.codegen.mainloop.decoders.widened import WideningDecoder
from subtile.geometry.formats import Decoding
from subtile.geometry.formats.block_scaled import BlockScales, ColumnScales
from subtile.geometry.formats.converted import Converted, Held
from subtile.geometry.formats.format import Scaled
from subtile.geometry.formats.large_groups import LargeGroups
from subtile.geometry.formats.mx import UnitScales
from subtile.geometry.formats.row_scales import RowScales
from subtile.geometry.formats.widened import Widened

__all__ = ["DECODERS", "Decoder", "DecoderRegisters", "Steps"]

DECODERS: dict[type[Decoding], type[Decoder[Any]]] = {
    Decoding: Decoder,
    Scaled: MxDecoder,
    RowScales: RowScalesDecoder,
    UnitScales: UnitScalesDecoder,
    Converted: ConvertingDecoder,
    Held: HeldDecoder,
    LargeGroups: LargeGroupsDecoder,
    BlockScales: BlockScalesDecoder,
    ColumnScales: ColumnScalesDecoder,
    Widened: WideningDecoder,
}
