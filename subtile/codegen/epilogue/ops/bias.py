"""Adds a vector along M or N."""

from collections.abc import Iterable

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.codegen.labels import Items, switch
from subtile.contract.keys import ANY
from subtile.isa import Item, op


class Bias(EpilogueOp, name="bias"):
    title = "Add the bias"

    def apply(self) -> Iterable[Item]:
        if (axis := self.parameters["bias"].extent) != ANY:
            return self.if_given("bias", self._add(axis))
        either = switch("bias_axis", self.arguments["bias_axis"], {(0,): self._add("m")}, self._add("n"))
        return self.if_given("bias", either)

    def _add(self, axis: str) -> Items:
        context = self.context
        addends = context.held("bias") if axis == "m" else [context.item("bias")] * len(self.values)
        return tuple(map(op.v_add_f32, self.values, self.values, addends))
