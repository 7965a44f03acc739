"""What every format of weight has, and what it must answer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from subtile.contract.solution import Solution
from subtile.runtime.call import Array, Resident, Tensor
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.problem import InvalidArgument


class Product(NamedTuple):
    """One way to put `x @ w.T` to a kernel."""

    keys: Mapping[str, Any]  # of a `ProblemType`: `a`, `b` and any others that the format needs
    tensors: Mapping[str, Tensor]  # by the ABI's names. Experts are the batch axis of the weight's
    numbers: Mapping[str, float] = {}
    alpha: float = 1.0
    fits: Callable[[Solution], bool] = lambda solution: True  # for what the keys cannot say


class Weight:
    """A weight from `Library.prepare_weight`, to be passed to `Library.linear` any number of times."""

    def __init__(self, arrays: Arrays, lasting: bool) -> None:
        """`arrays` has `w`, and perhaps `scale` and `zero`. A weight that is `lasting` outlives the call."""
        self.shape, self.dtype = arrays["w"].unpacked_shape, arrays["w"].unpacked_dtype
        self.experts = self.shape[0] if len(self.shape) == 3 else None
        self.rows, self.k = self.shape[-2:]
        self.residents: list[Resident] = []
        self.replays: dict[object, Any] = {}
        self._lasting = lasting
        self._store(arrays)

    @classmethod
    def takes(cls, arrays: Arrays) -> bool:
        """Whether the weight is of this format, rightly or not: `_store` says what is wrong with it."""
        raise NotImplementedError

    def products(self, arrays: Arrays, tokens: int) -> list[Product]:
        """Checks `x` and `scale_x`. The first product that some kernel computes is taken."""
        raise NotImplementedError

    def _store(self, arrays: Arrays) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<subtile weight of {self.dtype}, {self.shape}>"

    @property
    def batch(self) -> int:
        return 1 if self.experts is None else self.experts

    def _matrices(self, arrays: Arrays, name: str) -> Tensor:
        """One of the given arrays, as it is. The GPU's memory is shared, and the host's is copied."""
        shape = self.batch, *arrays[name].shape[-2:]
        if self._lasting and isinstance(array := arrays[name].memory, np.ndarray):
            return self._kept(array.reshape(shape).copy())
        return arrays.rows(name, shape)  # type: ignore[arg-type]

    def _kept(self, matrices: Array, per_item: int = 1) -> Tensor:
        """An array of (batch, rows, length) that nothing else holds. Each item packs `per_item` elements."""
        batch, rows, length = matrices.shape
        ld = max(length * per_item, 1)
        return Tensor(self._memory(matrices), ld, rows * ld if batch > 1 else 0)

    def _memory(self, array: Array) -> Array | Resident | None:
        if not array.size:
            return None
        if not self._lasting:
            return array
        self.residents.append(Resident(array))
        return self.residents[-1]

    def _refuse(self, arrays: Arrays, name: str, reason: str = "") -> None:
        if name in arrays:
            raise InvalidArgument(f"{name} must be None {reason or f'when w is {self.dtype}'}")

    def _tokens(self, arrays: Arrays, tokens: int, *types: np.dtype[Any]) -> Tensor:
        """x, which must have one of these types."""
        if (found := arrays["x"].unpacked_dtype) not in types:
            raise InvalidArgument(
                f"x must be {' or '.join(map(str, types))} for this w of {self.dtype}, not {found}"
            )
        rows = arrays.rows("x", (1, tokens, arrays["x"].shape[-1]))
        return rows._replace(ld=rows.ld * arrays["x"].per_item)
