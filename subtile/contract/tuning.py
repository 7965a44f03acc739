"""The keys that change how a kernel computes, and never what. Selection is free to choose among them."""

from typing import Annotated, Literal, NamedTuple

from subtile.contract.keys import LARGEST, Key, Shape, Sides, keys_of, switch

DIRECT = "direct"  # as a global-read tag: straight to the registers that are multiplied, and not to LDS
GLOBAL_READ_TAGS = ("1x1", "1x2", "2x2", "TLU1", DIRECT)
LOCAL_READ_TAGS = ("1x1", "1x2", "TLU1")
MAX_SPLIT_K = 256
MAX_WAVES_K = 16

_COUNTS, _STRIDES = range(1, LARGEST + 1), range(LARGEST + 1)


class Tuning(NamedTuple):
    tile: Annotated[Shape, Key("Macro tile and depth.", Sides("MxNxK"))]
    waves: Annotated[tuple[int, int], Key("Wave group.", Sides("MxN"))]
    mfma: Annotated[
        Shape | Literal["none"] | None,
        Key(
            "Shape of the matrix instruction, or `none` for the vector ALU.", Sides("MxNxK", ("none",)), "mi"
        ),
    ] = None
    read_a: Annotated[
        str | None,
        Key("Subtile shape of A's global reads, or `direct` to skip LDS.", GLOBAL_READ_TAGS, "gra"),
    ] = None
    read_b: Annotated[
        str | None,
        Key("Subtile shape of B's global reads, or `direct` to skip LDS.", GLOBAL_READ_TAGS, "grb"),
    ] = None
    local_read_a: Annotated[str | None, Key("Subtile shape of A's LDS reads.", LOCAL_READ_TAGS, "lra")] = None
    local_read_b: Annotated[str | None, Key("Subtile shape of B's LDS reads.", LOCAL_READ_TAGS, "lrb")] = None
    subtile_count_a: Annotated[
        int | None, Key("Strips that one global-read subtile of A covers.", _COUNTS, "sca")
    ] = None
    subtile_count_b: Annotated[
        int | None, Key("Strips that one global-read subtile of B covers.", _COUNTS, "scb")
    ] = None
    subtile_stride_a: Annotated[int | None, Key("Distance between those strips of A.", _STRIDES, "ssa")] = (
        None
    )
    subtile_stride_b: Annotated[int | None, Key("Distance between those strips of B.", _STRIDES, "ssb")] = (
        None
    )
    lds_buffers: Annotated[int | None, Key("Tiles of K that LDS holds at once.", _COUNTS, "buf")] = None
    source_swap: Annotated[
        bool, switch("Swap the matrix instruction's inputs, transposing its result.", "swap")
    ] = False
    split_k: Annotated[
        int, Key("Workgroups that share one output tile.", range(1, MAX_SPLIT_K + 1), "sk")
    ] = 1
    stream_k: Annotated[
        bool, switch("One launch, whose workgroups share the tiles of K of all output tiles.", "streamk")
    ] = False
    waves_k: Annotated[int, Key("Waves that share out each tile of K.", range(1, MAX_WAVES_K + 1), "wk")] = 1

    @property
    def wave_group(self) -> Shape:
        """The workgroup's waves along M, N and K."""
        return *self.waves, self.waves_k


TUNING_KEYS = keys_of(Tuning)
