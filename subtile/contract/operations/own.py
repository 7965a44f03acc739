"""A user's operation, whose `operation` fragment declares its arguments, outputs and registers."""

from subtile.contract.arguments import Argument, Source, scalar
from subtile.contract.keys import Key
from subtile.contract.operation import Epilogue, Operation, OperationKind, Parameter

OWN = "own_"  # starts the name of each of its arguments
_TEST_VALUES: dict[str, tuple[float, ...]] = {  # each argument starts at another
    "f32": (1.5, -0.75, 2.718281828, -3, 0.3, 2, -1.25, 1),
    "i32": (3, -2, 2**31 - 1, 1, -(2**31), 17, 0, -123456789),
    "u32": (3, 2, 2**32 - 1, 1, 2**31, 17, 0, 123456789),
}


class Own(OperationKind):
    order = 100
    keys = {
        # A pointer's extent is its length.
        "own_arguments": Key("The name, extent and type of each argument.", None, default=()),
        "own_outputs": Key("The name, extent, type and reduction of each output.", None, default=()),
        "own_vgprs": Key("The scratch VGPRs, in place of the usual ones.", None, default=0),
        "own_sgprs": Key("The scratch SGPRs, in place of the usual ones.", None, default=0),
    }

    def declare(self, epilogue: Epilogue, d: str) -> Operation:
        inputs = [_input(place, *each) for place, each in enumerate(epilogue.own_arguments)]
        outputs = [
            Parameter(OWN + name, extent, element, written=True, held=True, reduction=reduction)
            for name, extent, element, reduction in epilogue.own_outputs
        ]
        vgprs = epilogue.own_vgprs + 1  # and one for the column
        return Operation.taking("own", *inputs, *outputs, vgprs=vgprs, sgprs=epilogue.own_sgprs)

    def served_by(self, key: str, epilogue: Epilogue) -> None:
        """Accept any solution: one with a user's operation runs only by name, and is checked then."""


def _input(place: int, name: str, extent: str | int, element: str) -> Parameter | Argument:
    if isinstance(extent, int):
        return Parameter(OWN + name, "table", element, required=True, length=extent)
    if extent == "scalar":
        values = _TEST_VALUES[element]
        return scalar(OWN + name, values[place:] + values[:place], element)._replace(source=Source.CALLER)
    return Parameter(OWN + name, extent, element, held=extent != "n", required=True)
