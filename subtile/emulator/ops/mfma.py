"""The matrix opcodes: CDNA's MFMA, and RDNA's WMMA for waves of 32."""

import functools
from collections.abc import Callable, Sequence

from subtile.emulator.faults import Unmodelled
from subtile.emulator.operation import Matrix, Operation, Pipeline, Role, Slot, Trait, Unit
from subtile.emulator.ops import matrix_layout
from subtile.emulator.ops.convert import minifloat
from subtile.emulator.ops.matrix_layout import MatrixLayout
from subtile.emulator.records import EMPTY, BitField, build, slot, vector
from subtile.emulator.syntax import Operand, Statement
from subtile.emulator.targets import CDNA2, CDNA4, RDNA3

F8F6F4 = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1")
_EIGHT_BIT = ("fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8")
_PIPELINES: dict[str, Pipeline] = {"f32": "f32", "f64": "f64"}

# Size, depth, passes and input types. LLVM decodes only the opcodes that the target has.
_OPCODES = [
    (16, 32, 4, ("f16", "bf16", "i8", *_EIGHT_BIT)),
    (32, 16, 8, ("f16", "bf16", "i8", *_EIGHT_BIT)),
    (16, 16, 4, ("f16", "bf16")),
    (32, 8, 8, ("f16", "bf16")),
    (16, 64, 4, ("i8",)),
    (32, 32, 8, ("i8",)),
    (16, 128, 4, ("f8f6f4",)),
    (32, 64, 8, ("f8f6f4",)),
    (16, 8, 4, ("xf32",)),
    (32, 4, 8, ("xf32",)),
    (16, 4, 8, ("f32", "f64")),
    (32, 2, 16, ("f32",)),
    (4, 4, 2, ("f16", "bf16", "i8")),
    (4, 1, 2, ("f32",)),
    (4, 4, 4, ("f64",)),
]
_CDNA2_OPCODES = [
    (16, 16, 8, ("f16", "bf16_1k", "i8")),
    (32, 8, 16, ("f16", "bf16_1k", "i8")),
    (16, 8, 8, ("bf16",)),
    (32, 4, 16, ("bf16",)),
    (16, 4, 8, ("f32", "f64")),
    (32, 2, 16, ("f32",)),
    (4, 4, 2, ("f16", "bf16_1k", "i8")),
    (4, 2, 2, ("bf16",)),
    (4, 1, 2, ("f32",)),
    (4, 4, 4, ("f64",)),
]
# The result's type, the depth and the inputs' type; then passes of four cycles on RDNA3 and on RDNA4.
_WMMA_OPCODES = [
    ("f32", 16, "f16", 8, 4),
    ("f32", 16, "bf16", 8, 4),
    ("f16", 16, "f16", 8, 4),
    ("bf16", 16, "bf16", 8, 4),
    ("i32", 16, "iu8", 8, 2),
    ("i32", 16, "iu4", 4, 2),
    ("i32", 32, "iu4", 0, 2),
    *(("f32", 16, f"{a}_{b}", 0, 2) for a in ("fp8", "bf8") for b in ("fp8", "bf8")),
]


def _result_of(inputs: str) -> str:
    return {"i8": "i32", "f64": "f64"}.get(inputs, "f32")


def _blocks(size: int, inputs: str) -> int:
    return 1 if size > 4 else 4 if inputs == "f64" else 16


def _constant(c: Operand, result: str) -> Slot:
    bits = c.bits() >> 16 if result == "bf16" and isinstance(c.constant, float) else c.bits(int(result[-2:]))
    return slot(c, Role.READ, bits * 0x10001 if result.endswith("16") else bits)


def bind_matrix(
    statement: Statement,
    layout: MatrixLayout,
    pipeline: Pipeline,
    passes: int,
    scales: Sequence[Slot] = (EMPTY, EMPTY),
) -> Operation:
    d, a, b, c, *_ = statement.operands
    if not a.is_vector or not b.is_vector or (c.registers and not c.is_vector):
        raise Unmodelled("a scalar operand, or a constant factor, of a matrix instruction")
    table, a_count, b_count, d_count = matrix_layout.packed(layout)
    left, right = vector(a, Role.READ, a_count), vector(b, Role.READ, b_count)
    addend = vector(c, Role.READ, d_count) if c.registers else _constant(c, layout.result)
    result = vector(d, Role.WRITE | Role.MERGE * (layout.result_half is not None), d_count)
    a_scale, b_scale = scales
    slots, traits = (left, right, a_scale, b_scale, addend, result), Trait.F64_MFMA * (pipeline == "f64")
    operation = build(statement, Unit.MFMA, "matrix", slots, (), traits, table)
    factors = left.read_mask | right.read_mask | a_scale.read_mask | b_scale.read_mask
    registers = a.registers, b.registers, c.registers, d.registers
    operation.mfma = Matrix(
        statement.mnemonic, pipeline, layout.size, passes, *registers, factors, addend.read_mask
    )
    return operation


