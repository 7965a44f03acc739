"""Adds a vector along M."""

from collections.abc import Iterable

from subtile.codegen.epilogue import vectors
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.symbolic import symbol
from subtile.isa import Item, op
from subtile.target import ELEMENTS


class Bias(EpilogueOp):
    title = "Add the bias"

    def load_rows(self) -> Iterable[Item]:
        pointer, stride = self.arguments["bias"], symbol(self.arguments["batch_stride_bias"])
        return vectors.load_rows(
            self.results, self.rows["bias"], pointer, ELEMENTS[self.setting], "bias", stride
        )

    def apply(self) -> Iterable[Item]:
        return map(op.v_add_f32, self.values, self.values, self.rows["bias"])
