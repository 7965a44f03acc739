"""Adds a vector along M."""

from collections.abc import Iterable

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.isa import Item, op


class Bias(EpilogueOp):
    title = "Add the bias"

    def load_rows(self) -> Iterable[Item]:
        return self.vector("bias").load_rows(self.frame, self.registers["bias_rows"])

    def apply(self) -> Iterable[Item]:
        return map(op.v_add_f32, self.values, self.values, self.registers["bias_rows"])
