"""What a call asks of the epilogue: its options, checked against the result and against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from subtile.base.errors import Unsupported
from subtile.contract.arguments import Argument
from subtile.contract.epilogue import EPILOGUE_KEYS, OPTIONS, Epilogue, operations_for
from subtile.contract.keys import SWITCH
from subtile.contract.operation import Parameter
from subtile.contract.operations.activation import ACTIVATIONS, CLAMPED_SILU, DERIVATIVES, NATIVE_ACTIVATIONS
from subtile.contract.operations.bias import BIAS_TYPES
from subtile.contract.operations.own import OWN
from subtile.runtime.call import Tensor
from subtile.runtime.checks import factors, number, type_among, writable
from subtile.runtime.problem import InvalidArgument
from subtile.runtime.views import View, view
from subtile.target import ELEMENTS, OUTPUT_ELEMENTS

# Options whose values say more than one array or number. The operations declare all the others.
_SPELT_OUT = ("activation", "gate", "gradient", "bias", "bias_axis", "bias_gradient", "arguments")
_LIKE_D = ""  # as a type, before D's is known
_INTEGERS = {"i32": range(-(1 << 31), 1 << 31), "u32": range(1 << 32)}


@dataclass
class EpilogueRequest:
    keys: Epilogue
    vectors: dict[str, Tensor] = field(default_factory=dict)
    matrices: dict[str, View] = field(default_factory=dict)  # each (batch, M, N)
    written: dict[str, View] = field(default_factory=dict)  # those of both that the kernel writes
    like_d: dict[str, View] = field(default_factory=dict)  # the matrices that have D's type
    numbers: dict[str, float] = field(default_factory=dict)
    has_own: bool = False  # a user's operation, which may tell rows from columns

    def keys_for(self, swapped: bool) -> Epilogue | None:
        """Give the epilogue of a kernel that computes D, or its transpose, if there can be one."""
        if not swapped:
            return self.keys
        return None if self.has_own else self.keys.transposed()


def read_epilogue(
    options: Mapping[str, Any], shape: tuple[int, ...], stream: int, declared: Epilogue | None = None
) -> EpilogueRequest:
    """Check a call's options. `shape` is D's, and `declared` a named solution's, with an operation."""
    if unknown := options.keys() - {*_SPELT_OUT, *OPTIONS}:
        known = ", ".join(sorted({*_SPELT_OUT, *OPTIONS}))
        raise InvalidArgument(f"there is no option `{min(unknown)}`; the epilogue's are {known}")
    given = {name: value for name, value in options.items() if value is not None}
    return _Reader(given, shape, stream).read(declared)


