"""The keys that change how a kernel computes, and never what. Selection is free to choose among them."""

from typing import Annotated, Literal, NamedTuple

from subtile.contract.keys import LARGEST, Key, Shape, Sides, keys_of, switch

DIRECT = "direct"  # as a global-read tag: straight to the registers that are multiplied, and not to LDS
GLOBAL_READ_TAGS = ("1x1", "1x2", "2x2", "TLU1", DIRECT)
LOCAL_READ_TAGS = ("1x1", "1x2", "TLU1")
MAX_SPLIT_K = 256
MAX_WAVES_K = 16

_COUNTS, _STRIDES = range(1, LARGEST + 1), range(LARGEST + 1)
_MFMA = Key("Shape of the matrix instruction, or `none` for the vector ALU.", Sides("MxNxK", ("none",)), "mi")
# A and B each have one of these.
_READ = Key("Subtile shape of {}'s global reads, or `direct` to skip LDS.", GLOBAL_READ_TAGS, "gr")
_LOCAL_READ = Key("Subtile shape of {}'s LDS reads.", LOCAL_READ_TAGS, "lr")
_COUNT = Key("Strips that one global-read subtile of {} covers.", _COUNTS, "sc")
_STRIDE = Key("Distance between those strips of {}.", _STRIDES, "ss")


def _of(operand: str, key: Key) -> Key:
    return Key(key.description.format(operand.upper()), key.values, key.name_part + operand)


class Tuning(NamedTuple):
    tile: Annotated[Shape, Key("Macro tile and depth.", Sides("MxNxK"))]
    waves: Annotated[tuple[int, int], Key("Wave group.", Sides("MxN"))]
    mfma: Annotated[Shape | Literal["none"] | None, _MFMA] = None
    read_a: Annotated[str | None, _of("a", _READ)] = None
    read_b: Annotated[str | None, _of("b", _READ)] = None
    local_read_a: Annotated[str | None, _of("a", _LOCAL_READ)] = None
    local_read_b: Annotated[str | None, _of("b", _LOCAL_READ)] = None
    subtile_count_a: Annotated[int | None, _of("a", _COUNT)] = None
    subtile_count_b: Annotated[int | None, _of("b", _COUNT)] = None
    subtile_stride_a: Annotated[int | None, _of("a", _STRIDE)] = None
    subtile_stride_b: Annotated[int | None, _of("b", _STRIDE)] = None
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
