"""The keys that change how a kernel computes, and never what. Selection is free to choose among them."""

from typing import Annotated, Literal, NamedTuple

from subtile.base.rounding import ceil_div
from subtile.contract.keys import LARGEST, Key, Shape, Sides, Word, keys_of, switch

DIRECT = "direct"  # a route: straight to the registers that are multiplied, and not to LDS
THROUGH_LDS = "lds"
STRIDED = "TLU1"  # the derived subtile shape, and the tag, of an operand whose K is not contiguous
MAX_SPLIT_K = 256
MAX_WAVES_K = 16
# gfx942's cache bits, in the order of TensileLite's numbers for them. Other targets get their nearest.
CACHE_HINTS = ("default", "sc0", "sc1", "sc0_sc1", "nt", "nt_sc0", "nt_sc1", "nt_sc0_sc1")

Pair = tuple[int, int]

_COUNTS, _STRIDES, _WIDTHS = range(1, LARGEST + 1), range(LARGEST + 1), range(1, 17)
_BLOCK = Word("[1-9][0-9]{0,2}x[1-9][0-9]{0,2}", "RxK in MMA tiles", (STRIDED,))
_MFMA = Key("Shape of the matrix instruction, or `none` for the vector ALU.", Sides("MxNxK", ("none",)), "mi")
# A and B each have one of these.
_READ = Key(
    "Subtile shape of {}'s global reads, or `direct` to skip LDS.",
    _BLOCK._replace(words=(STRIDED, DIRECT)),
    "gr",
)
_LOCAL_READ = Key("Subtile shape of {}'s LDS reads.", _BLOCK, "lr")
_COUNT = Key("Strips that one global-read subtile of {} covers.", _COUNTS, "sc")
_STRIDE = Key("Distance between those strips of {}.", _STRIDES, "ss")
_READ_TAG = Key("Your template for {}'s loads, in templates/global_read/.", Word(), "grt")
_LOCAL_READ_TAG = Key("Your template for {}'s LDS reads, in templates/local_read/.", Word(), "lrt")
_LOAD_SHAPE = Key("Lanes of one load of {}, along its rows and along K.", Sides("RxK"), "ls")
_LOAD_WIDTH = Key("Bytes that a lane loads of {} at once.", _WIDTHS, "lw")
_LOCAL_READ_WIDTH = Key("Bytes that a lane reads of {} from LDS at once.", _WIDTHS, "lrw")
_SCALE_READ = Key("Route of {}'s MX scales in the main loop.", (DIRECT, THROUGH_LDS), "sr")
_SCALE_SHAPE = Key("MMA tiles, along rows and K, whose scales of {} share a VGPR.", Sides("RxK"), "mxs")
# C and D share these.
_STORE_WIDTH = Key("Most bytes that a lane stores of D at once.", _WIDTHS, "stw")
_SUBTILE_D = Key("MMA tiles along M in one subtile of C and D.", _COUNTS, "std")
_LOAD_TAG = Key("Your template for C's loads, in templates/load/.", Word(), "ltc")
_STORE_TAG = Key("Your template for D's stores, in templates/store/.", Word(), "stt")
_STORE_SHAPE = Key("MMA tiles whose rows and columns alternate, for longer stores.", Sides("MxN"), "sts")
# The memory system.
_DIES = Key("Dies, each with its own L2, that the workgroups go round.", range(1, 33), "dies")
_BAND = Key("Columns of tiles that neighbouring workgroups walk down together.", range(1, 1025), "band")
_STAGGER = Key("Places along K at which the rows of tiles start.", range(65), "stagger")
_STAGGER_STRIDE = Key("Bytes of a row of A between those places.", _COUNTS, "staggerstride")
_CACHE = Key("Cache bits of the accesses to {}.", CACHE_HINTS, "cache")
_PRELOAD = switch("Have the firmware load the sizes, where the target can.", "preload")
_PREFETCH = switch("Have the kernel's code fetched at its launch, where the target can.", "prefetch")


def _of(operand: str, key: Key) -> Key:
    return Key(key.description.format(operand.upper()), key.values, key.name_part + operand)


class Tuning(NamedTuple):
    tile: Annotated[Shape, Key("Macro tile and depth.", Sides("MxNxK"))]
    waves: Annotated[Pair, Key("Wave group.", Sides("MxN"))]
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
    read_tag_a: Annotated[str | None, _of("a", _READ_TAG)] = None
    read_tag_b: Annotated[str | None, _of("b", _READ_TAG)] = None
    local_read_tag_a: Annotated[str | None, _of("a", _LOCAL_READ_TAG)] = None
    local_read_tag_b: Annotated[str | None, _of("b", _LOCAL_READ_TAG)] = None
    load_shape_a: Annotated[Pair | None, _of("a", _LOAD_SHAPE)] = None
    load_shape_b: Annotated[Pair | None, _of("b", _LOAD_SHAPE)] = None
    load_width_a: Annotated[int | None, _of("a", _LOAD_WIDTH)] = None
    load_width_b: Annotated[int | None, _of("b", _LOAD_WIDTH)] = None
    local_read_width_a: Annotated[int | None, _of("a", _LOCAL_READ_WIDTH)] = None
    local_read_width_b: Annotated[int | None, _of("b", _LOCAL_READ_WIDTH)] = None
    scale_read_a: Annotated[str | None, _of("a", _SCALE_READ)] = None
    scale_read_b: Annotated[str | None, _of("b", _SCALE_READ)] = None
    scale_shape_a: Annotated[Pair | None, _of("a", _SCALE_SHAPE)] = None
    scale_shape_b: Annotated[Pair | None, _of("b", _SCALE_SHAPE)] = None
    store_shape: Annotated[Pair | None, _STORE_SHAPE] = None
    store_width: Annotated[int | None, _STORE_WIDTH] = None
    subtile_d: Annotated[int | None, _SUBTILE_D] = None
    load_tag_c: Annotated[str | None, _LOAD_TAG] = None
    store_tag: Annotated[str | None, _STORE_TAG] = None
    dies: Annotated[int | None, _DIES] = None
    tile_band: Annotated[int, _BAND] = 8
    stagger: Annotated[int, _STAGGER] = 0
    stagger_stride: Annotated[int, _STAGGER_STRIDE] = 256
    cache_a: Annotated[str, _of("a", _CACHE)] = "default"
    cache_b: Annotated[str, _of("b", _CACHE)] = "default"
    cache_c: Annotated[str, _of("c", _CACHE)] = "default"
    cache_d: Annotated[str, _of("d", _CACHE)] = "default"
    preload_arguments: Annotated[bool, _PRELOAD] = True
    prefetch_instructions: Annotated[bool, _PREFETCH] = True

    @property
    def wave_group(self) -> Shape:
        """The workgroup's waves along M, N and K."""
        return *self.waves, self.waves_k

    @property
    def is_staggered(self) -> bool:
        return self.stagger > 1

    def stagger_tiles(self, bits_of_a: int) -> int:
        """Count the tiles of K between two starts of a staggered K."""
        return ceil_div(8 * self.stagger_stride, self.tile[2] * bits_of_a)

    def cache_bits(self, matrix: str) -> str:
        """Spell a matrix's cache hint as an instruction's modifiers."""
        hint: str = getattr(self, f"cache_{matrix}")
        return "" if hint == CACHE_HINTS[0] else hint.replace("_", " ")


TUNING_KEYS = keys_of(Tuning)
