"""The small kernels around a layer: each function checks a call's arrays, and puts them to a kernel."""

from collections.abc import Mapping
from math import frexp, prod
from typing import Any, NamedTuple

import numpy as np

from subtile.base.errors import Unsupported
from subtile.base.rounding import ceil_div
from subtile.contract.problem_type import ProblemType
from subtile.contract.quantization import GRIDS, LEAST_LIMIT, stored_bits
from subtile.contract.utilities import CHUNK, FLOATS, LARGEST_GROUP
from subtile.runtime.call import Call, Tensor
from subtile.runtime.checks import number, type_among
from subtile.runtime.linear.arrays import Arrays
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import FP4_PAIRS
from subtile.target import ELEMENTS, TARGETS

_INT32 = np.dtype(np.int32)


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class UtilityCall(NamedTuple):
    kind: ProblemType
    call: Call  # without its results
    results: dict[str, Result]  # by the kernel's names, in the order in which they are returned

    @classmethod
    def of(
        cls,
        kernel: str,
        types: tuple[str, str, str],
        sizes: tuple[int, int, int],
        inputs: Mapping[str, Tensor],
        results: dict[str, Result],
        **numbers: float,
    ) -> "UtilityCall":
        call = Call(*sizes, 1, 1, 0, inputs, numbers=numbers)
        return cls(ProblemType(*types, "NN", kernel=kernel), call, results)


