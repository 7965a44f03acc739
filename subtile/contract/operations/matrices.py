"""Operations on a further matrix like D: the auxiliary output, and the residual."""

from subtile.contract.keys import choice, switch
from subtile.contract.operation import Epilogue, Operation, OperationKind, Parameter
from subtile.target import INTEGER_OUTPUTS, OUTPUT_ELEMENTS

_FLOATS = [name for name in OUTPUT_ELEMENTS if name not in (*INTEGER_OUTPUTS, "f64")]


class Aux(OperationKind):
    order = 50
    keys = {"aux": choice("Type of the activation's input, as stored.", ("none", *_FLOATS), "aux")}
    options = {"aux": "aux"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if epilogue.aux == "none" or epilogue.gradient:
            return None
        return Operation.taking("aux", Parameter("aux", "matrix", epilogue.aux, written=True, held=True))


class Residual(OperationKind):
    order = 80
    keys = {"residual": switch("Add a matrix like D after the activation.", "res")}
    arithmetic = ("f32", "i32", "f64")
    options = {"residual": "residual"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        return Operation.taking("residual", Parameter("residual", "matrix", d)) if epilogue.residual else None
