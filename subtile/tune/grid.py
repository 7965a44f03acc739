"""The speed model for one kernel, as release 0.1 named it."""

from subtile.contract.kernel import KernelInfo
from subtile.contract.solution import Shape
from subtile.runtime.cost import CostModel


class GridModel:
    def __init__(self, info: KernelInfo, code_object: bytes = b"", compute_units: int | None = None) -> None:
        self._model = CostModel.of([info], compute_units)

    def microseconds(self, size: Shape, batch: int = 1) -> float:
        return float(self._model.microseconds(*size, batch)[0])