class Quantization(NamedTuple):
    """The options of `Library.quantize`."""

    element: str
    group: int | None = None
    limit: float | None = None
    rounding: str | float | None = None
    fake: bool = False

    def checked(self, target: str) -> "Quantization":
        """Fill in the defaults. `element` is then the target's form, and `rounding` a threshold or 0."""
        element = self._element(target)
        scaling, largest = ELEMENTS[element].scaling, GRIDS[element].largest
        if scaling and self.group not in (None, scaling.block):
            raise InvalidArgument(f"{element} has groups of {scaling.block}, not of {self.group!r}")
        is_size = isinstance(self.group, int | np.integer) and not isinstance(self.group, bool)
        if self.group is not None and not (is_size and self.group > 0):
            raise InvalidArgument(f"group must be None or a positive integer, not {self.group!r}")
        limit = largest if self.limit is None else number("limit", self.limit)
        most = largest + ELEMENTS[element].is_integer / 2
        if not (limit == largest if scaling else LEAST_LIMIT <= limit <= most):
            allowed = largest if scaling else f"from {LEAST_LIMIT} to {most}"
            raise InvalidArgument(f"limit must be {allowed} for {element}, not {limit}")
        if not isinstance(self.fake, bool):
            raise InvalidArgument(f"fake must be True or False, not {self.fake!r}")
        group = scaling.block if scaling else self.group and int(self.group)
        return Quantization(element, group, limit, self._threshold(element, limit), self.fake)

    def _element(self, target: str) -> str:
        own = TARGETS[target].elements
        known = [name for name in GRIDS if name in own or "fnuz" not in name]
        if not isinstance(self.element, str) or self.element not in known:
            raise Unsupported(f"{target} quantizes to {', '.join(known)}, not to {self.element!r}")
        return fnuz if (fnuz := f"{self.element}_fnuz") in own and not self.fake else self.element

    def _threshold(self, element: str, limit: float) -> float:
        if self.rounding is None:
            return 2 * ELEMENTS[element].is_mx
        if ELEMENTS[element].scaling and not ELEMENTS[element].is_mx:
            raise InvalidArgument(f"the scales of {element} are no powers of two, so it takes no rounding")
        named = {"down": 2, "up": float(np.nextafter(np.float32(2 * frexp(limit)[0]), np.float32(2)))}
        found = (
            named.get(self.rounding, 0)
            if isinstance(self.rounding, str)
            else number("rounding", self.rounding)
        )
        if not 1 < np.float32(found) <= 2:
            raise InvalidArgument(
                f'rounding must be "down", "up", or above 1 and up to 2, not {self.rounding!r}'
            )
        return found

    @property
    def numbers(self) -> dict[str, Any]:
        return {"limit": self.limit, "threshold": self.rounding}

    def results(self, shape: tuple[int, ...], wide: np.dtype[Any]) -> dict[str, Result]:
        """Describe the elements and the scales of an array, once the options are checked."""
        (*leading, k), element = shape, ELEMENTS[self.element]
        if not k:
            raise InvalidArgument(f"there is nothing to quantize along the last axis of {shape}")
        elements = Result(shape, wide if self.fake else np.dtype(element.numpy))
        if stored_bits(self.element) == 4 and not self.fake:
            if k % 2:
                raise InvalidArgument(f"{self.element} comes in pairs, so a row cannot have {k} elements")
            elements = Result((*leading, k // 2), FP4_PAIRS)
        scale_type = np.dtype(element.scaling.numpy if element.scaling else np.float32)
        return {"d": elements, "scales": Result((*leading, ceil_div(k, self.group or k)), scale_type)}


def quantize_keywords(how: object) -> dict[str, Any]:
    """Read a layer's `quantize` as the arguments of `Library.quantize`."""
    if isinstance(how, tuple | list) and len(how) == 2:
        return {"element": how[0], "group": how[1]}
    if isinstance(how, Mapping) and "element" in how and how.keys() <= {"scale", *Quantization._fields}:
        return dict(how)
    raise InvalidArgument(
        f"quantize must be (element, group), or a dict of quantize's arguments, not {how!r}"
    )


def quantize(arrays: Arrays, target: str, *options: Any) -> UtilityCall:
    how, x = Quantization(*options).checked(target), arrays["x"]
    if not x.shape:
        raise InvalidArgument("x must have an axis to quantize along")
    wide, results = type_among("x", x.dtype, FLOATS), how.results(x.shape, x.dtype)
    tokens, k = prod(x.shape[:-1]), x.shape[-1]
    group = how.group if how.group and how.group < k else 0
    if group and (group % CHUNK or LARGEST_GROUP % group):  # then each group is a row of its own
        if k % group:
            raise Unsupported(
                f"a group of {group} must divide K, {k}, unless it is a power of two "
                f"from {CHUNK} to {LARGEST_GROUP}"
            )
        tokens, k, group = tokens * k // group, group, 0
    inputs = {"a": arrays.rows("x", (1, tokens, k))}
    if "scale" in arrays:
        if ELEMENTS[how.element].is_mx or how.rounding:
            raise InvalidArgument("scales that are powers of two come from x, so scale must be None")
        arrays.floats("scale", [(), (1,), (1, 1)], "one value")
        inputs["static"] = arrays.vectors("scale")
    kernel, types = (
        "fake_quantize" if how.fake else "quantize",
        (wide, how.element, wide if how.fake else "i8"),
    )
    return UtilityCall.of(kernel, types, (k, tokens, group), inputs, results, **how.numbers)


def sort_tokens(arrays: Arrays, target: str, experts: object) -> UtilityCall:
    choices = arrays["choices"]
    if choices.dtype.name not in ("int32", "int64") or len(choices.shape) != 2:
        raise InvalidArgument(
            f"choices must be int32 or int64 of (tokens, k), not {choices.dtype} of {choices.shape}"
        )
    if isinstance(experts, bool) or not isinstance(experts, int | np.integer) or experts < 1:
        raise InvalidArgument(f"experts must be a positive integer, not {experts!r}")
    rows, shapes = (
        prod(choices.shape),
        {"d": (int(experts),), "gather": (prod(choices.shape),), "places": choices.shape},
    )
    sizes, inputs = (choices.dtype.itemsize // 4, rows, int(experts)), {"a": arrays.vectors("choices")}
    results = {name: Result(shape, _INT32) for name, shape in shapes.items()}
    return UtilityCall.of(
        "sort_tokens", ("i8", "i8", "i32"), sizes, inputs, results, per_token=choices.shape[1]
    )


def weighted_sum(arrays: Arrays, target: str) -> UtilityCall:
    places = arrays["places"]
    if places.dtype != _INT32 or len(places.shape) != 2:
        raise InvalidArgument(f"places must be int32 of (tokens, k), not {places.dtype} of {places.shape}")
    weights, rows = arrays.shaped("weights", [places.shape], "like places"), arrays["rows"]
    (tokens, k), features = places.shape, rows.shape[-1] if rows.shape else 0
    arrays.shaped("rows", [(tokens * k, features)], "a row for each of the places")
    wide, factors = type_among("rows", rows.dtype, FLOATS), type_among("weights", weights.dtype, FLOATS)
    inputs = {name: arrays.vectors(name) for name in ("weights", "places")}
    inputs["a"] = arrays.rows("rows", (1, tokens * k, features))
    results = {"d": Result((tokens, features), rows.dtype)}
    return UtilityCall.of("weighted_sum", (wide, factors, wide), (features, tokens, k), inputs, results)


def pack_int4(arrays: Arrays, target: str, is_signed: bool) -> UtilityCall:
    """Put `items` in the kernels' order, by a `NibbleOrder`'s tables."""
    items, (n,), (k,) = arrays["items"], arrays["rows"].shape, arrays["columns"].shape
    inputs = {
        "a": arrays.vectors("items"),
        "rows": arrays.vectors("rows"),
        "columns": arrays.vectors("columns"),
    }
    sizes, results = (
        (k, n, prod(items.shape) * items.dtype.itemsize),
        {"d": Result((n, k // 2), np.dtype(np.int8))},
    )
    return UtilityCall.of("pack_int4", ("i8",) * 3, sizes, inputs, results, flip=0x88888888 * is_signed)
