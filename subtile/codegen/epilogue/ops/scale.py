"""Multiplies the sums by alpha, and by the scales of A and B.

Factors are multiplied as mantissas and exponents, so that only a product that is itself out of range is lost.
"""

from collections.abc import Iterable
from typing import Any

from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import Items, switch
from subtile.isa import Item, Label, Register, op


class Scale(EpilogueOp, name="scale"):
    title = "Multiply by alpha and the scales"

    def begin(self) -> Iterable[Item]:
        code, own, alpha, k = Code(), self.own, self.arguments["alpha"], self.arguments["k"]
        for word, half in zip(own, alpha, strict=False):
            code.emit("s_cmp_eq_u32", k, 0, note="with K = 0 the product is 0, whatever alpha")
            code.emit("v_mov_b32", word, code.compute("s_cselect_b32", 0, half))
        if not self.parameters:
            return code.finish()
        mantissa, exponent = own
        code.emit("v_frexp_exp_i32_f32", exponent, mantissa)
        code.emit("v_frexp_mant_f32", mantissa, mantissa)
        if self.setting == "scalar":
            factor: Any = own
            for name in self.parameters:
                factor = _times(code, factor, self.context.item(name))
            code.emit("v_ldexp_f32", mantissa, *factor)
        return code.finish()

    def apply(self) -> Iterable[Item]:
        context = self.context
        factors = [self.own.part(0, self.arguments["alpha"].count)] * len(self.values)
        if context.sums != context.arithmetic:
            yield from map(op.v_cvt_f32_i32, self.values, self.values)
        if self.setting not in ("none", "scalar"):
            factors = list(context.incoming)
            yield from self._find_factors(factors)
        yield from map(op[context.arithmetic.multiply], self.values, factors, self.values)

    def _find_factors(self, factors: list[Register]) -> Items:
        """Multiply each row's scale by the column's. Where alpha is 1, that one product needs no care."""
        code, rows, column = Code(), self.context.held("scale_a"), self.context.item("scale_b")
        mantissa, exponent = _times(code, self.own, column)
        for factor, row in zip(factors, rows, strict=True):
            code.emit("v_mul_f32", factor, mantissa, row)
        for factor in factors:
            code.emit("v_ldexp_f32", factor, factor, exponent)
        products = [op.v_mul_f32(factor, column, row) for factor, row in zip(factors, rows, strict=True)]
        return switch(
            "alpha", self.arguments["alpha"], {(self.context.arithmetic.one,): products}, code.finish()
        )

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        if self.parameters or self.context.sums != self.context.arithmetic:
            return None
        code = Code()
        self.context.arithmetic.test_one(code, self.arguments["alpha"])
        return *code.finish(), op.s_cbranch_scc1(busy)


class AlphaVector(EpilogueOp, name="alpha_vector"):
    title = "Multiply by the alpha vector"

    def apply(self) -> Iterable[Item]:
        multiply, factors = op[self.context.arithmetic.multiply], self.context.held("alpha_vector")
        return self.if_given("alpha_vector", map(multiply, self.values, self.values, factors))


class ColumnScale(EpilogueOp, name="column_scale"):
    title = "Multiply by the column's scale"

    def apply(self) -> Iterable[Item]:
        [name] = self.parameters
        return self.if_given(name, [op.v_mul_f32(x, self.context.item(name), x) for x in self.values])


class ScaleD(ColumnScale, name="scale_d"):
    title = "Multiply by D's scale"


def _times(code: Code, factor: Any, scale: Any) -> tuple[Any, Any]:
    mantissa, exponent = factor
    return (
        code.compute("v_mul_f32", mantissa, code.compute("v_frexp_mant_f32", scale)),
        code.compute("v_add_u32", exponent, code.compute("v_frexp_exp_i32_f32", scale)),
    )
