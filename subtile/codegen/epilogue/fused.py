"""The arithmetic between the accumulators and D: scales, alpha and beta, bias and the activation.

hipBLASLt also picks a kernel for requests that lack its features, so a null pointer means a scale of 1 or
no bias, and activation 0 means none.
"""

from functools import cached_property
from typing import Any, NamedTuple

from subtile.codegen import memory, scalars
from subtile.codegen.code import Code, Instructions, Temporary
from subtile.codegen.conversions import float_bits, widen
from subtile.codegen.epilogue.activations import activate
from subtile.codegen.epilogue.results import FACTOR, Results
from subtile.codegen.scalars import VECTOR_DESCRIPTOR, Arguments
from subtile.codegen.symbolic import Value, symbol
from subtile.geometry.epilogue import EpilogueRegisters
from subtile.isa import Instruction, Register, await_, op, v
from subtile.target import ELEMENTS, Element

_F32 = ELEMENTS["f32"]


class FusedPlan(NamedTuple):
    arguments: Arguments
    integer_sums: bool
    integer_result: bool
    scale: str
    bias: str
    activation: str
    registers: EpilogueRegisters


class Fused:
    def __init__(self, plan: FusedPlan, results: Results) -> None:
        self._plan, self._results, self._arguments = plan, results, plan.arguments
        self.scale, self.bias, self.activation = (
            None if kind == "none" else kind for kind in (plan.scale, plan.bias, plan.activation)
        )
        self._values = results.values
        self._factor = v(plan.registers.addresses + FACTOR)

    @property
    def only_alpha_and_beta(self) -> bool:
        plan = self._plan
        return not (self.scale or self.bias or self.activation) and plan.integer_sums == plan.integer_result

    def test_alpha_is_one(self) -> Instruction:
        return op.s_cmp_eq_u32(self._arguments["alpha"], 1 if self._plan.integer_result else float_bits(1.0))

    def test_beta(self) -> Instruction:
        """Sets SCC unless beta is zero, of either sign."""
        magnitude = -1 if self._plan.integer_result else 0x7FFFFFFF
        return op.s_and_b32(scalars.SCALAR_TEMPORARIES[0], self._arguments["beta"], magnitude)

    def test_activation(self) -> Instruction:
        return op.s_cmp_lg_u32(self._arguments["activation"], 0)

    def test_row_scales(self) -> Instruction:
        return op.s_cmp_lg_u64(self._arguments["scale_a"], 0)

    def test_new_rows(self) -> Instruction:
        return op.s_cmp_eq_u32(scalars.BATCH_COLUMN, 0)

    @cached_property
    def find_factor(self) -> Instructions:
        """Alpha, times the scales that are the same in every batch."""
        code = Code()
        code.assign(self._factor, symbol(self._arguments["alpha"]))
        for name in ("scale_a", "scale_b") if self.scale == "scalar" else ():
            code.emit("v_mul_f32", self._factor, self._factor, self._load_scale(code, name, 0, 1, 0))
        return code.finish()

    @cached_property
    def load_rows(self) -> Instructions:
        """The bias and scales of the batch's rows. Missing ones load as zeros."""
        registers, instructions = self._plan.registers, list[Instruction]()
        if self.bias:
            batch = symbol(scalars.BATCH), symbol(self._arguments["batch_stride_bias"])
            instructions += self._load_vector("bias", ELEMENTS[self.bias], registers.bias, batch)
        if self.scale == "vector":
            instructions += self._load_vector("scale_a", _F32, registers.row_scales, None)
        return tuple(instructions)

    @cached_property
    def multiply(self) -> Instructions:
        plan, code = self._plan, Code()
        factor: Any = self._factor
        if self.scale == "vector":
            first = symbol(scalars.WAVE_COLUMN) + symbol(scalars.BATCH_COLUMN)
            count, lane = self._results.columns_left(code), self._results.lane_column
            factor = code.compute("v_mul_f32", factor, self._load_scale(code, "scale_b", first, count, lane))
        for value in self._values:
            if plan.integer_sums and not plan.integer_result:
                code.emit("v_cvt_f32_i32", value, value)
            code.emit("v_mul_lo_u32" if plan.integer_result else "v_mul_f32", value, factor, value)
        return code.finish()

    @cached_property
    def scale_rows(self) -> Instructions:
        scales = self._like_values(self._plan.registers.row_scales)
        return (await_(scales.mask), *map(op.v_mul_f32, self._values, self._values, scales))

    @cached_property
    def add_c(self) -> Instructions:
        beta, incoming = self._arguments["beta"], self._like_values(self._plan.registers.incoming)
        pairs = list(zip(self._values, incoming, strict=True))
        if not self._plan.integer_result:
            return tuple(op.v_fmac_f32(value, beta, c) for value, c in pairs)
        return (*(op.v_mul_lo_u32(c, beta, c) for _, c in pairs), *(op.v_add_u32(x, x, c) for x, c in pairs))

    @cached_property
    def add_bias(self) -> Instructions:
        return tuple(
            map(op.v_add_f32, self._values, self._values, self._like_values(self._plan.registers.bias))
        )

    @property
    def activate(self) -> Instructions:
        return activate(self._plan.activation, self._values, self._plan.integer_result)

    def _like_values(self, first: int) -> Register:
        return v(first, self._values.count)

    def _point(self, code: Code, name: str, first: Value, count: Value, size: int) -> None:
        """Leaves SCC set if the pointer is null."""
        pointer = self._arguments[name]
        if first == 0:
            code.emit("s_mov_b64", VECTOR_DESCRIPTOR.part(0, 2), pointer)
        else:
            memory.add_product(code, VECTOR_DESCRIPTOR, pointer, first, size)
        records = code.value(count * size)
        code.emit("s_cmp_eq_u64", pointer, 0)
        code.emit("s_cselect_b32", VECTOR_DESCRIPTOR[2], 0, records)

    def _load_scale(self, code: Code, name: str, first: Value, count: Value, lane: Value) -> Temporary:
        self._point(code, name, first, count, 4)
        default, scale = code.compute("s_cselect_b32", "1.0", 0), Temporary("v")
        code.emit(
            "buffer_load_dword", scale, code.vector(lane * 4), VECTOR_DESCRIPTOR, 0, mods="offen", note=name
        )
        return code.compute("v_or_b32", default, scale)

    def _load_vector(
        self, name: str, element: Element, first: int, batch: tuple[Any, Any] | None
    ) -> list[Instruction]:
        code, size, landing = Code(), element.bits // 8, self._like_values(first)
        row = symbol(scalars.WAVE_ROW) + symbol(scalars.BATCH_ROW)
        self._point(code, name, row, symbol(scalars.BATCH_ROWS), size)
        if batch:
            memory.add_product(code, VECTOR_DESCRIPTOR, VECTOR_DESCRIPTOR, batch[0] * size, batch[1])
        for run in self._results.runs:
            offset = self._results.lane_row(run.traded) * size
            for at in range(run.width):
                operands = landing[run.first + at], offset, VECTOR_DESCRIPTOR, 0
                code.emit(
                    memory.buffer_load(size), *operands, mods=memory.offen((run.row + at) * size), note=name
                )
        widening = [instruction for each in landing for instruction in widen(element, each, each)]
        return [*code.finish(), await_(landing.mask), *widening]