@functools.cache
def _broadcasts(blocks: int, cbsz: int, abid: int, blgp: int) -> tuple[bytes, bytes]:
    """Map the lanes: `cbsz` and `abid` share one block's A among 2^cbsz blocks, and `blgp` rearranges B."""
    share, per_block = 1 << cbsz, 64 // blocks
    if share > blocks or abid >= share:
        raise Unmodelled("a broadcast of A over more blocks than the opcode has")
    a = bytes(
        (lane // per_block // share * share + abid) * per_block + lane % per_block for lane in range(64)
    )
    b = bytes(
        [lane, lane % 32, lane % 32 + 32, (lane + 16) % 64, *range(lane % 16, 64, 16)][blgp]
        for lane in range(64)
    )
    return a if cbsz else b"", b if blgp else b""


def _mfma(size: int, depth: int, passes: int, inputs: str, statement: Statement) -> Operation:
    architecture, blocks = statement.architecture, _blocks(size, inputs)
    formats: tuple[str, ...] = (inputs, inputs)
    broadcasts, scales = (b"", b""), []
    if inputs == "f8f6f4":
        codes = statement.number("cbsz"), statement.number("blgp")
        if max(codes) >= len(F8F6F4):
            raise Unmodelled(f"f8f6f4 format {max(codes)}")
        formats = F8F6F4[codes[0]], F8F6F4[codes[1]]
        passes *= 2 if min(codes) < 2 else 1
    elif inputs == "f64":
        passes *= 2 if architecture is CDNA4 else 1
    elif statement.modifiers:
        broadcasts = _broadcasts(blocks, *map(statement.number, ("cbsz", "abid", "blgp")))
    if inputs in _EIGHT_BIT:
        formats = tuple(minifloat(name, architecture) for name in inputs.split("_"))
    if statement.mnemonic.startswith("v_mfma_scale"):
        low, high = statement.numbers("op_sel"), statement.numbers("op_sel_hi")
        for side, scale in enumerate(statement.operands[4:]):
            if not scale.is_vector:
                raise Unmodelled("a scalar or constant scale of an MFMA")
            scales.append(slot(scale, Role.READ, 0, BitField(8 * low[side] + 16 * high[side], 8)))
    layout = MatrixLayout(
        size,
        depth,
        blocks,
        formats,
        _result_of(inputs),
        result_run=1 if inputs == "f64" else 4,
        flushes=architecture is CDNA2 and inputs in ("f16", "bf16"),
        scale_block=32 * bool(scales),
        broadcasts=broadcasts,
    )
    return bind_matrix(statement, layout, _PIPELINES.get(inputs, "xdl"), passes, scales or (EMPTY, EMPTY))


def wmma_formats(inputs: str, statement: Statement) -> tuple[str, ...]:
    if inputs.startswith("iu"):
        # The guides want the third bit clear, but AMD's own RDNA3 kernels set it, and C is still added.
        return tuple(f"{'i' if signed else 'u'}{inputs[2:]}" for signed in statement.numbers("neg_lo")[:2])
    if "_" in inputs:
        return tuple(minifloat(name, statement.architecture) for name in inputs.split("_"))
    return inputs, inputs


def _wmma(result: str, depth: int, inputs: str, passes: Sequence[int], statement: Statement) -> Operation:
    if statement.architecture.is_cdna5:  # LLVM 22 takes them there, but the guide has no such opcodes
        raise Unmodelled(f"RDNA4's {statement.spelling} on CDNA5")
    is_rdna3, half = statement.architecture is RDNA3, None
    if is_rdna3 and result in ("f16", "bf16"):
        *others, half, _ = statement.numbers("op_sel")
        if any(others):
            raise Unmodelled("op_sel on a WMMA's A or B")
    layout = MatrixLayout(
        16,
        depth,
        1,
        wmma_formats(inputs, statement),
        result,
        wave_size=32,
        copies=2 if is_rdna3 else 1,
        result_run=1 if is_rdna3 else 8,
        result_half=half,
        flushes=is_rdna3 and inputs == "bf16",
        saturates=result == "i32" and statement.flag("clamp"),
    )
    return bind_matrix(statement, layout, "wmma", passes[not is_rdna3])


def _binders() -> dict[str, Callable[[Statement], Operation]]:
    binders: dict[str, Callable[[Statement], Operation]] = {}
    for size, depth, passes, all_inputs in _OPCODES:
        for inputs in all_inputs:
            blocks = f"{_blocks(size, inputs)}b_" * (size == 4)
            name = f"{_result_of(inputs)}_{size}x{size}x{depth}_{blocks}{inputs}"
            binders[f"v_mfma_{name}"] = functools.partial(_mfma, size, depth, passes, inputs)
            if inputs == "f8f6f4":
                binders[f"v_mfma_scale_{name}"] = binders[f"v_mfma_{name}"]
    for size, depth, passes, all_inputs in _CDNA2_OPCODES:
        for inputs in all_inputs:
            name = f"v_mfma_{_result_of(inputs)}_{size}x{size}x{depth}{inputs}"
            binders[name] = functools.partial(_mfma, size, depth, passes, inputs.removesuffix("_1k"))
    for result, depth, inputs, *each in _WMMA_OPCODES:
        binders[f"v_wmma_{result}_16x16x{depth}_{inputs}"] = functools.partial(
            _wmma, result, depth, inputs, each
        )
    return binders


BINDERS = _binders()
