"""Every witness."""

import functools

from tests.witnesses.elementwise import AcrossLanes, Convert, Doubles, Floats, Integers, UniformSum
from tests.witnesses.gemms import DotProducts, Gemm
from tests.witnesses.narrow import NarrowWeights, Pairs
from tests.witnesses.protocols import FUNCTIONS, BufferAtomics, Protocol
from tests.witnesses.tensors import Fp4Product, TensorGemm

EIGHT_BIT = {"gfx950": ("fp8e4nv", "fp8e5"), "gfx942": ("fp8e4b8", "fp8e5b16")}
SMALL = (32, 32, 32)


def _whole_tile_gemms(target, fp8):
    for layout in ("tn", "nn", "nt"):
        yield Gemm(target, "bf16", layout)
    yield Gemm(target, "bf16", mfma=32)
    yield Gemm(target, "fp16", output="fp16")
    yield Gemm(target, "bf16", buffers=False)
    yield Gemm(target, "bf16", async_copy=target == "gfx942")  # not the target's default
    yield Gemm(target, "bf16", tile=(128, 128, 64), output="bf16")
    yield Gemm(target, "bf16", tile=(256, 256, 64), waves=8, output="bf16")
    for mfma in (16, 32):
        yield Gemm(target, fp8, tile=(64, 64, 128), mfma=mfma)


CORE = [
    *_whole_tile_gemms("gfx950", "fp8e4nv"),
    *_whole_tile_gemms("gfx942", "fp8e4b8"),
    Gemm("gfx950", "bf16", tile=(256, 256, 64), output="bf16"),
    Gemm("gfx950", "bf16", tile=(256, 256, 32), waves=8, output="bf16", stages=3),
    Gemm("gfx950", "fp8e4nv", "nn", (64, 64, 128)),
    Gemm("gfx950", "fp8e5", tile=(64, 64, 128)),
    *(Gemm("gfx950", mx, tile=(64, 64, 256), mfma=mfma) for mx in ("mxfp4", "mxfp8") for mfma in (16, 32)),
    # A mistake in the order of k cancels out unless the two formats differ.
    Gemm("gfx950", "mxfp8-mxfp4", tile=(64, 64, 256)),
    Gemm("gfx950", "mxfp4", "nt", tile=(64, 64, 256)),
    Gemm("gfx950", "mxfp4", tile=(256, 256, 256), waves=8, output="bf16"),
]


def _every_mfma():
    for mfma in (16, 32):
        for target, (fp8, bf8) in EIGHT_BIT.items():
            yield Gemm(target, "i8", output="i32", mfma=mfma)
            for inputs in (fp8, bf8, f"{fp8}-{bf8}", f"{bf8}-{fp8}"):
                yield Gemm(target, inputs, tile=SMALL, mfma=mfma, waves=1)
        for inputs in ("fp32", "xf32"):
            yield Gemm("gfx942", inputs, tile=(32, 32, 16), mfma=mfma, waves=1)
    for inputs, output in (("fp16", "fp32"), ("bf16", "fp32"), ("fp32", "fp32"), ("i8", "i32")):
        yield Gemm("gfx942", inputs, tile=(4, 64, 64), mfma=0, waves=1, output=output)
    yield Gemm("gfx942", "i8", tile=(8, 8, 16), mfma=0, waves=1, output="i32")  # too small for an MFMA


def _as_people_write_them():
    for target, (fp8, bf8) in EIGHT_BIT.items():
        yield Gemm(target, "bf16", tile=SMALL, output="bf16", epilogue="relu", aligned=False)
        yield Gemm(target, "fp16", mfma=32, output="fp16", epilogue="linear", buffers=False)
        yield Gemm(target, fp8, output=fp8, epilogue="clamp")
        yield Gemm(target, bf8, "tt", SMALL, output=bf8, epilogue="clamp", aligned=False)
    yield Gemm("gfx942", "fp16", "nt", SMALL, epilogue="silu", aligned=False, buffers=False)
    yield Gemm("gfx942", "bf16", "nn", SMALL, epilogue="gelu")
    yield Gemm("gfx942", "bf16", tile=SMALL, epilogue="atomic")
    yield Gemm("gfx950", "bf16", tile=SMALL, output="bf16", epilogue="atomic", buffers=False)
    yield Gemm("gfx950", "mxbf8-mxfp4", tile=(64, 64, 128))
    for mfma in (16, 32):
        yield Gemm("gfx950", "mxfp4-mxbf8", tile=(64, 64, 128), mfma=mfma)
    # This one spills registers to scratch memory.
    yield Gemm("gfx950", "fp16", tile=(128, 128, 64), waves=1, output="fp16", epilogue="relu", buffers=False)


