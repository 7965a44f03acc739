"""Multiplies the sums by alpha, and by the scales of A and B."""

from collections.abc import Iterable
from typing import Any

from subtile.codegen import scalars
from subtile.codegen.code import Code
from subtile.codegen.conversions import float_bits
from subtile.codegen.epilogue import vectors
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.codegen.symbolic import symbol
from subtile.isa import Item, Label, await_, op
from subtile.target import ELEMENTS


class Scale(EpilogueOp):
    title = "Multiply by alpha and the scales"

    def begin(self) -> Iterable[Item]:
        code, factor = Code(), self.results.factor
        code.assign(factor, symbol(self.arguments["alpha"]))
        for name in self.parameters if self.setting == "scalar" else ():
            scale = vectors.load_factor(code, self.arguments[name], 0, 1, 0, name)
            code.emit("v_mul_f32", factor, factor, scale)
        return code.finish()

    def load_rows(self) -> Iterable[Item]:
        if self.setting != "vector":
            return ()
        pointer = self.arguments["scale_a"]
        return vectors.load_rows(self.results, self.rows["scale_a"], pointer, ELEMENTS["f32"], "scale_a")

    def apply(self) -> Iterable[Item]:
        code, results = Code(), self.results
        factor: Any = results.factor
        if self.setting == "vector":
            first = symbol(scalars.WAVE_COLUMN) + symbol(scalars.BATCH_COLUMN)
            place = first, results.columns_left(code), results.lane_column
            scale = vectors.load_factor(code, self.arguments["scale_b"], *place, "scale_b")
            factor = code.compute("v_mul_f32", factor, scale)
        for value in self.values:
            if results.plan.integer_sums and not results.in_integers:
                code.emit("v_cvt_f32_i32", value, value)
            code.emit("v_mul_lo_u32" if results.in_integers else "v_mul_f32", value, factor, value)
        if self.setting != "vector":
            return code.finish()
        scales = self.rows["scale_a"]
        by_rows = await_(scales.mask), *map(op.v_mul_f32, self.values, self.values, scales)
        has_scales = op.s_cmp_lg_u64(self.arguments["scale_a"], 0)
        return (*code.finish(), *skipped_if([has_scales], 0, "rows_scaled", by_rows))

    def unless_idle(self, busy: Label) -> Iterable[Item] | None:
        in_integers = self.results.in_integers
        if self.parameters or self.results.plan.integer_sums != in_integers:
            return None
        one = 1 if in_integers else float_bits(1.0)
        return op.s_cmp_eq_u32(self.arguments["alpha"], one), op.s_cbranch_scc0(busy)
