"""The epilogue's operations, as data. `codegen` has their instructions, and `verify` their references."""

from collections.abc import Callable, Container
from functools import cache
from typing import Any, NamedTuple

from subtile.contract.arguments import Argument, Source, Use, argument, lay_out, strides
from subtile.contract.hipblaslt import hipblaslt_could_launch
from subtile.contract.operation import Operation, Parameter
from subtile.contract.schedules import Role
from subtile.contract.solution import ACTIVATIONS, ANY, BIAS_TYPES, BLOCK, SCALES, Solution
from subtile.target import INTEGER_OUTPUTS

# As hipBLASLt numbers them. We pass the first; the second is what releases after ROCm 7.2 pass.
BIAS_TYPE_CODES = {"f32": 0, "f16": 4, "bf16": 7}
ACTIVATION_CODES = {"none": 0, "gelu": 3, "relu": 5, "sigmoid": 6, "silu": 10, "clamp": 12}
LATER_ACTIVATION_CODES = {"silu": 11, "clamp": 13}
DERIVATIVE_CODES = {"none": 0, "gelu": 8, "relu": 9}
OWN = "own_"  # starts the name of each argument of a user's operation
SUMMED_ROWS = 16  # for each workgroup that sums a bias gradient of D


class EpilogueKeys(NamedTuple):
    """The keys of a solution that decide its operations. A problem has them too."""

    bias: str = "none"
    activation: str = "none"
    scale: str = "none"
    bias_axis: str = "m"
    scale_cd: bool = False
    alpha_vector: bool = False
    aux: str = "none"
    gradient: bool = False
    bias_gradient: str = "none"
    amax: bool = False
    gate: bool = False
    residual: bool = False
    column_scale: bool = False
    own_arguments: tuple[tuple[str, str, str], ...] = ()

    @classmethod
    def of(cls, solution: Solution) -> "EpilogueKeys":
        return cls(*[getattr(solution, key) for key in cls._fields])

    @classmethod
    def as_generated(cls, solution: Solution) -> "EpilogueKeys":
        """hipBLASLt's cache hands a kernel other activations and bias types than it was selected for.

        So a kernel that hipBLASLt could launch has them all, and the spec's kinds only decide selection.
        """
        keys = cls.of(solution)
        if not hipblaslt_could_launch(solution):
            return keys
        kinds: dict[str, Any] = {key: ANY for key in ("bias", "activation") if getattr(keys, key) != "none"}
        return keys._replace(**kinds)

    @property
    def halves(self) -> int:
        """A has this many times D's rows."""
        return 2 if self.gate else 1

    def settled(self, turn: int = 0, activations: tuple[str, ...] = ACTIVATIONS) -> "EpilogueKeys":
        """A problem that a kernel with these keys computes: each `any` takes one of its values, by turns."""
        kinds = ("gelu", "relu") if self.gradient else activations
        values = {"activation": kinds, "bias": BIAS_TYPES, "bias_axis": "mn"}
        chosen: dict[str, Any] = {
            key: x[turn % len(x)] for key, x in values.items() if getattr(self, key) == ANY
        }
        return self._replace(**chosen)

    def served_by(self, key: str) -> Container[object] | None:
        """The values with which a kernel computes this. None is all: it can switch that operation off."""
        value = getattr(self, key)
        if key in ("gradient", "bias_gradient", "gate"):
            return [value]
        if key == "bias_axis":
            return None if self.bias == "none" else [value, ANY]
        if key == "scale" and value in ("none", BLOCK):  # the loops cannot switch block scales off
            return [BLOCK] if value == BLOCK else ["none", *SCALES, ANY]
        if value == self._field_defaults[key] or key == "own_arguments":
            return None
        return [value, "vector", ANY] if value == "scalar" else [value, ANY]  # a vector can repeat one value

    def choices(self) -> dict[str, int]:
        """The arguments that tell a kernel which of these keys to take."""
        return {
            "activation": (DERIVATIVE_CODES if self.gradient else ACTIVATION_CODES)[self.activation],
            "bias_type": BIAS_TYPE_CODES.get(self.bias, 0),
            "bias_axis": "mn".index(self.bias_axis),
        }


