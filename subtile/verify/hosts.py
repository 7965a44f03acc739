"""Problems whose arguments are passed as only other hosts pass them: hipBLASLt and rocBLAS."""

import struct

from subtile.contract import signature
from subtile.contract.abi import HALF_FACTORS
from subtile.contract.kernel import KernelInfo
from subtile.contract.pointer_array import MATRICES
from subtile.runtime.call import Launch, Memory, Table, Within
from subtile.target import ELEMENTS
from subtile.verify.case import Case, k_for

_MOST_POINTERS = 513  # each costs the host time, even where only two tiles run


def with_hosts(info: KernelInfo, found: list[Case]) -> list[Case]:
    (m, n, _), problem = info.solution.tuning.tile, info.solution.problem
    names = {each.name for each in signature.arguments(info.solution)}
    case = Case("", min(m, 9), n + 1, k_for(info, 1, 3), batch=3, alpha=-2, beta=3)
    if HALF_FACTORS in names:
        found = [*found, case._replace(name="half-factors", passing="halves")]
    if problem.pointer_array:
        found = [
            each._replace(batch=min(each.batch, _MOST_POINTERS)) if each.corners else each for each in found
        ]
        found.append(case._replace(name="pointer-offsets", passing="offsets"))
        found += [case._replace(name="strided-batch", passing="strided")] * ("gemm_info" in names)
    return found


def as_passed(info: KernelInfo, case: Case, launch: Launch) -> Launch:
    if not case.passing:
        return launch
    names = (each.name for each in signature.arguments(info.solution))
    given: dict[str, bytes | Memory] = dict(zip(names, launch.arguments, strict=True))
    tables = {name: table.entries for name in MATRICES if isinstance(table := given[name], Table)}
    if case.passing == "halves":
        given |= {name: struct.pack("<e", getattr(case, name)) * 2 for name in ("alpha", "beta")}
        given[HALF_FACTORS] = struct.pack("<I", 1 << 31)
    elif case.passing == "strided":
        given |= {name: entries[0] for name, entries in tables.items()} | {"gemm_info": struct.pack("<I", 1)}
    else:
        unit = "byte" if "byte_offset_d" in given else "element"
        for number, (name, entries) in enumerate(tables.items(), 1):
            offset = -number * 0x1_9000_0001  # each of its words matters, and so does the carry
            size = (
                1 if unit == "byte" else ELEMENTS[info.solution.key("d" if name == "c" else name)].bits // 8
            )
            moved = (x._replace(offset=x.offset - offset * size) for x in entries if isinstance(x, Within))
            words = struct.pack("<q", offset)
            given |= {f"{unit}_offset_{name}": words[:4], f"{unit}_offset_{name}_high": words[4:]}
            given[name] = Table(list(moved))
    return launch._replace(arguments=list(given.values()))
