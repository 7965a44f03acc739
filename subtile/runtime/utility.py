"""The arguments of `Library.launch`, checked against the declaration of a kernel that is no GEMM."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

from subtile.base.errors import Unsupported
from subtile.contract.operation import Parameter
from subtile.contract.problem_type import ProblemType
from subtile.contract.utilities import UTILITIES
from subtile.runtime.call import Call, Tensor
from subtile.runtime.catalog import Choose
from subtile.runtime.checks import number, type_among, writable
from subtile.runtime.problem import InvalidArgument, Problem
from subtile.runtime.selection import Ranked, Selector
from subtile.runtime.views import View, overlap, view
from subtile.target import ELEMENTS


def chooser(problem: Problem, name: str | None) -> Choose[None]:
    def choose(selector: Selector) -> tuple[None, Ranked]:
        if not isinstance(outcome := selector.choose(problem, name), Ranked):
            raise Unsupported(outcome.message)
        return None, outcome

    return choose


class UtilityRequest:
    def __init__(self, kernel: object, given: Mapping[str, Any], stream: int) -> None:
        if not isinstance(kernel, str) or kernel not in UTILITIES:
            raise InvalidArgument(f"kernel must be one of {', '.join(UTILITIES)}, not {kernel!r}")
        utility = UTILITIES[kernel]
        if utility.method != "launch":
            raise InvalidArgument(f"{kernel} is launched by the library's `{utility.method}`")
        names = [each.name for each in utility.takes(ProblemType("", "", "", "NN"))]
        if set(given) != set(names):
            raise InvalidArgument(
                f"{kernel} takes {', '.join(names)}, and got {', '.join(given) or 'nothing'}"
            )
        a, d = (view(name, given[name], stream) for name in "ad")
        if len(a.shape) != 2:
            raise InvalidArgument(f"a must be a matrix, but its shape is {a.shape}")
        self._m, self._n = a.shape
        source, result = type_among("a", a.dtype, utility.inputs), type_among("d", d.dtype, utility.outputs)
        kind = ProblemType(source, source, result, "NN", kernel=kernel)
        operation = utility.operation(kind)
        arrays = {each: view(each.name, given[each.name], stream) for each in operation.parameters}
        for (first, x), (second, y) in combinations(arrays.items(), 2):
            if (first.written or second.written) and overlap(x, y):
                raise InvalidArgument(f"{first.name} and {second.name} overlap, and one is written")
        tensors = {each.name: self._tensor(each, array) for each, array in arrays.items()}
        numbers = {name: number(name, value) for name, value in given.items() if name not in tensors}
        self.call = Call(self._m, self._n, 0, 1, 1, 0, tensors, numbers=numbers)
        ld_d = max(tensor.ld for name, tensor in tensors.items() if name != "a")
        self.problem = Problem(kind, self._m, self._n, 0, 1, tensors["a"].ld, 0, ld_d)

    def _tensor(self, parameter: Parameter, array: View) -> Tensor:
        name, dtype = parameter.name, ELEMENTS[parameter.element].numpy
        m, n = self._m, self._n
        shape = {"matrix": (m, n), "m": (m,), "n": (n,), "one": (1,)}[parameter.extent]
        if (array.shape, array.dtype.name) != (shape, dtype):
            raise InvalidArgument(
                f"{name} must be {dtype} of shape {shape}, not {array.dtype} of {array.shape}"
            )
        if parameter.written:
            writable(name, array, shape)
        is_matrix = parameter.extent == "matrix"
        tensor = (array.batched().transposed() if is_matrix else array.batched(2).batched()).as_rows()
        if tensor is None:
            raise Unsupported(f"{name} must be {'column-major' if is_matrix else 'contiguous'}")
        return tensor if is_matrix else Tensor(tensor.memory)