def _optional(name: str, kind: str = "pointer") -> Argument:
    return argument(name, kind, Source.OPTIONAL)


def _matrix(name: str) -> tuple[Argument, ...]:
    return _optional(name), *strides(name)


def _scale(keys: EpilogueKeys, d: str) -> Operation:
    """Alpha, and the scales of A and B."""
    kind = "none" if keys.scale == BLOCK else keys.scale
    operation = Operation("scale", kind, vgprs=2, on_each_half=True)
    if kind == "none":
        return operation
    rows, columns = {"scalar": ("one", "one"), "vector": "mn", ANY: (ANY, ANY)}[keys.scale]
    parameters = Parameter("scale_a", rows, "f32", held=rows != "one"), Parameter("scale_b", columns, "f32")
    arguments = [_optional("scale_a"), _optional("scale_b")]
    if keys.scale == ANY:  # a step is 1 for a vector, and 0 for one value
        arguments += (
            _optional(f"{what}_scale_{x}", "u32") for what in ("step", "batch_stride") for x in "ab"
        )
    return operation._replace(parameters=parameters, arguments=tuple(arguments))


def _alpha_vector(keys: EpilogueKeys, d: str) -> Operation | None:
    if not keys.alpha_vector:
        return None
    parameter = Parameter("alpha_vector", "m", "i32" if d in INTEGER_OUTPUTS else "f32", held=True)
    return Operation("alpha_vector", "", (parameter,), (_optional("alpha_vector"),), on_each_half=True)


def _add_c(keys: EpilogueKeys, d: str) -> Operation | None:
    if keys.gate:
        return None
    if keys.scale_cd:
        return Operation("add_c", d, (Parameter("scale_c", "one", "f32"),), (_optional("scale_c"),), vgprs=1)
    return Operation("add_c", d)


def _bias_arguments(keys: EpilogueKeys) -> tuple[Argument, ...]:
    code = argument("bias_type", "u32", Source.CONSTANT, BIAS_TYPE_CODES.get(keys.bias, 0))
    if keys.bias == ANY:
        code = _optional("bias_type", "u32")
    return _optional("bias"), code, _optional("batch_stride_bias", "u32")


def _bias(keys: EpilogueKeys, d: str) -> Operation | None:
    if keys.bias == "none" or keys.bias_gradient != "none":
        return None
    parameter = Parameter("bias", keys.bias_axis, keys.bias, held=keys.bias_axis != "n")
    axis = (_optional("bias_axis", "u32"),) if keys.bias_axis == ANY else ()
    return Operation("bias", keys.bias, (parameter,), (*_bias_arguments(keys), *axis), on_each_half=True)


def _aux(keys: EpilogueKeys, d: str) -> Operation | None:
    if keys.aux == "none" or keys.gradient:
        return None
    return Operation(
        "aux", "", (Parameter("aux", "matrix", keys.aux, written=True, held=True),), _matrix("aux")
    )


def _activation(keys: EpilogueKeys, d: str) -> Operation | None:
    if keys.activation == "none":
        return None
    use = Use.EPILOGUE if keys.activation in ("clamp", ANY) else Use.NEVER
    kind = "i32" if d in INTEGER_OUTPUTS else "f32"
    bounds = [argument(f"activation_{name}", kind, Source.OPTIONAL, use=use) for name in ("alpha", "beta")]
    arguments = *bounds, _optional("activation", "u32")
    if keys.gradient:
        parameter = Parameter("aux", "matrix", keys.aux)
        return Operation("gradient", keys.activation, (parameter,), (*_matrix("aux"), *arguments))
    return Operation("activation", keys.activation, (), arguments)


def _gate(keys: EpilogueKeys, d: str) -> Operation | None:
    return Operation("gate") if keys.gate else None


def _residual(keys: EpilogueKeys, d: str) -> Operation | None:
    if not keys.residual:
        return None
    return Operation("residual", "", (Parameter("residual", "matrix", d),), _matrix("residual"))


