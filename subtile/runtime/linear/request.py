"""The arguments of `Library.linear`, checked against each other and put to a kernel."""

from collections.abc import Mapping
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.epilogue import number_options
from subtile.contract.operations.bias import BIAS_TYPES
from subtile.contract.operations.quantize import SCALES_OF_D
from subtile.contract.problem_type import ProblemType
from subtile.runtime.call import Array, Call, Tensor
from subtile.runtime.checks import type_among, writable
from subtile.runtime.epilogue_request import read_epilogue
from subtile.runtime.linear.arrays import Arrays, as_rows
from subtile.runtime.linear.quantized_result import epilogue_keys, quantizer_microseconds
from subtile.runtime.linear.utilities import Quantization, Result
from subtile.runtime.linear.weights import Product, Weight
from subtile.runtime.problem import InvalidArgument, Problem
from subtile.runtime.selection import Ranked, Selector, best
from subtile.runtime.views import View, overlap
from subtile.target import ELEMENTS

_NAMES = "w is the kernel's `a`, x its `b` and the result its `d`"


class LinearRequest:
    """`arrays` has `x`, and perhaps `bias`, `residual`, `scale_x` and `out`.

    The result has a row for each token, unless `rows` says how many.
    """

    def __init__(
        self, weight: Weight, arrays: Arrays, options: Mapping[str, Any], rows: int | None = None
    ) -> None:
        self.weight, self.arrays = weight, arrays
        x = arrays["x"]
        if x.unpacked_shape[-1:] != (weight.k,):
            raise InvalidArgument(
                f"x is {x.unpacked_shape} and w is {weight.shape}: their last axes, K, must be equal"
            )
        if unknown := options.keys() - {"activation", "gate", "quantize", *number_options()}:
            raise InvalidArgument(f"a layer has no option `{min(unknown)}`")
        self.quantization: Quantization | None = options.get("quantize")
        epilogue = read_epilogue({x: options[x] for x in options if x != "quantize"}, (), arrays.stream)
        if weight.rows % epilogue.keys.halves:
            raise InvalidArgument(f"with a gate, w must have an even number of rows, not {weight.rows}")
        self.features = weight.rows // epilogue.keys.halves
        self.shape = (*(x.shape[:-1] if rows is None else [rows]), self.features)
        self.rows = prod(self.shape[:-1])
        self._products = weight.products(arrays, prod(x.shape[:-1]))
        self.d = self._result_type()
        self.dtype = np.dtype(ELEMENTS[self.d].numpy)
        self._tensors: dict[str, Tensor] = {}
        self._keys = epilogue.keys._replace(bias=self._bias(), residual=self._residual())
        self._numbers = {**self._keys.codes(), **epilogue.numbers}
        self._has_out = "out" in arrays
        self._out = self._checked_out() if self._has_out else None
        self._staged: Array | None = None

    def choose(self, selector: Selector, name: str | None, **keys: Any) -> tuple[Product, Ranked]:
        """Choose a product and its kernel. `keys` are further ones of the `ProblemType`."""
        self.weight.check_target(selector.index.target)
        fused = self.quantization and not self._keys.residual and epilogue_keys(self.quantization, selector)
        if not fused:
            return self._choose(selector, name, keys)
        saved, choices = quantizer_microseconds(selector, self.rows * self.features), []
        for own, further in ((fused, 0.0), ({}, saved)):
            try:
                product, choice = self._choose(selector, name, keys, own)
                choices.append((choice.microseconds + further, product, choice))
            except Unsupported:
                if not (own or choices):
                    raise
        return min(choices, key=itemgetter(0))[1:]

    def results(self, product: Product) -> list[Result]:
        """Describe the new arrays that a call needs: the result, and its scales if the kernel quantizes."""
        if self.quantization and "quantize" in product.keys:
            return [*self.quantization.results(self.shape, self.dtype).values()]
        return [Result(self.shape, self.dtype)]

    def _choose(
        self, selector: Selector, name: str | None, keys: Mapping[str, Any], of_result: Mapping[str, Any] = {}
    ) -> tuple[Product, Ranked]:
        refusals = []
        for product in (each._replace(keys={**each.keys, **of_result}) for each in self._products):
            problem = self._problem(product, keys)
            outcome = selector.choose(problem, name)
            if self.weight.is_prepared and (self.weight.prefers_tiled or not isinstance(outcome, Ranked)):
                tiled = problem._replace(kind=problem.kind._replace(tiled_a=True))
                outcome = best([outcome, selector.choose(tiled, name)])
            if not isinstance(outcome, Ranked):
                refusals.append(outcome)
            elif product.fits(outcome.entry.info.solution):
                return product, outcome
        reason = max(refusals, key=lambda refusal: refusal.needs_met).message
        raise Unsupported(
            f"no kernel computes this layer, with w of {self.weight.dtype} and x of "
            f"{self.arrays['x'].dtype} ({_NAMES}): {reason}"
        )

    def call(self, product: Product, result: Any, scales: Any = None) -> Call:
        """Describe the GEMM. `result` is `out`, or else the first of the new `results`."""
        self.arrays.given["out"] = result
        d = self._out if self._has_out else self._as_result(self.arrays["out"])
        if d is None:
            # The rows that a kernel leaves alone must keep their values.
            self._staged = self.arrays["out"].host("copying the result").copy()
            d = self._as_result(View.of(self._staged))
        assert d
        tensors = {**product.tensors, **self._tensors, "c": Tensor(None, d.ld), "d": d}
        sizes, numbers = (self.features, self.rows, self.weight.k, 1), {**self._numbers, **product.numbers}
        if scales is not None and self.quantization:
            self.arrays.given[SCALES_OF_D] = scales
            tensors[SCALES_OF_D] = self.arrays.rows(SCALES_OF_D, (1, self.rows, scales.shape[-1]))
            numbers |= self.quantization.numbers
        return Call(*sizes, product.alpha, 0.0, tensors, numbers=numbers)

    def finish(self) -> None:
        """Deliver a result that went through a copy."""
        if self._staged is not None:
            self.arrays["out"].host("copying the result")[...] = self._staged

    def _problem(self, product: Product, keys: Mapping[str, Any]) -> Problem:
        kind = ProblemType("", "", self.d, "TN", epilogue=self._keys).with_keys(**product.keys, **keys)
        like_d = self._out, self._tensors.get("residual")
        given = tuple(each.ld if each else self.features for each in like_d[: 1 + bool(like_d[1])])
        ld_d = max(self.features, *given)
        lds = product.tensors["a"].ld, product.tensors["b"].ld, ld_d
        sizes = self.features, self.rows, self.weight.k, self.weight.batch
        gathered = prod(self.arrays["x"].shape[:-1]) if keys else 0
        return Problem(kind, *sizes, *lds, gathered, float(product.alpha == 1), 0, given)

    def _result_type(self) -> str:
        """Give x's type. Where that is under 16 bits, give that of `out` or `residual`, or else bf16."""
        x = self.arrays["x"].dtype
        if x.itemsize > 1:
            return type_among("x", x, BIAS_TYPES)
        for name in ("out", "residual"):
            if name in self.arrays:
                return type_among(name, self.arrays[name].dtype, BIAS_TYPES)
        return "bf16"

    def _bias(self) -> str:
        if "bias" not in self.arrays:
            return "none"
        bias = self.arrays.shaped("bias", [self.weight.shape[:-1]], "one value for each row of w")
        element = type_among("bias", bias.dtype, BIAS_TYPES)
        self._tensors["bias"] = self.arrays.vectors("bias", self.weight.batch)
        return element

    def _residual(self) -> bool:
        if "residual" in self.arrays:
            self._like_result("residual")
            self._tensors["residual"] = self.arrays.rows("residual", (1, self.rows, self.features))
        return "residual" in self.arrays

    def _like_result(self, name: str) -> View:
        found = self.arrays.shaped(name, [self.shape], "like the result")
        if found.dtype != self.dtype:
            raise InvalidArgument(f"{name} must be {self.dtype}, like the result, not {found.dtype}")
        return found

    def _checked_out(self) -> Tensor | None:
        """Describe `out` to a kernel, or give None if the result must go through a copy."""
        out = writable("out", self._like_result("out"), self.shape)
        tensor = self._as_result(out)
        others = {name: each for name, each in self.arrays.views.items() if name != "out"}
        others |= self.weight.shared
        residual = others.get("residual")
        if residual and (residual.address, residual.strides) == (out.address, out.strides):
            del others["residual"]  # a lane reads an element before it writes it
        overlapped = next((name for name, each in others.items() if overlap(out, each)), None)
        if out.on_host:
            return None if overlapped else tensor
        if overlapped:
            raise InvalidArgument(f"out overlaps {overlapped}, and both are on the GPU")
        if tensor is None:
            raise Unsupported(f"out is on the GPU with strides {out.strides}, and must be row-major")
        return tensor

    def _as_result(self, array: View) -> Tensor | None:
        return as_rows(array, (1, self.rows, self.features))