SINGLE_INSTRUCTIONS = [
    Integers("gfx942", uniform=True),
    Integers("gfx942", uniform=False),
    UniformSum("gfx942", 16),
    Floats("gfx950", 64),
    Floats("gfx950", 128),
    *(Convert("gfx942", name, "fp32") for name in EIGHT_BIT["gfx942"]),
    *(Convert("gfx942", "fp32", name) for name in EIGHT_BIT["gfx942"]),
    *(
        Convert(target, "fp32", name, step)
        for target, step in (("gfx950", 1), ("gfx942", 3))
        for name in ("bf16", "fp16")
    ),
    AcrossLanes("gfx950", "transpose", "i8", 16, 16),
    AcrossLanes("gfx950", "transpose", "i16", 16, 16),
    AcrossLanes("gfx950", "row_sums", "fp32", 1, 64),
]


def _rdna_and_cdna2():
    for target in ("gfx1100", "gfx1151", "gfx1201", "gfx90a"):
        for layout in ("tn", "nn", "nt"):
            yield Gemm(target, "fp16", layout)
        yield Gemm(target, "bf16")
        yield Gemm(target, "bf16", "nn", output="bf16")
        for layout in ("tn", "nt"):
            yield Gemm(target, "i8", layout, output="i32")
        for inputs, output in (("fp16", "fp32"), ("bf16", "fp32"), ("i8", "i32")):
            yield Gemm(target, inputs, output=output, buffers=False)
        yield Gemm(target, "fp16", tile=(128, 128, 32), output="fp16")
        yield Gemm(target, "fp16", tile=(128, 128, 64), waves=8, output="fp16")
    yield from (Gemm("gfx1201", *kind) for kind in (("fp8e4nv", "tn"), ("fp8e5", "tn"), ("fp8e4nv", "nn")))
    yield from (DotProducts("gfx1100", inputs) for inputs in ("fp16", "bf16"))
    yield Gemm("gfx90a", "fp16", mfma=32)
    yield Gemm("gfx90a", "i8", mfma=32, output="i32")
    for target in ("gfx90a", "gfx942", "gfx950"):
        for layout in ("tn", "nt"):
            yield Gemm(target, "fp64", layout, (64, 64, 16), output="fp64")


def _more_rdna_and_cdna2():
    for target in ("gfx90a", "gfx1101", "gfx1103", "gfx1150", "gfx1152", "gfx1153", "gfx1200"):
        yield Gemm(target, "bf16", tile=SMALL, output="bf16", epilogue="relu", aligned=False)
        yield Gemm(
            target, "fp16", "nt", SMALL, output="fp16", epilogue="linear", aligned=False, buffers=False
        )
    for target in ("gfx1102", "gfx1200"):
        yield Gemm(target, "bf16", "nn", SMALL, epilogue="gelu")
        yield Gemm(target, "bf16", tile=SMALL, epilogue="atomic")
        yield Gemm(target, "fp32", tile=(32, 32, 16), epilogue="silu")  # on the vector ALU
        yield from (Integers(target, uniform) for uniform in (True, False))
        yield Floats(target, 64)
        yield AcrossLanes(target, "transpose", "i16", 16, 16)
        yield AcrossLanes(target, "row_sums", "fp32", 1, 64)
    yield Floats("gfx1201", 1)  # on the scalar ALU
    for name in EIGHT_BIT["gfx950"]:
        yield Convert("gfx1200", name, "fp32")
        yield Convert("gfx1200", "fp32", name)
    for inputs in ("fp8e4nv-fp8e5", "fp8e5-fp8e4nv"):
        yield Gemm("gfx1200", inputs, tile=SMALL, waves=1)
    for mfma in (16, 32):
        yield Gemm("gfx90a", "fp32", tile=(32, 32, 16), mfma=mfma, waves=1)
    yield Gemm("gfx90a", "bf16", tile=SMALL, mfma=32, waves=1)
    yield Doubles("gfx90a")