class _Reader:
    def __init__(self, options: Mapping[str, Any], shape: tuple[int, ...], stream: int) -> None:
        self._options, self._shape, self._stream = options, shape, stream
        self._request = EpilogueRequest(Epilogue(gate="gate" in options))

    def read(self, declared: Epilogue | None) -> EpilogueRequest:
        self._activation()
        self._bias()
        given = self._declared_options() | self._own_arguments(declared)
        for operation in operations_for(self._request.keys, _LIKE_D, True) if given else ():
            for parameter in operation.parameters:
                if parameter.name in given:
                    self._array(parameter, given.pop(parameter.name), operation.on_each_half)
            for argument in operation.arguments:
                if argument.name in given and argument.kind in _INTEGERS:
                    self._integer(argument, given.pop(argument.name))
        for name, value in given.items():
            self._number(name, number(name.removeprefix(OWN), value))
        return self._request

    def _set(self, **keys: Any) -> None:
        self._request.keys = self._request.keys._replace(**keys)

    def _number(self, name: str, value: float) -> None:
        with np.errstate(over="ignore"):
            self._request.numbers[name] = float(np.float32(value))

    def _integer(self, argument: Argument, value: object) -> None:
        name, allowed = argument.name.removeprefix(OWN), _INTEGERS[argument.kind]
        if not (whole := number(name, value)).is_integer() or int(whole) not in allowed:
            raise InvalidArgument(
                f"{name} must be an integer from {allowed[0]} to {allowed[-1]}, not {value}"
            )
        self._request.numbers[argument.name] = int(whole)

    def _length(self, extent: str, on_each_half: bool) -> int:
        rows = self._shape[-2] * (self._request.keys.halves if on_each_half else 1)
        return {"one": 1, "m": rows, "n": self._shape[-1]}[extent]

    def _activation(self) -> None:
        given = {name: self._options[name] for name in _SPELT_OUT[:3] if name in self._options}
        if len(given) > 1:
            raise InvalidArgument(f"{' and '.join(given)} each name the activation; give one of them")
        [(option, kind)] = given.items() or [("activation", "none")]
        if isinstance(kind, tuple | list) and len(kind) == 3 and kind[0] == "clamp" and option != "gradient":
            low, high = (number(f"a bound of {option}", bound) for bound in kind[1:])
            if not low <= high:
                raise InvalidArgument(f"a clamp's bounds must be in order, not {low} and {high}")
            self._number("activation_alpha", low)
            self._number("activation_beta", high)
            self._set(activation="clamp")
            return
        if isinstance(kind, tuple | list) and len(kind) == 3 and kind[0] == CLAMPED_SILU and option == "gate":
            for name, what, value in zip(("alpha", "beta"), ("slope", "limit"), kind[1:], strict=True):
                if not number(f"a gate's {what}", value) > 0:
                    raise InvalidArgument(f"the {what} of {CLAMPED_SILU} must be positive, not {value}")
                self._number(f"activation_{name}", value)
            self._set(activation=CLAMPED_SILU)
            return
        named = [x for x in (*ACTIVATIONS, *NATIVE_ACTIVATIONS) if x not in ("clamp", CLAMPED_SILU)]
        known = DERIVATIVES if option == "gradient" else named
        if not isinstance(kind, str) or (kind not in known and (option, kind) != ("activation", "none")):
            choices = ", ".join(known) + ("" if option == "gradient" else ', ("clamp", low, high)')
            choices += f', ("{CLAMPED_SILU}", slope, limit)' * (option == "gate")
            raise Unsupported(f"no kernel has the {option} {kind!r}; choose from {choices}")
        if option == "gradient" and "aux" not in self._options:
            raise InvalidArgument("a gradient needs aux, the activation's input from the forward pass")
        self._set(activation=kind, gradient=option == "gradient")

    def _bias(self) -> None:
        options, axis = self._options, self._options.get("bias_axis", "m")
        if not isinstance(axis, str) or axis not in ("m", "n"):
            raise InvalidArgument(f'bias_axis must be "m" or "n", not {axis!r}')
        if "bias_gradient" not in options:
            if "bias" in options:
                self._set(bias=self._bias_vectors("bias", options["bias"], axis), bias_axis=axis)
            return
        if "bias" in options:
            raise InvalidArgument("a kernel either adds bias or writes bias_gradient; give one of them")
        match options["bias_gradient"]:
            case ("a" | "b" | "d" as source, array):
                if source == "d" and prod(self._shape[:-2]) > 1:
                    raise Unsupported("the bias gradient of d is for one matrix, not a batch")
                element = self._bias_vectors("bias_gradient", array, "n" if source == "b" else "m")
                self._set(bias=element, bias_gradient=source)
            case _:
                raise InvalidArgument('bias_gradient must be a pair: "a", "b" or "d", and the array to write')

    def _bias_vectors(self, option: str, value: object, axis: str) -> str:
        """Take the bias, and give its type. Each of a batch may have its own, and must if it is written."""
        vectors, own = view(option, value, self._stream), (*self._shape[:-2], self._length(axis, True))
        written = option == "bias_gradient"
        shapes = dict.fromkeys([own] if written and prod(own[:-1]) > 1 else [own[-1:], own])
        if vectors.shape not in shapes:
            wanted = " or ".join(map(str, shapes))
            raise InvalidArgument(
                f"{option} lies along {axis.upper()}, so its shape must be {wanted}, not {vectors.shape}"
            )
        self._request.vectors["bias"] = self._vectors(option, vectors, written)
        return type_among(option, vectors.dtype, BIAS_TYPES)

    def _declared_options(self) -> dict[str, Any]:
        """Turn on the key of each option. A key that is no switch takes the type of the option's array."""
        given = {name: value for name, value in self._options.items() if name in OPTIONS}
        for name, value in given.items():
            if EPILOGUE_KEYS[OPTIONS[name]].values == SWITCH:
                self._set(**{OPTIONS[name]: True})
            else:
                dtype = view(name, value, self._stream).dtype
                self._set(**{OPTIONS[name]: type_among(name, dtype, OUTPUT_ELEMENTS)})
        return given

    def _own_arguments(self, declared: Epilogue | None) -> dict[str, Any]:
        own = declared or Epilogue()
        inputs, outputs = ([each[0] for each in kinds] for kinds in (own.own_arguments, own.own_outputs))
        given, names = self._options.get("arguments", {}), inputs + outputs
        if not isinstance(given, Mapping):
            raise InvalidArgument(
                f"arguments must be a mapping of names to values, not {type(given).__name__}"
            )
        if declared is None and given:
            raise InvalidArgument("arguments are for a solution with an operation; name one with `solution=`")
        if set(given) != set(names):
            wanted, have = (", ".join(map(str, x)) or "none" for x in (names, given))
            raise InvalidArgument(f"the solution's operation takes the arguments {wanted}, and got {have}")
        self._request.has_own = declared is not None
        self._set(own_arguments=own.own_arguments, own_outputs=own.own_outputs)
        return {OWN + name: given[name] for name in names if name in inputs or given[name] is not None}

    def _array(self, parameter: Parameter, value: object, on_each_half: bool) -> None:
        name, extent, request = parameter.name.removeprefix(OWN), parameter.extent, self._request
        if parameter.is_factor and extent != "matrix":  # plain numbers will do for these
            found = factors(name, value, self._length(extent, on_each_half), self._stream)
        else:
            found = view(name, value, self._stream)
        if parameter.element == _LIKE_D:
            request.like_d[name] = found
        elif found.dtype.name != (dtype := ELEMENTS[parameter.element].numpy):
            raise InvalidArgument(f"{name} must be {dtype}, not {found.dtype}")
        if extent == "matrix":
            if parameter.written:
                request.written[parameter.name] = writable(name, found, self._shape)
            elif found.shape not in (self._shape, self._shape[-2:]):
                raise InvalidArgument(f"{name} is {found.shape}, but the result is {self._shape}")
            request.matrices[parameter.name] = found.batched()
        elif extent == "one":
            if prod(found.shape) != 1:
                raise InvalidArgument(f"{name} must be an array of one value, not of shape {found.shape}")
            if parameter.written:
                request.written[name] = writable(name, found, found.shape)
            request.vectors[parameter.name] = Tensor(found.memory)
        else:
            batch = self._shape[:-2] if parameter.reduction else ()
            wanted = *batch, parameter.length or self._length(extent, on_each_half)
            if found.shape != wanted:
                why = "is a table" if parameter.length else f"lies along {extent.upper()}"
                raise InvalidArgument(f"{name} {why}, so its shape must be {wanted}, not {found.shape}")
            request.vectors[parameter.name] = self._vectors(parameter.name, found, parameter.written)

    def _vectors(self, key: str, vectors: View, written: bool) -> Tensor:
        name, tensor = key.removeprefix(OWN), _as_vectors(vectors)
        if written:
            self._request.written[key] = writable(name, vectors, vectors.shape)
            if tensor is None:
                raise InvalidArgument(f"{name} must be contiguous")
        return tensor or _as_vectors(View.of(vectors.host(f"making {name} contiguous").copy())) or Tensor()


def _as_vectors(vectors: View) -> Tensor | None:
    rows = vectors.batched(2).batched().as_rows()
    return rows and Tensor(rows.memory, 0, rows.ld if prod(vectors.shape[:-1]) > 1 else 0)
