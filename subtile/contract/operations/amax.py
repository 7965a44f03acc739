"""The largest magnitude of the result."""

from __future__ import annotations

from typing import TYPE_CHECKING

from subtile.contract.arguments import Source, argument
from subtile.contract.keys import switch
from subtile.contract.operation import LaunchValue, Operation, OperationKind, Parameter

if TYPE_CHECKING:
    from subtile.contract.epilogue import Epilogue

_SYNCHRONIZER = LaunchValue("synchronizer", "amax", lambda sizes: 8)


class Amax(OperationKind):
    order = 120
    keys = {"amax": switch("Write the largest magnitude of the result.", "amax")}
    options = {"amax": "amax"}

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if not epilogue.amax:
            return None
        return Operation.taking(
            "amax",
            Parameter("amax", "one", "f32", written=True),
            argument(
                "amax_workspace", "pointer", Source.CONSTANT
            ),  # hipBLASLt passes one that we do not need
            argument("synchronizer", "pointer", Source.LAUNCH),
            vgprs=1,
            launch_values=(_SYNCHRONIZER,),
        )
