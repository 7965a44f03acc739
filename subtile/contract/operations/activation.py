"""The activation, its derivative, and the gate that multiplies by an activated half."""

from collections.abc import Container, Iterator, Mapping

from subtile.contract.arguments import Argument, Source, Use, argument, scalar
from subtile.contract.keys import ANY, choice, switch
from subtile.contract.operation import Conflict, Epilogue, Operation, OperationKind, Parameter, ProblemType
from subtile.target import INTEGER_OUTPUTS

ACTIVATIONS = ("relu", "gelu", "silu", "sigmoid", "clamp")  # hipBLASLt's, which `any` stands for
# With codes of our own. A kernel must name one.
NATIVE_ACTIVATIONS = {"gelu_erf": 101, "relu2": 102, "clamped_silu": 103}
CLAMPED_SILU = "clamped_silu"  # gpt-oss's gate: g * sigmoid(alpha * g) * (1 + u), with g and |u| at most beta
INTEGER_ACTIVATIONS = ("relu", "clamp")
DERIVATIVES = ("gelu", "relu")
# As hipBLASLt numbers them. We pass the first; the second is what releases after ROCm 7.2 pass.
ACTIVATION_CODES = {"none": 0, "gelu": 3, "relu": 5, "sigmoid": 6, "silu": 10, "clamp": 12}
LATER_ACTIVATION_CODES = {"silu": 11, "clamp": 13}
DERIVATIVE_CODES = {"none": 0, "gelu": 8, "relu": 9}

_BOUNDS = {"activation_alpha": (-2.5, 1.1, -7.3), "activation_beta": (4.7, 6.5, -1.1)}  # of a clamp, in tests
_SLOPE_AND_LIMIT = {"activation_alpha": (1.702, 0.5), "activation_beta": (7, 2.5, 300)}


class Activation(OperationKind):
    order = 60
    keys = {
        "activation": choice(
            "`gelu` is the tanh form. `any` leaves out `gelu_erf`, `relu2` and the gate `clamped_silu`.",
            ("none", *ACTIVATIONS, *NATIVE_ACTIVATIONS, ANY),
            "",
        )
    }
    arithmetic = ("f32", "i32")

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if epilogue.activation == "none" or epilogue.gradient:
            return None
        return Operation.taking("activation", *_arguments(epilogue, d), setting=epilogue.activation)

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        known = "none", *INTEGER_ACTIVATIONS, ANY
        if problem.d in INTEGER_OUTPUTS and problem.epilogue.activation not in known:
            rule = f"it works on f32 floats, and an {problem.d} result is computed in integers"
            yield Conflict("activation", rule, "none")

    def served_by(self, key: str, epilogue: Epilogue) -> Container[object] | None:
        is_native = epilogue.activation in NATIVE_ACTIVATIONS
        return [epilogue.activation] if is_native else super().served_by(key, epilogue)

    def run_time_choices(self, epilogue: Epilogue, d: str) -> Mapping[str, tuple[str, ...]]:
        kinds = INTEGER_ACTIVATIONS if d in INTEGER_OUTPUTS else ACTIVATIONS
        return {"activation": DERIVATIVES if epilogue.gradient else kinds}

    def codes(self, epilogue: Epilogue) -> Mapping[str, int]:
        codes = DERIVATIVE_CODES if epilogue.gradient else ACTIVATION_CODES | NATIVE_ACTIVATIONS
        return {"activation": codes[epilogue.activation]}


class Gradient(OperationKind):
    order = 65
    keys = {"gradient": switch("Multiply by the activation's derivative at `aux`.", "grad")}
    always_on = True

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        if epilogue.activation == "none" or not epilogue.gradient:
            return None
        aux = Parameter("aux", "matrix", epilogue.aux, required=True)
        return Operation.taking("gradient", aux, *_arguments(epilogue, d), setting=epilogue.activation)

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        epilogue = problem.epilogue
        if epilogue.gradient and epilogue.activation not in (*DERIVATIVES, ANY):
            yield Conflict("activation", "a gradient is that of gelu, relu or any", "gelu")
        if epilogue.gradient and epilogue.aux == "none":
            yield Conflict("aux", "a gradient reads the activation's input from `aux`", problem.d)


class Gate(OperationKind):
    order = 70
    keys = {"gate": switch("A has twice D's rows: the activated first half multiplies the second.", "gate")}
    always_on = True

    def declare(self, epilogue: Epilogue, d: str) -> Operation | None:
        return Operation("gate", epilogue.activation) if epilogue.gate else None

    def conflicts(self, problem: ProblemType) -> Iterator[Conflict]:
        epilogue = problem.epilogue
        if epilogue.gate and epilogue.activation == "none":
            yield Conflict("activation", "a gate needs one", "silu")
        if epilogue.activation == CLAMPED_SILU and not epilogue.gate:
            yield Conflict("gate", f"{CLAMPED_SILU} is a gate", "true")
        for key in ("aux", "bias_gradient", "scale_cd"):
            if epilogue.gate and key in epilogue.keys_in_use:
                yield Conflict(key, "it cannot go with a gate")

    def transposed(self, epilogue: Epilogue) -> Epilogue | None:
        return None if epilogue.gate else epilogue


def _arguments(epilogue: Epilogue, d: str) -> tuple[Argument, ...]:
    use = Use.EPILOGUE if epilogue.activation in ("clamp", CLAMPED_SILU, ANY) else Use.NEVER
    kind = "i32" if d in INTEGER_OUTPUTS else "f32"
    numbers = _SLOPE_AND_LIMIT if epilogue.activation == CLAMPED_SILU else _BOUNDS
    bounds = (scalar(name, values, kind)._replace(use=use) for name, values in numbers.items())
    return *bounds, argument("activation", "u32", Source.OPTIONAL)
