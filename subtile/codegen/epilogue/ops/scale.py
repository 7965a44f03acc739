"""Multiplies the sums by alpha, and by the scales of A and B.

Factors are multiplied as mantissas and exponents, so that only a product that is itself out of range is lost.
"""

from collections.abc import Iterable
from typing import Any

from subtile.codegen.code import Code
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, Label, op


class Scale(EpilogueOp, name="scale"):
    title = "Multiply by alpha and the scales"

    @property
    def _by_rows(self) -> bool:
        return self.setting not in ("none", "scalar")

    def begin(self) -> Iterable[Item]:
        code, own, alpha, k = Code(), self.own, self.arguments["alpha"], self.arguments["k"]
        for word, half in zip(own, alpha, strict=False):
            code.emit("s_cmp_eq_u32", k, 0, note="with K = 0 the product is 0, whatever alpha")
            code.emit("v_mov_b32", word, code.compute("s_cselect_b32", 0, half))
        if not self.parameters:
            return code.finish()
        _drop_without_product(self, code)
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
        if not self._by_rows:
            return ()
        code, rows, vector = Code(), self.held("scale_a"), self.vector("scale_a")
        one = vector.load_one(code, "1.0") if vector.step else "1.0"
        for each in rows:
            code.emit("v_mov_b32", each, one)
        loads = vector.unless_null("no_scale_a", vector.load_rows(self.context, rows))
        if vector.step:
            loads = skipped_if([op.s_cmp_lg_u32(vector.step, 0)], 0, "one_scale_a", loads)
        return *code.finish(), *loads

    def apply(self) -> Iterable[Item]:
        code, context, own = Code(), self.context, self.own
        factors = [own.part(0, self.arguments["alpha"].count)] * len(self.values)
        if context.sums != context.arithmetic:
            for value in self.values:
                code.emit("v_cvt_f32_i32", value, value)
        if self._by_rows:
            mantissa, exponent = _times(code, own, self.vector("scale_b").load_row_of_b(code, context, "1.0"))
            factors = list(context.incoming)
            for factor, row in zip(factors, self.held("scale_a"), strict=True):
                code.emit("v_mul_f32", factor, mantissa, row)
                code.emit("v_ldexp_f32", factor, factor, exponent)
        return *code.finish(), *map(op[context.arithmetic.multiply], self.values, factors, self.values)

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        if self.parameters or self.context.sums != self.context.arithmetic:
            return None
        code = Code()
        self.context.arithmetic.test_one(code, self.arguments["alpha"])
        return *code.finish(), op.s_cbranch_scc1(busy)


class AlphaVector(EpilogueOp, name="alpha_vector"):
    title = "Multiply by the alpha vector"

    def load_rows(self) -> Iterable[Item]:
        vector = self.vector("alpha_vector")
        return vector.unless_null("no_alpha_rows", vector.load_rows(self.context, self.held("alpha_vector")))

    def begin(self) -> Iterable[Item]:
        code = Code()
        _drop_without_product(self, code)
        return code.finish()

    def apply(self) -> Iterable[Item]:
        multiply = op[self.context.arithmetic.multiply]
        products = map(multiply, self.values, self.values, self.held("alpha_vector"))
        return self.vector("alpha_vector").unless_null("no_alpha_vector", products)


class ColumnScale(EpilogueOp, name="column_scale"):
    title = "Multiply by the column's scale"

    def apply(self) -> Iterable[Item]:
        code, vector = Code(), self.vector("column_scale")
        factor = vector.load_column(code, self.context)
        for value in self.values:
            code.emit("v_mul_f32", value, factor, value)
        return vector.unless_null("no_column_scale", code.finish())


class ScaleD(EpilogueOp, name="scale_d"):
    title = "Multiply by D's scale"

    def begin(self) -> Iterable[Item]:
        code = Code()
        code.emit("v_mov_b32", self.own, self.vector("scale_d").load_one(code))
        return code.finish()

    def apply(self) -> Iterable[Item]:
        products = [op.v_mul_f32(value, self.own, value) for value in self.values]
        return self.vector("scale_d").unless_null("no_scale_d", products)


def _drop_without_product(operation: EpilogueOp, code: Code) -> None:
    """Null an operation's pointers if alpha or K is 0, so that a NaN among the factors does not count."""
    arguments = operation.arguments
    operation.context.arithmetic.test_not_zero(code, arguments["alpha"])
    code.emit("s_cmp_lg_u32", code.compute("s_cselect_b32", arguments["k"], 0), 0, note="is there a product?")
    for name in operation.parameters:
        code.emit("s_cselect_b64", arguments[name], arguments[name], 0)


def _times(code: Code, factor: Any, scale: Any) -> tuple[Any, Any]:
    mantissa, exponent = factor
    return (
        code.compute("v_mul_f32", mantissa, code.compute("v_frexp_mant_f32", scale)),
        code.compute("v_add_u32", exponent, code.compute("v_frexp_exp_i32_f32", scale)),
    )
