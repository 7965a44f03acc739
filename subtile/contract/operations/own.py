"""A user's operation, whose `operation` fragment declares its arguments."""

from subtile.contract.arguments import Source, scalar
from subtile.contract.keys import Key
from subtile.contract.operation import Epilogue, Operation, OperationKind, Parameter

OWN = "own_"  # starts the name of each of its arguments
_TEST_VALUES = (1.5, -0.75, 2.718281828, -3, 0.3, 2, -1.25, 1)  # each argument starts at another


class Own(OperationKind):
    order = 100
    keys = {"own_arguments": Key("The name, extent and type of each argument.", None, default=())}

    def declare(self, epilogue: Epilogue, d: str) -> Operation:
        inputs = [
            scalar(OWN + name, _TEST_VALUES[place:] + _TEST_VALUES[:place])._replace(source=Source.CALLER)
            if extent == "scalar"
            else Parameter(OWN + name, extent, element, held=extent != "n", required=True)
            for place, (name, extent, element) in enumerate(epilogue.own_arguments)
        ]
        columns = sum(extent == "n" for _, extent, _ in epilogue.own_arguments)
        return Operation.taking("own", *inputs, vgprs=1 + columns)

    def served_by(self, key: str, epilogue: Epilogue) -> None:
        """Accept any solution: one with a user's operation runs only by name, and is checked then."""
