"""Further matrices like D: the auxiliary output, the residual, and C, which may have a scale."""

from collections.abc import Iterable

from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, Label, Register, op


class Aux(EpilogueOp, name="aux"):
    title = "Store the activation's input"

    def begin(self) -> Iterable[Item]:
        return self.matrix("aux").open_if_given()

    def apply(self) -> Iterable[Item]:
        aux = self.matrix("aux")
        return aux.if_given(aux.store_copy(self.context.held("aux")))


class Residual(EpilogueOp, name="residual"):
    title = "Add the residual"

    def begin(self) -> Iterable[Item]:
        return self.matrix("residual").open_if_given()

    def apply(self) -> Iterable[Item]:
        residual, context = self.matrix("residual"), self.context
        adds = map(op[context.arithmetic.add], self.values, self.values, context.each(context.incoming))
        return residual.if_given((*residual.load(context.incoming), *adds))


class AddC(EpilogueOp, name="add_c"):
    title = "Add beta times C"

    @property
    def _factor(self) -> Register:
        return self.context.item("scale_c") if self.parameters else self.arguments["beta"]

    def begin(self) -> Iterable[Item]:
        code = Code()
        if self.parameters:
            code.emit("v_mul_f32", self._factor, self.arguments["beta"], self._factor)
        return *self.matrix("c", self.setting).move_to_wave, *code.finish()

    def apply(self) -> Iterable[Item]:
        context, factor = self.context, self._factor
        adds = context.arithmetic.add_product(self.values, factor, context.each(context.incoming))
        body = (*self.matrix("c", self.setting).load(context.incoming), *adds)
        return skipped_if(self._test_beta(), 0, "c_added", body, "with beta = 0, C is never read")

    def unless_idle(self, busy: Label) -> Iterable[Item]:
        return *self._test_beta(), op.s_cbranch_scc1(busy)

    def _test_beta(self) -> Instructions:
        code = Code()
        self.context.arithmetic.test_not_zero(code, self.arguments["beta"])
        return code.finish()
