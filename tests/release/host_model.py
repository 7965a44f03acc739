"""hipBLASLt's way through an exported folder, as far as our export uses it.

This is a model, for tests that run anywhere. docs/hipblaslt.md says how the real host library was run.
"""

import math
import zlib
from dataclasses import dataclass
from functools import cache

import msgpack

BYTES = {"Float": 4, "Int32": 4, "Half": 2, "BFloat16": 2, "Float4": 0.5}
FLAGS = ("GroupedGemm", "UseGradient", "UseE", "AmaxDCheck", "SwizzleTensorA", "SwizzleTensorB", "Sparse")


@dataclass
class Request:
    m: int = 256
    n: int = 256
    k: int = 256
    batch: int = 1
    types: tuple = ("BFloat16",) * 5  # A, B, C, D, compute input
    operation: str = "Contraction_l_Alik_Bljk_Cijk_Dijk"
    math: str = "Float"
    bias: str | None = None
    activation: str | None = None
    scale: str = ""
    mx_block: int = 0
    features: tuple = ()  # names of the predicates that guard them
    lda: int = 256
    ldb: int = 256
    ldc: int = 256
    ldd: int = 256
    compute_units: int = 304

    @property
    def sizes(self):
        return [self.m, self.n, self.batch, self.k]

    def fits(self, tensor, span, shift=0):
        """Later releases count no more than the matrix's columns. A and B are taken to be TN."""
        leading = (self.lda, self.ldb, self.ldc, self.ldd)[tensor]
        columns = min(span, self.n if tensor else self.m)
        return (leading * columns + shift) * BYTES.get(self.types[tensor], 1) < 1 << 32


RULES = {
    "TruePred": lambda r, v, i: True,
    "FalsePred": lambda r, v, i: False,
    **dict.fromkeys(("MXBlockA", "MXBlockB"), lambda r, v, i: v == r.mx_block),
    **dict.fromkeys(("DataTypeMXSA", "DataTypeMXSB"), lambda r, v, i: v == "E8"),
    "EqualityMatching": lambda r, v, i: True,
    "AMDGPU": lambda r, v, i: holds(v, r),
    "Processor": lambda r, v, i: True,
    "CUCount": lambda r, v, i: v == r.compute_units,
    "And": lambda r, v, i: all(holds(part, r) for part in v),
    "Or": lambda r, v, i: any(holds(part, r) for part in v),
    "Not": lambda r, v, i: not holds(v, r),
    "TypesEqual": lambda r, v, i: tuple(v) == r.types,
    "OperationIdentifierEqual": lambda r, v, i: v == r.operation,
    "HighPrecisionAccumulate": lambda r, v, i: v == (BYTES.get(r.types[0], 1) < 4),
    "F32XdlMathOp": lambda r, v, i: v == r.math,
    "StridedBatched": lambda r, v, i: v == ("PointerArrays" not in r.features),
    **{flag: lambda r, v, i, flag=flag: v == (flag in r.features) for flag in FLAGS},
    "UseScaleCD": lambda r, v, i: v or "UseScaleCD" not in r.features,
    "UseScaleAlphaVec": lambda r, v, i: v or "UseScaleAlphaVec" not in r.features,
    "UseScaleAB": lambda r, v, i: r.scale in ("", v),
    "UseBias": lambda r, v, i: v or not r.bias,
    "BiasDataTypeWhiteList": lambda r, v, i: not r.bias or r.bias in v,
    "BiasSrcWhiteList": lambda r, v, i: not r.bias or 3 in v,
    "Activation": lambda r, v, i: not r.activation or v == "Hipblaslt_all",
    "ActivationComputeType": lambda r, v, i: not r.activation or (v == "Int32") == (r.types[3] == "Int32"),
    "ActivationEnumWhiteList": lambda r, v, i: not r.activation or r.activation in v,
    "BoundSizeMultiple": lambda r, v, i: r.k % v == 0,
    "BatchSizeEqual": lambda r, v, i: r.batch == v,
    "SizeEqual": lambda r, v, i: r.sizes[i] == v,
    "SizeLessThan": lambda r, v, i: r.sizes[i] < v,
    "SizeGreaterThan": lambda r, v, i: r.sizes[i] > v,
    "WorkgroupNumberCheck": lambda r, v, i: (
        math.ceil(r.m / v[0]) * math.ceil(r.n / v[1]) * v[2] * r.batch <= 1 << 24
    ),
    "BufferLoadOffsetLimitCheck": lambda r, v, i: (
        r.fits(0, v["DUorMT0"], v["ShiftPtrElemA"]) and r.fits(1, v["DUorMT1"], v["ShiftPtrElemB"])
    ),
    "BufferLoadOffsetLimitCheck_Beta": lambda r, v, i: r.fits(2, v),
    "BufferStoreOffsetLimitCheck": lambda r, v, i: r.fits(3, v),
}


def holds(predicate, request):
    return RULES[predicate["type"]](request, predicate.get("value"), predicate.get("index"))


class Host:
    def __init__(self, folder, target):
        self.folder = folder
        self.read = cache(self._read)
        self.tree = self.read(f"TensileLibrary_lazy_{target}")["library"]

    def _read(self, stem):
        plain, compressed = (self.folder / f"{stem}.dat{suffix}" for suffix in ("", ".zlib"))
        data = zlib.decompress(compressed.read_bytes()) if compressed.exists() else plain.read_bytes()
        return msgpack.unpackb(data, strict_map_key=False)

    def select(self, request):
        """The first kernel's name, or None."""
        return next((record["kernelName"] for record in self._walk(self.tree, request, {})), None)

    def records(self):
        shards = (self.read(path.stem) for path in self.folder.glob("*.co"))
        return [record for shard in shards for record in shard["solutions"]]

    def accepting(self, request):
        """Every kernel that an application could launch for the request."""
        return {
            record["kernelName"] for record in self.records() if holds(record["problemPredicate"], request)
        }

    def _walk(self, node, request, records):
        if node["type"] == "ProblemMap" and request.operation in node["map"]:
            yield from self._walk(node["map"][request.operation], request, records)
        elif node["type"] in ("Hardware", "Problem"):
            for row in node["rows"]:
                if holds(row["predicate"], request):
                    yield from self._walk(row["library"], request, records)
        elif node["type"] == "Placeholder":
            shard = self.read(node["value"])
            yield from self._walk(shard["library"], request, {s["index"]: s for s in shard["solutions"]})
        elif node["type"] == "Matching":
            candidates = (records[row["index"]] for row in _matches(node, request))
            yield from (record for record in candidates if holds(record["problemPredicate"], request))


def _matches(node, request):
    table = node["table"]
    if node["distance"] == "Equality":
        return [row for row in table if row["key"] == request.sizes]
    for axis in (0, 1):
        points = sorted({row["key"][axis] for row in table})
        rounded = next((point for point in points if point >= request.sizes[axis]), points[-1])
        table = [row for row in table if row["key"][axis] == rounded]
    nearest = min(table, key=lambda row: (abs(row["key"][3] - request.k), -row["key"][3]))
    return [nearest, *node["table"]]
