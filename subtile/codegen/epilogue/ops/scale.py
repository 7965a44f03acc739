"""Multiplies the sums by alpha, and by the scales of A and B.

Factors are multiplied as mantissas and exponents, so that only a product that is itself out of range is lost.
"""

from collections.abc import Iterable
from typing import Any

from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, Label, op


class Scale(EpilogueOp):
    title = "Multiply by alpha and the scales"

    def begin(self) -> Iterable[Item]:
        code, own, alpha = Code(), self.registers["scale"], self.arguments["alpha"]
        for word, half in zip(own, alpha, strict=False):
            code.emit(
                "s_cmp_eq_u32", self.arguments["k"], 0, note="with K = 0 the product is 0, whatever alpha"
            )
            code.emit("v_mov_b32", word, code.compute("s_cselect_b32", 0, half))
        if not self.parameters:
            return code.finish()
        self.frame.arithmetic.test_not_zero(code, alpha)
        code.emit("s_cmp_lg_u32", code.compute("s_cselect_b32", self.arguments["k"], 0), 0)
        for pointer in (self.arguments[name] for name in self.parameters):
            code.emit("s_cselect_b64", pointer, pointer, 0, note="without a product, scales do not count")
        mantissa, exponent = own
        code.emit("v_frexp_exp_i32_f32", exponent, mantissa)
        code.emit("v_frexp_mant_f32", mantissa, mantissa)
        if self.setting == "scalar":
            factor: Any = own
            for name in self.parameters:
                factor = _times(code, factor, self.vector(name).load_one(code, "1.0"))
            code.emit("v_ldexp_f32", mantissa, *factor)
        return code.finish()

    def load_rows(self) -> Iterable[Item]:
        if self.setting != "vector":
            return ()
        rows, vector = self.registers["scale_a_rows"], self.vector("scale_a")
        ones = [op.v_mov_b32(each, "1.0") for each in rows]
        has_scales = op.s_cmp_lg_u64(vector.pointer, 0)
        return *ones, *skipped_if([has_scales], 0, "no_scale_a", vector.load_rows(self.frame, rows))

    def apply(self) -> Iterable[Item]:
        code, frame, own = Code(), self.frame, self.registers["scale"]
        factors = [own.part(0, self.arguments["alpha"].count)] * len(self.values)
        if frame.sums != frame.arithmetic:
            for value in self.values:
                code.emit("v_cvt_f32_i32", value, value)
        if self.setting == "vector":
            mantissa, exponent = _times(code, own, self.vector("scale_b").load_column(code, frame, "1.0"))
            factors = list(frame.incoming)
            for factor, row in zip(factors, self.registers["scale_a_rows"], strict=True):
                code.emit("v_mul_f32", factor, mantissa, row)
                code.emit("v_ldexp_f32", factor, factor, exponent)
        return *code.finish(), *map(op[frame.arithmetic.multiply], self.values, factors, self.values)

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        if self.parameters or self.frame.sums != self.frame.arithmetic:
            return None
        code = Code()
        self.frame.arithmetic.test_one(code, self.arguments["alpha"])
        return *code.finish(), op.s_cbranch_scc1(busy)


def _times(code: Code, factor: Any, scale: Any) -> tuple[Any, Any]:
    mantissa, exponent = factor
    return (
        code.compute("v_mul_f32", mantissa, code.compute("v_frexp_mant_f32", scale)),
        code.compute("v_add_u32", exponent, code.compute("v_frexp_exp_i32_f32", scale)),
    )
