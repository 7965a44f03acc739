"""A result that is quantized in groups of rows, as the next layer reads it."""

from collections.abc import Iterator

from subtile.contract.keys import choice
from subtile.contract.operation import Conflict, Epilogue, Operation, OperationKind, Parameter, ProblemType
from subtile.contract.quantization import GRIDS, quantizing_numbers, scale_element
from subtile.target import ELEMENTS, MX_BLOCK

GROUP_OF = {"by32": 32, "by64": 64, "by128": 128, "mx": MX_BLOCK}
SCALES_OF_D = "scales_of_d"


class Quantize(OperationKind):
    """Divides each group of a column by its scale, which it writes. D's conversion then rounds."""

    order = 140
    keys = {
        "quantize": choice("Scale each group of D's rows: by f32, or as MX.", ("none", *GROUP_OF), "quant")
    }
    always_on = True

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        element = f"mx{d}" if epilogue.quantize == "mx" else d
        if epilogue.quantize == "none" or element not in GRIDS:
            return None
        group = GROUP_OF[epilogue.quantize]
        scales = Parameter(
            SCALES_OF_D, "matrix", scale_element(element), written=True, required=True, group=group
        )
        limit, threshold = quantizing_numbers(element)
        numbers = limit._replace(default=int(GRIDS[element].largest)), threshold
        return Operation.taking("quantize", scales, *numbers, setting=element, vgprs=6)

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        if problem.epilogue.quantize != "none":
            if not (ELEMENTS[problem.d].largest and self.declare(problem.epilogue, problem.d)):
                yield Conflict("quantize", "it is for a D of 8-bit floats, and MX has no FNUZ form", "none")
            if problem.epilogue.scale_cd:
                yield Conflict("scale_cd", "a quantized D has scales of its own")

    def transposed(self, epilogue: Epilogue) -> Epilogue | None:
        return epilogue if epilogue.quantize == "none" else None
