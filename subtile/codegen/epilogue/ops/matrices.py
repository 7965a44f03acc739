"""Further matrices like D: the auxiliary output, and the residual."""

from collections.abc import Iterable

from subtile.codegen.epilogue.operation import EpilogueOp
from subtile.isa import Item, op


class Aux(EpilogueOp):
    title = "Store the activation's input"

    def begin(self) -> Iterable[Item]:
        return self.matrix("aux").open_if_given()

    def apply(self) -> Iterable[Item]:
        aux = self.matrix("aux")
        return aux.if_given(aux.store_copy(self.held("aux")))


class Residual(EpilogueOp):
    title = "Add the residual"

    def begin(self) -> Iterable[Item]:
        return self.matrix("residual").open_if_given()

    def apply(self) -> Iterable[Item]:
        residual, frame = self.matrix("residual"), self.frame
        adds = map(op[frame.arithmetic.add], self.values, self.values, frame.each(frame.incoming))
        return residual.if_given((*residual.load(frame.incoming), *adds))
