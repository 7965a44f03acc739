"""Which of the epilogue's keys go together, and with which types."""

from functools import cache

from subtile.contract.arguments import Use
from subtile.contract.epilogue import DERIVATIVE_CODES, EpilogueKeys, epilogue_arguments, operations_for
from subtile.contract.solution import ANY, BLOCK, INTEGER_ACTIVATIONS, Solution
from subtile.geometry.infeasible import Infeasible
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, TARGETS

MOST_ARGUMENT_BYTES = 128  # what the scalar registers hold beside those of C and D


def check_epilogue(solution: Solution) -> None:
    keys = EpilogueKeys.of(solution)
    _check_keys(keys, solution.d)
    inputs = {"a": ELEMENTS[solution.a], "b": ELEMENTS[solution.b]}
    if keys.scale != "none" and any(element.is_mx for element in inputs.values()):
        raise Infeasible("scale", "MX types have scales of their own", "none")
    if solution.d == "f64" and {"epilogue", "operation"} & dict(solution.fragments).keys():
        raise Infeasible("fragments", "an epilogue fragment works on 32-bit values")
    if keys.aux != "none" and keys.aux not in TARGETS[solution.target].elements:
        raise Infeasible("aux", f"{solution.target} has no {keys.aux}", "f32")
    summed, tiled = inputs.get(keys.bias_gradient), {"a": solution.tiled_a, "b": solution.tiled_b}
    is_foreign = summed and summed.name not in TARGETS[solution.target].elements
    if summed and (
        is_foreign or keys.scale == BLOCK or summed.is_mx or summed.is_integer or tiled[keys.bias_gradient]
    ):
        raise Infeasible("bias_gradient", "it sums a plain matrix of floats", "none")


@cache
def _check_keys(keys: EpilogueKeys, d: str) -> None:
    if d in (*INTEGER_OUTPUTS, "f64"):
        _check_without_f32(keys, d)
    if keys.bias == "none" and keys.bias_gradient != "none":
        raise Infeasible("bias", "a bias gradient needs a type, which this key gives", "f32")
    if keys.bias_axis != "m" and (keys.bias == "none" or keys.bias_gradient != "none"):
        raise Infeasible("bias_axis", "it is for a bias that is added", "m")
    if keys.gradient and keys.activation not in (*DERIVATIVE_CODES.keys() - {"none"}, ANY):
        raise Infeasible("activation", "a gradient is that of gelu, relu or any", "gelu")
    if keys.gradient and keys.aux == "none":
        raise Infeasible("aux", "a gradient reads the activation's input from `aux`", d)
    if keys.gate and keys.activation == "none":
        raise Infeasible("activation", "a gate needs one", "silu")
    for key in ("aux", "bias_gradient", "scale_cd") if keys.gate else ():
        if getattr(keys, key) != keys._field_defaults[key]:
            raise Infeasible(key, "it cannot go with a gate")
    arguments = epilogue_arguments(operations_for(keys, d, True))
    size = sum(each.size for each in arguments if each.use is Use.EPILOGUE)
    if size > MOST_ARGUMENT_BYTES:
        rule = f"these operations take {size} bytes of arguments, and registers hold {MOST_ARGUMENT_BYTES}"
        raise Infeasible("fragments" if keys.own_arguments else "scale", rule)


def _check_without_f32(keys: EpilogueKeys, d: str) -> None:
    for key, value in keys._asdict().items():
        default = keys._field_defaults[key]
        in_integers = key == "alpha_vector" or (key == "activation" and value in (*INTEGER_ACTIVATIONS, ANY))
        if value == default or key == "residual" or (d != "f64" and in_integers):
            continue
        rule = f"it works on f32 floats, and an {d} result is computed in {d if d == 'f64' else 'integers'}"
        if key == "own_arguments":
            raise Infeasible("fragments", rule)
        raise Infeasible(key, rule, str(default).lower())