def _cdna5():
    gemm, target, (fp8, bf8) = functools.partial(Gemm, "gfx1250"), "gfx1250", EIGHT_BIT["gfx950"]
    yield from (gemm("bf16", layout) for layout in ("tn", "nt"))
    yield gemm("bf16", async_copy=False)
    yield gemm("fp16", "nn", output="fp16", buffers=False, stages=3)
    yield gemm("fp32", tile=(32, 32, 16))
    yield from (gemm("i8", layout, output="i32") for layout in ("tn", "nt"))
    yield gemm(fp8, "nn", (64, 64, 128))
    yield gemm(f"{bf8}-{fp8}", tile=(32, 32, 64), waves=1)
    yield gemm(f"{fp8}-{bf8}", tile=(32, 32, 128), waves=2)
    yield from (gemm(mx, tile=(64, 64, 256)) for mx in ("mxfp4", "mxfp8-mxfp4", "mxfp4-mxbf8"))
    yield gemm("mxfp4", "nt", (64, 64, 256))
    # These have more than 256 VGPRs.
    yield gemm("bf16", tile=(256, 256, 64), output="bf16", expert=True)
    yield gemm("mxfp8", tile=(256, 128, 128), output="bf16")
    yield gemm("fp16", tile=(128, 128, 32), waves=1, output="fp16", epilogue="relu")
    yield gemm("bf16", tile=SMALL, output="bf16", epilogue="relu", aligned=False)
    yield gemm("fp16", "nt", SMALL, output="fp16", epilogue="linear", aligned=False, buffers=False)
    yield gemm("bf16", "nn", SMALL, epilogue="gelu", expert=True)
    yield gemm("fp32", tile=(32, 32, 16), epilogue="silu")
    yield gemm("bf16", tile=SMALL, epilogue="atomic")
    yield gemm("bf16", tile=SMALL, output="bf16", epilogue="atomic", buffers=False)
    yield gemm(fp8, output=fp8, epilogue="clamp")
    yield gemm(bf8, "tt", (32, 32, 64), output=bf8, epilogue="clamp", aligned=False)
    yield from (TensorGemm(copy, output="bf16") for copy in ("tn", "tile", "lanes"))
    yield TensorGemm("nn", "fp16")
    yield TensorGemm("tn", fp8, tile=(64, 32, 128))
    yield TensorGemm("tile", output="bf16", tile=(256, 256, 64), expert=True)
    yield from (TensorGemm("gather", tile=(32, 32, 32), index=index) for index in ("i16", "i32"))
    yield from (Fp4Product(rows, *scales) for rows in (16, 32) for scales in ((32, "u8"), (16, fp8)))
    yield from (
        NarrowWeights(target, *pair) for pair in (("e2m1", "bf16"), ("e2m1", "fp16"), ("e4m3", "bf16"))
    )
    yield from (Integers(target, uniform) for uniform in (True, False))
    yield from (Convert(target, *pair) for name in (fp8, bf8) for pair in ((name, "fp32"), ("fp32", name)))
    yield from (Floats(target, 64), Pairs(target), BufferAtomics(target))
    yield AcrossLanes(target, "row_sums", "fp32", 1, 64)


CONVERSIONS_OF_WEIGHTS = [
    *(NarrowWeights("gfx950", narrow, wide) for narrow in ("e2m1", "e4m3") for wide in ("bf16", "fp16")),
    *map(Pairs, ("gfx942", "gfx1201")),
    Convert("gfx942", "i8", "fp32"),
]

PROTOCOLS = [
    Protocol(target, name)
    for target in ("gfx90a", "gfx942", "gfx1100", "gfx1201", "gfx1250")
    for name in FUNCTIONS
]

WITNESSES = [
    *CORE,
    *_every_mfma(),
    *_as_people_write_them(),
    *SINGLE_INSTRUCTIONS,
    *_rdna_and_cdna2(),
    *_more_rdna_and_cdna2(),
    *CONVERSIONS_OF_WEIGHTS,
    *PROTOCOLS,
    *_cdna5(),
    *map(BufferAtomics, ("gfx942", "gfx1100", "gfx1201")),
]
