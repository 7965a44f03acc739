"""The largest magnitude of the result."""

from subtile.contract.arguments import Source, argument
from subtile.contract.keys import switch
from subtile.contract.operation import Epilogue, LaunchValue, Operation, OperationKind, Parameter

_MEMORY = (LaunchValue("synchronizer", "amax", lambda *_: 8),)
_INPUTS = (
    Parameter("amax", "one", "f32", written=True),
    argument("amax_workspace", "pointer", Source.CONSTANT),  # hipBLASLt passes one that we do not need
    argument("synchronizer", "pointer", Source.LAUNCH),
)


class Amax(OperationKind):
    order = 120
    keys = {"amax": switch("Write the largest magnitude of the result.", "amax")}
    options = {"amax": "amax"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        return Operation.taking("amax", *_INPUTS, vgprs=1, launch_values=_MEMORY) if epilogue.amax else None
