"""Text files that name our kernels for their tuned sizes: hipBLASLt's override file, and TunableOp's rows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.solution import ANY, Shape, Solution
from subtile.index import Entry
from subtile.release.hipblaslt import predicates
from subtile.release.hipblaslt.sizes import preferred_sizes
from subtile.release.hipblaslt.tree import families
from subtile.runtime.cost import CostModel
from subtile.target import ELEMENTS

_OVERRIDE_HEADER = "transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,solution_index"
_TORCH_TYPES = {
    **{"f32": "float", "xf32": "tf32", "f64": "double", "f16": "Half", "bf16": "BFloat16"},
    **{"fp8": "Float8_e4m3fn", "bf8": "Float8_e5m2"},
    **{"fp8_fnuz": "Float8_e4m3fnuz", "bf8_fnuz": "Float8_e5m2fnuz"},
}
_TORCH_BIASES = {"f32": "Float", "f16": "Half", "bf16": "BFloat16"}
_MOST_BYTES = 64 << 20


class Choice(NamedTuple):
    size: Shape
    solution: Solution
    algorithm: int  # the solution's index
    microseconds: float  # modelled


def tuned_choices(
    entries: Sequence[Entry], indices: Mapping[Solution, int], compute_units: int
) -> list[Choice]:
    """Those with the least epilogue come first."""
    return [
        Choice(
            *(size, entry.info.solution, indices[entry.info.solution]),
            float(CostModel.of([entry.info], compute_units).microseconds(*size)[0]),
        )
        for family in families(entries)
        if _is_plain(family[0].info.solution)
        for size, entry in preferred_sizes(family, compute_units).items()
    ]


def _is_plain(solution: Solution) -> bool:
    """The files name single GEMMs of ordinary matrices."""
    return solution.grouped == "none" and not solution.tiled_a and not solution.tiled_b


def override_file(choices: Sequence[Choice], git_revision: str) -> str:
    """Of a size's entries the first counts. If it does not serve a request, hipBLASLt selects as usual."""
    lines = [f"Git Version: {git_revision}"]
    for size, solution, algorithm, _ in choices:
        compute = solution.a if solution.a == "xf32" else predicates.compute_type(solution)
        stored = (
            name.removeprefix("x").replace("fp8", "f8") for name in (solution.a, solution.b, solution.d)
        )
        cells = [*solution.layout, 1, *size, *(f"{name}_r" for name in (*stored, compute)), algorithm]
        lines += [_OVERRIDE_HEADER, ",".join(map(str, cells))]
    return "\n".join(lines) + "\n"


def read_tunableop(path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise SubtileError(f"{path}: a TunableOp file holds at most {_MOST_BYTES >> 20} MiB")
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not any(line.startswith("Validator,") for line in lines):
        raise SubtileError(
            f"{path} has no Validator rows, without which PyTorch ignores it; "
            "name a file that PyTorch wrote under PYTORCH_TUNABLEOP_ENABLED=1"
        )
    return lines


def tunableop_target(lines: Sequence[str]) -> str | None:
    """The GPU that PyTorch wrote the file on, with its features."""
    prefix = "Validator,GCN_ARCH_NAME,"
    return next((line.removeprefix(prefix) for line in lines if line.startswith(prefix)), None)


def tunableop_file(choices: Sequence[Choice], lines: Sequence[str]) -> str:
    """The lines of PyTorch's own file, with our rows in place of any for the same GEMM."""
    ours: dict[str, str] = {}
    for choice in choices:
        for key in _tunableop_keys(choice.solution, choice.size):
            ours.setdefault(key, f"{key},Gemm_Hipblaslt_{choice.algorithm},{choice.microseconds / 1000:.6g}")
    kept = [line for line in lines if ",".join(line.split(",")[:2]) not in ours]
    return "\n".join([*kept, *ours.values()]) + "\n"


def _tunableop_keys(solution: Solution, size: Shape) -> Iterator[str]:
    """The operator and parameters of each call with dense matrices that the kernel serves."""
    if not {solution.a, solution.b, solution.d} <= _TORCH_TYPES.keys():
        return
    if solution.aux != "none" or solution.amax or solution.bias_gradient != "none":
        return  # hipBLASLt gives such a kernel only requests that have these
    (m, n, k), layout = size, solution.layout
    a, b, d = (_TORCH_TYPES[name] for name in (solution.a, solution.b, solution.d))
    sizes = (
        f"{layout.lower()}_{m}_{n}_{k}_ld_{k if layout[0] == 'T' else m}_{n if layout[1] == 'T' else k}_{m}"
    )
    biases = predicates.bias_types(solution)
    if ELEMENTS[solution.a].bits == ELEMENTS[solution.b].bits == 8 and solution.scale != "none":
        row_wise = int(solution.scale == "vector")
        for bias in ("None", *(_TORCH_BIASES[name] for name in biases if name in _TORCH_BIASES)):
            yield f"ScaledGemmTunableOp_{a}_{b}_{d}_{layout},{sizes}_rw_{row_wise}_bias_{bias}"
    elif (
        ELEMENTS[solution.a].bits > 8
        and solution.a == solution.b
        and solution.a.removeprefix("x") == solution.d
    ):
        yield f"GemmTunableOp_{a}_{layout},{sizes}"
        # PyTorch uses this row whatever the activation, and fails if the kernel lacks it.
        if solution.d in biases and solution.activation == ANY:
            yield f"GemmAndBiasTunableOp_{a}_{layout},{sizes}"
