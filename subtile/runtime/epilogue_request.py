"""What a call asks of the epilogue: its options, checked against the result and against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.epilogue import DERIVATIVE_CODES, OWN, EpilogueKeys
from subtile.contract.solution import ACTIVATIONS, BIAS_TYPES
from subtile.runtime.call import Tensor
from subtile.runtime.checks import factors, number, type_among, writable
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, view
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS


class EpilogueOptions(NamedTuple):
    """As the caller gave them."""

    bias: Any = None
    bias_axis: Any = "m"
    activation: Any = None
    scale_c: Any = None
    scale_d: Any = None
    alpha_vector: Any = None
    aux: Any = None
    gradient: Any = None
    bias_gradient: Any = None
    amax: Any = None
    gate: Any = None
    residual: Any = None
    arguments: Any = None


@dataclass
class EpilogueRequest:
    keys: EpilogueKeys
    vectors: dict[str, Tensor] = field(default_factory=dict)
    matrices: dict[str, View] = field(default_factory=dict)  # each (batch, M, N)
    written: dict[str, View] = field(default_factory=dict)  # those of both that the kernel writes
    numbers: dict[str, float] = field(default_factory=dict)

    def keys_for(self, swapped: bool) -> EpilogueKeys | None:
        """For a kernel that computes D, or its transpose. None if some operation knows D's rows alone."""
        keys = self.keys
        if not swapped:
            return keys
        if keys.alpha_vector or keys.gate or keys.own_arguments or keys.bias_gradient == "d":
            return None
        if keys.bias_gradient != "none":
            return keys._replace(bias_gradient="b" if keys.bias_gradient == "a" else "a")
        return keys if keys.bias == "none" else keys._replace(bias_axis="n" if keys.bias_axis == "m" else "m")


