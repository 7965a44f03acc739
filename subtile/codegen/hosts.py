"""What a kernel does for its host: it widens narrow factors, and checks the limits that the host cannot.

A launch beyond such a limit traps, which ends the program. It would otherwise give a wrong result.
"""

from collections.abc import Iterable

from subtile.codegen.arguments import Arguments
from subtile.codegen.code import Code
from subtile.codegen.epilogue.arithmetic import ARITHMETIC
from subtile.codegen.labels import Items, skipped_if
from subtile.codegen.scalars import SCALAR_TEMPORARIES, VECTOR_TEMPORARIES
from subtile.codegen.sizes import all_tiles
from subtile.contract.abi import HALF_FACTORS, ROCBLAS, abi_of
from subtile.contract.kernel import KernelInfo, largest_ld
from subtile.contract.launch import most_tiles
from subtile.isa import Instruction, Item, op
from subtile.target.elements import ELEMENTS, working_type

_ABORT = 2  # the trap that LLVM and ROCm's handler take for `abort`


def trap_unless(test: Iterable[Instruction], name: str) -> Items:
    return skipped_if(test, 1, f"{name}_fits", [op.s_trap(_ABORT), op.s_endpgm()])


def host_code(info: KernelInfo, arguments: Arguments) -> Items:
    """Follow the loads of the epilogue's arguments. rocBLAS bounds neither C's `ld` nor the grid."""
    if abi_of(info.solution) is not ROCBLAS:
        return ()
    solution, count, ld_c = info.solution, Code(), Code()
    count.emit("s_cmp_le_u32", all_tiles(arguments, solution.tuning.tile), most_tiles(info))
    ARITHMETIC[working_type(ELEMENTS[solution.problem.d]).name].test_not_zero(ld_c, arguments["beta"])
    used = ld_c.compute("s_cselect_b32", arguments["ld_c"], 0)
    ld_c.emit("s_cmp_le_u32", used, largest_ld(info.limits.span_d, solution.problem.d))
    checks = *trap_unless(count.finish(), "grid"), *trap_unless(ld_c.finish(), "ld_c")
    return *_widen_factors(arguments), *checks


def _widen_factors(arguments: Arguments) -> Items:
    """Convert alpha and beta, if they are f16. Until now they were only compared with 0."""
    if all(each.name != HALF_FACTORS for each in arguments.layout):
        return ()
    flag, widening = SCALAR_TEMPORARIES[0], list[Item]()
    for name, value in zip(("alpha", "beta"), VECTOR_TEMPORARIES, strict=False):
        factor = arguments[name]
        widening += op.v_mov_b32(value, factor), op.v_cvt_f32_f16(value, value)
        widening.append(op.v_readfirstlane_b32(factor, value))
    test = arguments.fetch(HALF_FACTORS, flag), op.s_cmp_eq_u32(flag, 0)
    return skipped_if(test, 1, "factors_are_f32", widening)