def _column_scale(keys: EpilogueKeys, d: str) -> Operation | None:
    if not keys.column_scale:
        return None
    return Operation(
        "column_scale", "", (Parameter("column_scale", "n", "f32"),), (_optional("column_scale"),)
    )


def _own(keys: EpilogueKeys, d: str) -> Operation:
    parameters, arguments = list[Parameter](), list[Argument]()
    for name, extent, element in keys.own_arguments:
        if extent == "scalar":
            arguments.append(argument(OWN + name, "f32"))
        else:
            parameters.append(Parameter(OWN + name, extent, element, held=extent != "n"))
            arguments += _matrix(OWN + name) if extent == "matrix" else (_optional(OWN + name),)
    columns = sum(each.extent == "n" for each in parameters)
    return Operation("own", "", tuple(parameters), tuple(arguments), vgprs=1 + columns)


def _bias_gradient(keys: EpilogueKeys, d: str) -> Operation | None:
    """That of D takes a copy of D in f32, whose rows a second kernel sums."""
    if keys.bias_gradient == "none":
        return None
    result = Parameter("bias", "n" if keys.bias_gradient == "b" else "m", keys.bias, written=True)
    if keys.bias_gradient != "d":
        return Operation("input_sums", keys.bias_gradient, (result,), _bias_arguments(keys), vgprs=10)
    copy = argument("copy_of_d", "pointer", Source.LAUNCH)
    sizes = argument("m", "u32"), argument("n", "u32"), argument("ld_copy_of_d", "u32", Source.LAUNCH)
    pointer, code, _ = _bias_arguments(keys)
    follower = Role("row_sums", "_row_sums", "row_groups", lay_out((copy, pointer, *sizes, code)))
    return Operation("result_sums", "", (result._replace(held=True),), (copy,), followers=(follower,))


def _amax(keys: EpilogueKeys, d: str) -> Operation | None:
    if not keys.amax:
        return None
    unused = argument("amax_workspace", "pointer", Source.CONSTANT)
    arguments = _optional("amax"), unused, argument("synchronizer", "pointer", Source.LAUNCH)
    return Operation("amax", "", (Parameter("amax", "one", "f32", written=True),), arguments, vgprs=1)


def _scale_d(keys: EpilogueKeys, d: str) -> Operation | None:
    if not keys.scale_cd:
        return None
    return Operation("scale_d", "", (Parameter("scale_d", "one", "f32"),), (_optional("scale_d"),), vgprs=1)


# In the order of the arithmetic.
_OPERATIONS: tuple[Callable[[EpilogueKeys, str], Operation | None], ...] = (
    *(_scale, _alpha_vector, _add_c, _bias, _aux, _activation),
    *(_gate, _residual, _column_scale, _own, _bias_gradient, _amax, _scale_d),
)
# The order in which hipBLASLt passes their arguments. Those of the others follow.
_HIPBLASLTS = (
    *("scale", "add_c", "scale_d", "alpha_vector", "bias", "input_sums", "result_sums"),
    *("aux", "activation", "gradient", "amax"),
)


def operations(solution: Solution) -> tuple[Operation, ...]:
    with_own = "operation" in dict(solution.fragments)
    declared = operations_for(EpilogueKeys.as_generated(solution), solution.d, with_own)
    if solution.activation in ("none", ANY):
        return declared
    return tuple(x._replace(fallback=solution.activation) if x.name == "activation" else x for x in declared)


@cache
def operations_for(keys: EpilogueKeys, d: str, with_own: bool) -> tuple[Operation, ...]:
    declared = (declare(keys, d) for declare in _OPERATIONS if with_own or declare is not _own)
    return tuple(filter(None, declared))


def epilogue_arguments(declared: tuple[Operation, ...]) -> tuple[Argument, ...]:
    ranks = {name: rank for rank, name in enumerate(_HIPBLASLTS)}
    ordered = sorted(declared, key=lambda operation: ranks.get(operation.name, len(ranks)))
    return tuple(each for operation in ordered for each in operation.arguments)
