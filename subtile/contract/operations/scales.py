"""Operations that multiply by factors, and the one that adds a multiple of C."""

from collections.abc import Container, Iterator

from subtile.contract.arguments import Argument, Source, argument
from subtile.contract.keys import ANY, choice, switch
from subtile.contract.operation import Conflict, Epilogue, Operation, OperationKind, Parameter, ProblemType
from subtile.target import ELEMENTS, INTEGER_OUTPUTS

SCALES = ("scalar", "vector")  # that the epilogue applies
BLOCK = "block"  # as the value of `scale`: the loops apply one for each 128 of K


class Scale(OperationKind):
    """Multiplies by alpha, and by the scales of A and B."""

    order = 10
    keys = {"scale": choice("f32 scales of A and B.", ("none", *SCALES, BLOCK, ANY), "scale")}

    def declare(self, epilogue: Epilogue, d: str) -> Operation:
        kind = "none" if epilogue.scale == BLOCK else epilogue.scale
        inputs: list[Parameter | Argument] = []
        if kind != "none":
            rows, columns = ("one", "one") if kind == "scalar" else "mn"
            factors = Parameter(
                "scale_b", columns, "f32", is_factor=True, scales_product=True, may_be_one=kind == ANY
            )
            inputs += factors._replace(name="scale_a", extent=rows, held=rows == "m"), factors
        if kind == ANY:
            names = (f"{what}_scale_{x}" for what in ("step", "batch_stride") for x in "ab")
            inputs += (argument(name, "u32", Source.OPTIONAL) for name in names)
        return Operation.taking("scale", *inputs, setting=kind, vgprs=2, on_each_half=True)

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        has_mx = ELEMENTS[problem.a].is_mx or ELEMENTS[problem.b].is_mx
        if has_mx and problem.epilogue.scale not in ("none", BLOCK):
            yield Conflict("scale", "MX types have scales of their own", "none")

    def served_by(self, key: str, epilogue: Epilogue) -> Container[object]:
        """Accept wider scales, as a vector can repeat one value. Block scales cannot be switched off."""
        rising = ["none", *SCALES, ANY]
        return [BLOCK] if epilogue.scale == BLOCK else rising[rising.index(epilogue.scale) :]

    def transposed(self, epilogue: Epilogue) -> Epilogue:
        return epilogue  # each scale moves with its operand


class AlphaVector(OperationKind):
    order = 20
    keys = {"alpha_vector": switch("An f32 factor for each row of the product.", "alphavec")}
    arithmetic = ("f32", "i32")
    options = {"alpha_vector": "alpha_vector"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        element = "i32" if d in INTEGER_OUTPUTS else "f32"
        factors = Parameter("alpha_vector", "m", element, held=True, is_factor=True, scales_product=True)
        return Operation.taking("alpha_vector", factors, on_each_half=True) if epilogue.alpha_vector else None


class AddC(OperationKind):
    order = 30
    options = {"scale_c": "scale_cd"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if epilogue.gate:
            return None
        scales = [Parameter("scale_c", "one", "f32", is_factor=True)] * epilogue.scale_cd
        return Operation.taking("add_c", *scales, setting=d)


class ColumnScale(OperationKind):
    order = 90
    keys = {
        "column_scale": switch("An f32 factor for each column of the result, after the residual.", "colscale")
    }
    options = {"column_scale": "column_scale"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        factors = Parameter("column_scale", "n", "f32", is_factor=True)
        return Operation.taking("column_scale", factors) if epilogue.column_scale else None


class ScaleD(OperationKind):
    order = 130
    keys = {"scale_cd": switch("One f32 scale for C, and one for D.", "scalecd")}
    options = {"scale_d": "scale_cd"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        factor = Parameter("scale_d", "one", "f32", is_factor=True)
        return Operation.taking("scale_d", factor) if epilogue.scale_cd else None
