"""The bias, and its gradient, which is written where the bias would be read."""

from collections.abc import Container, Iterator, Mapping

from subtile.base.rounding import ceil_div
from subtile.contract.arguments import Argument, Source, argument, lay_out
from subtile.contract.keys import ANY, choice
from subtile.contract.operation import (
    Conflict,
    Epilogue,
    LaunchValue,
    Operation,
    OperationKind,
    Parameter,
    ProblemType,
)
from subtile.contract.operations.scales import BLOCK
from subtile.contract.unit import KernelUnit
from subtile.target import ELEMENTS

BIAS_TYPES = ("f32", "bf16", "f16")
BIAS_TYPE_CODES = {"f32": 0, "f16": 4, "bf16": 7}  # as hipBLASLt numbers them
SUMMED_ROWS = 16  # for each workgroup that sums a bias gradient of D

_COPY_OF_D = (
    LaunchValue("copy_of_d", "bias", lambda sizes, _: 4 * sizes.m * sizes.n),
    LaunchValue("ld_copy_of_d", "bias", lambda sizes, _: sizes.m),
    LaunchValue("row_groups", "bias", lambda sizes, _: ceil_div(sizes.m, SUMMED_ROWS)),
)
_BATCH_STRIDE = argument("batch_stride_bias", "u32", Source.OPTIONAL)


class Bias(OperationKind):
    order = 40
    keys = {
        "bias": choice("Type of a bias vector.", ("none", *BIAS_TYPES, ANY), "bias"),
        "bias_axis": choice("The axis of D that the bias lies along.", ("m", "n", ANY), "along"),
    }

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if not _is_added(epilogue):
            return None
        bias = Parameter("bias", epilogue.bias_axis, epilogue.bias, held=epilogue.bias_axis != "n")
        axis = [argument("bias_axis", "u32", Source.OPTIONAL)] * (epilogue.bias_axis == ANY)
        numbers = _type_code(epilogue), _BATCH_STRIDE, *axis
        return Operation.taking("bias", bias, *numbers, setting=epilogue.bias, on_each_half=True)

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        if problem.epilogue.bias_axis != "m" and not _is_added(problem.epilogue):
            yield Conflict("bias_axis", "it is for a bias that is added", "m")

    def served_by(self, key: str, epilogue: Epilogue) -> Container[object] | None:
        return None if epilogue.bias == "none" else [getattr(epilogue, key), ANY]

    def run_time_choices(self, epilogue: Epilogue, d: str) -> Mapping[str, tuple[str, ...]]:
        return {"bias": BIAS_TYPES, "bias_axis": ("m", "n")}

    def codes(self, epilogue: Epilogue) -> Mapping[str, int]:
        code = BIAS_TYPE_CODES.get(epilogue.bias, 0)
        return {"bias_type": code, "bias_axis": "mn".index(epilogue.bias_axis)}

    def transposed(self, epilogue: Epilogue) -> Epilogue:
        other = "n" if epilogue.bias_axis == "m" else "m"
        return epilogue._replace(bias_axis=other) if _is_added(epilogue) else epilogue


class BiasGradient(OperationKind):
    """Sums A's rows or B's columns along K. For D it keeps a copy in f32, whose rows a second kernel sums."""

    order = 110
    keys = {
        "bias_gradient": choice("Write this matrix's sums to the bias.", ("none", "a", "b", "d"), "bgrad")
    }
    always_on = True

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        summed, code = epilogue.bias_gradient, _type_code(epilogue)
        if summed == "none":
            return None
        sums = Parameter("bias", "n" if summed == "b" else "m", epilogue.bias, written=True)
        if summed != "d":
            return Operation.taking("input_sums", sums, code, _BATCH_STRIDE, setting=summed, vgprs=10)
        copy = argument("copy_of_d", "pointer", Source.LAUNCH)
        sizes = argument("m", "u32"), argument("n", "u32"), argument("ld_copy_of_d", "u32", Source.LAUNCH)
        arguments = lay_out((copy, *sums.arguments, *sizes, code))
        keys = ("d", epilogue.bias), ("tile", (SUMMED_ROWS, 1, 1))
        return Operation(
            "result_sums",
            parameters=(sums._replace(held=True),),
            arguments=(copy,),
            followers=(KernelUnit("row_sums", "_row_sums", "row_groups", arguments, keys),),
            takes_batches=False,
            launch_values=_COPY_OF_D,
        )

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        epilogue, summed = problem.epilogue, problem.epilogue.bias_gradient
        if summed != "none" and epilogue.bias == "none":
            yield Conflict("bias", "a bias gradient needs a type, which this key gives", "f32")
        if summed in ("a", "b"):
            element = ELEMENTS[problem.key(summed)]
            is_scaled = epilogue.scale == BLOCK or element.scaling
            if is_scaled or element.is_integer or problem.key(f"tiled_{summed}"):
                yield Conflict("bias_gradient", "it sums a plain matrix of floats", "none")

    def transposed(self, epilogue: Epilogue) -> Epilogue | None:
        other = {"none": "none", "a": "b", "b": "a"}.get(epilogue.bias_gradient)
        return epilogue._replace(bias_gradient=other) if other else None


def _is_added(epilogue: Epilogue) -> bool:
    return bool(epilogue.bias != "none" and epilogue.bias_gradient == "none")


def _type_code(epilogue: Epilogue) -> Argument:
    if epilogue.bias == ANY:
        return argument("bias_type", "u32", Source.OPTIONAL)
    return argument("bias_type", "u32", Source.CONSTANT, BIAS_TYPE_CODES.get(epilogue.bias, 0))
