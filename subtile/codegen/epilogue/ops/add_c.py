"""Adds beta times C, and times its scale if it has one."""

from collections.abc import Iterable

from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, Label, op


class AddC(EpilogueOp, name="add_c"):
    title = "Add beta times C"

    def begin(self) -> Iterable[Item]:
        code = Code()
        if self.parameters:
            code.emit(
                "v_mul_f32", self.own, self.arguments["beta"], self.vector("scale_c").load_one(code, "1.0")
            )
        return *self.matrix("c", self.setting).move_to_wave, *code.finish()

    def apply(self) -> Iterable[Item]:
        context, factor = self.context, self.own if self.parameters else self.arguments["beta"]
        adds = context.arithmetic.add_product(self.values, factor, context.each(context.incoming))
        body = (*self.matrix("c", self.setting).load(context.incoming), *adds)
        return skipped_if(self._test_beta(), 0, "c_added", body, "with beta = 0, C is never read")

    def unless_idle(self, busy: Label) -> Iterable[Item]:
        return *self._test_beta(), op.s_cbranch_scc1(busy)

    def _test_beta(self) -> Instructions:
        code = Code()
        self.context.arithmetic.test_not_zero(code, self.arguments["beta"])
        return code.finish()