class EpilogueReader:
    def __init__(self, options: EpilogueOptions, shape: tuple[int, ...], stream: int) -> None:
        """`shape` is the result's."""
        self._options, self._shape, self._stream = options, shape, stream
        self._request = EpilogueRequest(EpilogueKeys(gate=options.gate is not None))

    def read(self, declared: tuple[tuple[str, str, str], ...] | None) -> EpilogueRequest:
        """`declared` are the arguments of the named solution's operation, if it has one."""
        self._activation()
        self._bias()
        self._factors()
        self._matrices()
        self._own(declared)
        return self._request

    def read_activation(self) -> EpilogueRequest:
        """Only that or the gate, for a caller that reads its own arrays."""
        self._activation()
        return self._request

    def _set(self, **keys: Any) -> None:
        self._request.keys = self._request.keys._replace(**keys)

    def _length(self, axis: str) -> int:
        return self._shape[-1] if axis == "n" else self._shape[-2] * self._request.keys.halves

    def _activation(self) -> None:
        options = self._options
        given = {
            name: x
            for name in ("activation", "gate", "gradient")
            if (x := getattr(options, name)) is not None
        }
        if len(given) > 1:
            raise InvalidArgument(f"{' and '.join(given)} each name the activation; give one of them")
        [(option, kind)] = given.items() or [("activation", "none")]
        if isinstance(kind, tuple | list) and len(kind) == 3 and kind[0] == "clamp" and option != "gradient":
            low, high = (number(f"a bound of {option}", bound) for bound in kind[1:])
            if not low <= high:
                raise InvalidArgument(f"a clamp's bounds must be in order, not {low} and {high}")
            with np.errstate(over="ignore"):
                low, high = np.array([low, high], np.float32).tolist()
            self._request.numbers |= {"activation_alpha": low, "activation_beta": high}
            self._set(activation="clamp")
            return
        known = [
            x
            for x in (DERIVATIVE_CODES if option == "gradient" else ACTIVATIONS)
            if x not in ("none", "clamp")
        ]
        if not isinstance(kind, str) or (kind not in known and (option, kind) != ("activation", "none")):
            choices = ", ".join(known) + ("" if option == "gradient" else ', ("clamp", low, high)')
            raise Unsupported(f"no kernel has the {option} {kind!r}; choose from {choices}")
        if option == "gradient" and options.aux is None:
            raise InvalidArgument("a gradient needs aux, the activation's input from the forward pass")
        self._set(activation=kind, gradient=option == "gradient")

    def _bias(self) -> None:
        options = self._options
        if options.bias_axis not in ("m", "n"):
            raise InvalidArgument(f'bias_axis must be "m" or "n", not {options.bias_axis!r}')
        if options.bias_gradient is None:
            if options.bias is not None:
                self._set(
                    bias=self._vector("bias", options.bias, options.bias_axis), bias_axis=options.bias_axis
                )
            return
        if options.bias is not None:
            raise InvalidArgument("a kernel either adds bias or writes bias_gradient; give one of them")
        match options.bias_gradient:
            case ("a" | "b" | "d" as source, array):
                if source == "d" and prod(self._shape[:-2]) > 1:
                    raise Unsupported("the bias gradient of d is for one matrix, not a batch")
                element = self._vector("bias_gradient", array, "n" if source == "b" else "m", written=True)
                self._set(bias=element, bias_gradient=source)
            case _:
                raise InvalidArgument('bias_gradient must be a pair: "a", "b" or "d", and the array to write')

    def _vector(self, option: str, value: object, axis: str, *, written: bool = False) -> str:
        """Takes the bias, and gives its type. Each of a batch may have its own, and must if it is written."""
        vectors, own = view(option, value, self._stream), (*self._shape[:-2], self._length(axis))
        shapes = dict.fromkeys([own] if written and prod(own[:-1]) > 1 else [own[-1:], own])
        if vectors.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise InvalidArgument(
                f"{option} lies along {axis.upper()}, so its shape must be {wanted}, not {vectors.shape}"
            )
        tensor = _as_vectors(vectors)
        if written:
            self._request.written[option] = writable(option, vectors, vectors.shape)
            if tensor is None:
                raise InvalidArgument(f"{option} must be contiguous")
        self._request.vectors["bias"] = tensor or _copied(option, vectors)
        return type_among(option, vectors.dtype, BIAS_TYPES)

    def _factors(self) -> None:
        options, request = self._options, self._request
        for name, length in (("scale_c", 1), ("scale_d", 1), ("alpha_vector", self._length("m"))):
            if (value := getattr(options, name)) is not None:
                found = factors(name, value, length, self._stream)
                if found.shape != (length,):
                    raise InvalidArgument(f"{name} must have {length} values, one for each row")
                request.vectors[name] = Tensor(found.memory)
        if options.amax is not None:
            amax = view("amax", options.amax, self._stream)
            if amax.dtype != np.float32 or prod(amax.shape) != 1:
                raise InvalidArgument(
                    f"amax must be an array of one float32, not {amax.dtype} of shape {amax.shape}"
                )
            request.written["amax"] = writable("amax", amax, amax.shape)
            request.vectors["amax"] = Tensor(amax.memory)
        given = request.vectors.keys()
        self._set(
            scale_cd=bool({"scale_c", "scale_d"} & given),
            alpha_vector="alpha_vector" in given,
            amax="amax" in given,
        )

    def _matrices(self) -> None:
        options = self._options
        if options.aux is not None:
            aux = self._matrix("aux", options.aux, written=options.gradient is None)
            self._set(aux=type_among("aux", aux.dtype, OUTPUT_ELEMENTS))
        if options.residual is not None:
            self._matrix("residual", options.residual)
            self._set(residual=True)

    def _matrix(self, name: str, value: object, *, written: bool = False) -> View:
        shown = name.removeprefix(OWN)
        found = view(shown, value, self._stream)
        if written:
            self._request.written[name] = writable(name, found, self._shape)
        elif found.shape not in (self._shape, self._shape[-2:]):
            raise InvalidArgument(f"{shown} is {found.shape}, but the result is {self._shape}")
        self._request.matrices[name] = found.batched()
        return found

    def _own(self, declared: tuple[tuple[str, str, str], ...] | None) -> None:
        given = {} if self._options.arguments is None else self._options.arguments
        if not isinstance(given, Mapping):
            raise InvalidArgument(
                f"arguments must be a mapping of names to values, not {type(given).__name__}"
            )
        if declared is None and given:
            raise InvalidArgument("arguments are for a solution with an operation; name one with `solution=`")
        if set(given) != {name for name, _, _ in declared or ()}:
            wanted, have = (
                ", ".join(map(str, x)) or "none" for x in ([name for name, _, _ in declared or ()], given)
            )
            raise InvalidArgument(f"the solution's operation takes the arguments {wanted}, and got {have}")
        for name, extent, element in declared or ():
            if extent == "scalar":
                with np.errstate(over="ignore"):
                    self._request.numbers[OWN + name] = float(np.float32(number(name, given[name])))
                continue
            found = (
                self._matrix(OWN + name, given[name])
                if extent == "matrix"
                else view(name, given[name], self._stream)
            )
            if found.dtype.name != ELEMENTS[element].numpy:
                raise InvalidArgument(f"{name} must be {ELEMENTS[element].numpy}, not {found.dtype}")
            if extent != "matrix":
                length = self._shape[-1 if extent == "n" else -2]
                if found.shape != (length,):
                    raise InvalidArgument(
                        f"{name} lies along {extent.upper()}, so it must be {(length,)}, not {found.shape}"
                    )
                self._request.vectors[OWN + name] = _as_vectors(found) or _copied(name, found)
        self._set(own_arguments=declared or ())


def _as_vectors(vectors: View) -> Tensor | None:
    rows = vectors.batched(2).batched().as_rows()
    return rows and Tensor(rows.memory, 0, rows.ld if prod(vectors.shape[:-1]) > 1 else 0)


def _copied(name: str, vectors: View) -> Tensor:
    return _as_vectors(View.of(vectors.host(f"making {name} contiguous").copy())) or Tensor()
