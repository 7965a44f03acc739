"""A kernel's operations and arguments. A GEMM has TensileLite's layout, version 2, or else its ABI's.

The operand formats, the epilogue's operations and the tile schedule each add their own.
"""

from functools import cache

from subtile.base.memo import per_kernel
from subtile.contract.abi import Abi, abi_of
from subtile.contract.arguments import Argument, Source, Use, argument, lay_out, strides
from subtile.contract.epilogue import operations_for
from subtile.contract.formats import input_arrays
from subtile.contract.keys import ANY
from subtile.contract.operation import Operation
from subtile.contract.schedules import TileSchedule, schedule_of
from subtile.contract.solution import Solution
from subtile.contract.utilities import UTILITIES
from subtile.target import ELEMENTS
from subtile.target.elements import working_type

_HEADER = (
    argument("gemm_info", "u32", Source.CONSTANT, 1),  # one GEMM, whose arguments follow
    argument("internal_args", "u32", Source.CONSTANT, 1),  # TensileLite's own split of K, which is 1
    argument("internal_args1", "u32", Source.CONSTANT),
    argument("workgroups", "u32", Source.LAUNCH, use=Use.NEVER),
)
_SIZES = tuple(argument(name, "u32", use=Use.THROUGHOUT) for name in ("m", "n", "batch", "k"))
# The order in which hipBLASLt passes these operations' arguments. Those of the others follow.
_HIPBLASLTS = (
    *("scale", "add_c", "scale_d", "alpha_vector", "bias", "input_sums", "result_sums"),
    *("aux", "activation", "gradient", "amax"),
)


@per_kernel
def operations(solution: Solution) -> tuple[Operation, ...]:
    """List the operations of a solution's kernel, with what its ABI adds to them."""
    if utility := UTILITIES.get(solution.problem.kernel):
        return (utility.operation(solution.problem),)
    epilogue, with_own = solution.epilogue, "operation" in dict(solution.fragments)
    declared = operations_for(abi_of(solution).generated(epilogue), solution.problem.d, with_own)
    if epilogue.activation in ("none", ANY):
        return declared
    return tuple(x._replace(fallback=epilogue.activation) if x.name == "activation" else x for x in declared)


def epilogue_arguments(declared: tuple[Operation, ...]) -> tuple[Argument, ...]:
    ranks = {name: rank for rank, name in enumerate(_HIPBLASLTS)}
    ordered = sorted(declared, key=lambda operation: ranks.get(operation.name, len(ranks)))
    return tuple(each for operation in ordered for each in operation.arguments)


@per_kernel
def arguments(solution: Solution) -> tuple[Argument, ...]:
    """List the kernel's arguments in order, packed with no padding. Strides count elements."""
    if solution.problem.kernel in UTILITIES:
        return operations(solution)[0].arguments
    problem, parts = solution.problem, (operations(solution), schedule_of(solution), abi_of(solution))
    return _arguments(*input_arrays(problem), problem.d, problem.pointer_array, *parts)


@cache
def _arguments(
    inputs: tuple[str, ...],
    for_formats: tuple[Argument, ...],
    d: str,
    pointer_array: bool,
    epilogue: tuple[Operation, ...],
    schedule: TileSchedule,
    abi: Abi,
) -> tuple[Argument, ...]:
    scalar = working_type(ELEMENTS[d]).name
    # Each may be null where the problem leaves it unread.
    tensors = {"d": Use.EPILOGUE, "c": Use.EPILOGUE} | dict.fromkeys(inputs, Use.LOOPS)
    usual = (
        *_HEADER,
        *_SIZES,
        *(argument(name, "pointer", Source.OPTIONAL, use=use) for name, use in tensors.items()),
        *schedule.after_pointers,
        *(stride for name, use in tensors.items() for stride in strides(name, use)),
        argument("alpha", scalar, use=Use.THROUGHOUT),
        argument("beta", scalar),
        *schedule.after_scalars,
        *epilogue_arguments(epilogue),
        *for_formats,
        *schedule.last_arguments,
    )
    return lay_out(abi.arrange({each.name: each for each in usual}, d, pointer_array))
