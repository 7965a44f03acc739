"""Applies the activation, unless the argument that names it is 0."""

from collections.abc import Iterable

from subtile.codegen.epilogue.activations import activate
from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import skipped_if
from subtile.isa import Item, op


class Activation(EpilogueOp):
    title = "Activate"

    def apply(self) -> Iterable[Item]:
        wanted = op.s_cmp_lg_u32(self.arguments["activation"], 0)
        return skipped_if(
            [wanted],
            0,
            "activated",
            activate(self.setting, self.frame.values, self.frame.arithmetic.name == "i32"),
        )
