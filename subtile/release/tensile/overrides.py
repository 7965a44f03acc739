"""Text files that name our kernels for their tuned sizes: hipBLASLt's override file, and TunableOp's rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from subtile.contract.keys import ANY, Shape
from subtile.contract.solution import Solution
from subtile.index import Entry
from subtile.release.tensile import predicates
from subtile.release.tensile.tree import families, preferred_sizes
from subtile.runtime.cost import CostModel
from subtile.target import ELEMENTS

_OVERRIDE_HEADER = "transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,solution_index"
_TORCH_TYPES = {
    **{"f32": "float", "xf32": "tf32", "f64": "double", "f16": "Half", "bf16": "BFloat16"},
    **{"fp8": "Float8_e4m3fn", "bf8": "Float8_e5m2"},
    **{"fp8_fnuz": "Float8_e4m3fnuz", "bf8_fnuz": "Float8_e5m2fnuz"},
}
_TORCH_BIASES = {"f32": "Float", "f16": "Half", "bf16": "BFloat16"}


class TunedChoice(NamedTuple):
    size: Shape
    solution: Solution
    algorithm: int  # the solution's index
    microseconds: float  # modelled


def tuned_choices(
    entries: Sequence[Entry], indices: Mapping[Solution, int], compute_units: int
) -> list[TunedChoice]:
    """List the kernel of each tuned size, starting with the kernels that have the least epilogue."""
    choices = []
    for family in families(entries):
        problem = family[0].info.solution.problem
        # The files name only single GEMMs of ordinary matrices.
        if problem.grouped == "none" and not problem.tiled_a and not problem.tiled_b:
            for size, (info, *_) in preferred_sizes(family, compute_units).items():
                time = float(CostModel.of([info], compute_units).microseconds(*size)[0])
                choices.append(TunedChoice(size, info.solution, indices[info.solution], time))
    return choices


def override_file(choices: Sequence[TunedChoice], git_revision: str) -> str:
    """Spell the override file. hipBLASLt tries a size's first entry, and then selects as usual."""
    lines = [f"Git Version: {git_revision}"]
    for size, solution, algorithm, _ in choices:
        problem = solution.problem
        compute = problem.a if problem.a == "xf32" else predicates.compute_type(solution)
        stored = (name.removeprefix("x").replace("fp8", "f8") for name in (problem.a, problem.b, problem.d))
        cells = [*problem.layout, 1, *size, *(f"{name}_r" for name in (*stored, compute)), algorithm]
        lines += [_OVERRIDE_HEADER, ",".join(map(str, cells))]
    return "\n".join(lines) + "\n"


def tunableop_rows(choices: Sequence[TunedChoice]) -> dict[str, str]:
    """Give TunableOp's solution and milliseconds for each operator and its parameters."""
    rows: dict[str, str] = {}
    for choice in choices:
        for key in _tunableop_keys(choice.solution, choice.size):
            rows.setdefault(key, f"Gemm_Hipblaslt_{choice.algorithm},{choice.microseconds / 1000:.6g}")
    return rows


def _tunableop_keys(solution: Solution, size: Shape) -> Iterator[str]:
    """Spell the operator and parameters of each call with dense matrices that the kernel serves."""
    problem, epilogue = solution.problem, solution.epilogue
    if not {problem.a, problem.b, problem.d} <= _TORCH_TYPES.keys():
        return
    if epilogue.aux != "none" or epilogue.amax or epilogue.bias_gradient != "none":
        return  # hipBLASLt gives such a kernel only requests that have these
    (m, n, k), layout = size, problem.layout
    a, b, d = (_TORCH_TYPES[name] for name in (problem.a, problem.b, problem.d))
    ld_a, ld_b = k if layout[0] == "T" else m, n if layout[1] == "T" else k
    sizes = f"{layout.lower()}_{m}_{n}_{k}_ld_{ld_a}_{ld_b}_{m}"
    biases = predicates.bias_types(solution)
    if ELEMENTS[problem.a].bits == ELEMENTS[problem.b].bits == 8 and epilogue.scale != "none":
        row_wise = int(epilogue.scale == "vector")
        for bias in ("None", *(_TORCH_BIASES[name] for name in biases if name in _TORCH_BIASES)):
            yield f"ScaledGemmTunableOp_{a}_{b}_{d}_{layout},{sizes}_rw_{row_wise}_bias_{bias}"
    elif ELEMENTS[problem.a].bits > 8 and problem.a == problem.b and problem.a.removeprefix("x") == problem.d:
        yield f"GemmTunableOp_{a}_{layout},{sizes}"
        # PyTorch uses this row whatever the activation, and fails if the kernel lacks it.
        if problem.d in biases and epilogue.activation == ANY:
            yield f"GemmAndBiasTunableOp_{a}_{layout},{sizes}"
