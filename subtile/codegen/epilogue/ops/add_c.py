"""Adds beta times C."""

from collections.abc import Iterable

from subtile.codegen.code import Code, Instructions
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, Label, op


class AddC(EpilogueOp):
    title = "Add beta times C"

    def begin(self) -> Iterable[Item]:
        return self.matrix("c", self.setting).move_to_wave

    def apply(self) -> Iterable[Item]:
        frame = self.frame
        adds = frame.arithmetic.add_product(self.values, self.arguments["beta"], frame.each(frame.incoming))
        body = (*self.matrix("c", self.setting).load(frame.incoming), *adds)
        return skipped_if(self._test_beta(), 0, "c_added", body, "with beta = 0, C is never read")

    def unless_idle(self, busy: Label) -> Iterable[Item]:
        return *self._test_beta(), op.s_cbranch_scc1(busy)

    def _test_beta(self) -> Instructions:
        code = Code()
        self.frame.arithmetic.test_not_zero(code, self.arguments["beta"])
        return code.finish()
