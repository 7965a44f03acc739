"""Further matrices like D: the auxiliary output, and the residual."""

from collections.abc import Iterable

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.isa import Item, op


class Aux(EpilogueOp, name="aux"):
    title = "Store the activation's input"

    def begin(self) -> Iterable[Item]:
        return self.matrix("aux").open_if_given()

    def apply(self) -> Iterable[Item]:
        aux = self.matrix("aux")
        return aux.if_given(aux.store_copy(self.held("aux")))


class Residual(EpilogueOp, name="residual"):
    title = "Add the residual"

    def begin(self) -> Iterable[Item]:
        return self.matrix("residual").open_if_given()

    def apply(self) -> Iterable[Item]:
        residual, context = self.matrix("residual"), self.context
        adds = map(op[context.arithmetic.add], self.values, self.values, context.each(context.incoming))
        return residual.if_given((*residual.load(context.incoming), *adds))
