"""One kernel as a solution of TensileLite or Tensile."""

import hashlib
from collections.abc import Iterable

from subtile.contract.kernel import KernelInfo
from subtile.contract.schedules import schedule_of
from subtile.contract.solution import Solution
from subtile.release.tensile import predicates
from subtile.release.tensile.custom_kernel import custom_kernel
from subtile.release.tensile.predicates import Node
from subtile.release.tensile.profiles import Profile

_ONE_LAUNCH = 3  # TensileLite's MultipleBufferSingleKernel
_PARTIAL_TILES = 4  # its PartialsBuffer
_TWO_TILE_STREAM_K = 3  # whole tiles first, and then fewer than two shared tiles for each workgroup
_SLOTS_PER_WORKGROUP = 3  # one as a sharer, and those of its shared tiles


def solution_indices(solutions: Iterable[Solution], profile: Profile, lowest: int = 0) -> dict[Solution, int]:
    """Derive each index from a name, and not from a position, as applications store it as an algorithm id.

    The few that would fall below `lowest`, among the stock kernels', move above all that a name can give.
    """
    owners, indices = dict[int, Solution](), profile.host.indices
    for label, solution in sorted((f"{solution.target}/{solution.name}", solution) for solution in solutions):
        place = int.from_bytes(hashlib.sha256(label.encode()).digest()[:4])
        while (index := indices[place % len(indices)]) in owners:
            place += 1
        owners[index] = solution
    return {solution: index + indices.stop * (index < lowest) for index, solution in owners.items()}


def solution_record(info: KernelInfo, index: int, profile: Profile) -> Node:
    solution = info.solution
    checks = [
        *predicates.type_checks(solution, profile),
        *predicates.epilogue_checks(solution, profile),
        *predicates.limit_checks(info, profile),
    ]
    # Our kernels ignore the packed tuning words, so applications may not override them.
    packing = {"version": 2, "gsu": False, "wgm": False, "staggerU": False, "useUniversalArgs": True}
    extra = profile.extra_keys
    record: Node = {
        "name": solution.name,
        "kernelName": solution.name,
        "index": index,
        "hardwarePredicate": predicates.processor(solution.target),
        "problemPredicate": predicates.all_of(checks),
        "debugKernel": False,
        "sizeMapping": _size_mapping(info) | extra.get("sizeMapping", {}) | _stream_k(info),
        "internalArgsSupport": packing | extra.get("internalArgsSupport", {}),
        "problemType": predicates.problem_type(solution, profile),
        **extra.get("solution", {}),
    }
    if profile.half_factors:
        record["sizeMapping"]["staggerU"] = 1  # for the further word by which the kernel knows
    marks = () if solution.problem.pointer_array else profile.custom_keys
    if "CustomKernelName" in marks:
        record["sizeMapping"]["CustomKernelName"] = solution.name
    if "customKernel" in marks:
        record["customKernel"] = custom_kernel(info, solution.name)
    # Have the host pass over the kernel unless the caller's workspace is large enough.
    if schedule_of(solution).adds_parts or solution.epilogue.bias_gradient == "d":
        record["taskPredicate"] = predicates.check("WorkspaceCheck")
    for section in (record["problemType"], record["sizeMapping"], record):
        for key in [key for key in section if not profile.knows(key)]:
            del section[key]
    return record


def _stream_k(info: KernelInfo) -> Node:
    """Describe Stream-K. The host chooses the grid: a workgroup for each tile, if it lacks the workspace."""
    if not info.solution.tuning.stream_k:
        return {}
    tile_m, tile_n, _ = info.solution.tuning.tile
    return {
        "streamK": _TWO_TILE_STREAM_K,
        "globalSplitU": 0,
        "globalAccumulation": _PARTIAL_TILES,
        "workspaceSizePerElemC": _SLOTS_PER_WORKGROUP * info.workspace_per_tile // (tile_m * tile_n),
        "CUOccupancy": info.resources.occupancy,
        # Otherwise, for few tiles and a long K, it would add the parts with a kernel of its own.
        "CustomKernelName": info.solution.name,
    }


def _size_mapping(info: KernelInfo) -> Node:
    tile_m, tile_n, depth = info.solution.tuning.tile
    (waves_m, waves_n, waves_k), parts = info.solution.tuning.wave_group, info.solution.tuning.split_k
    return {
        # These decide the launch.
        "workGroup": [info.resources.threads, 1, 1],
        "macroTile": [tile_m, tile_n, 1],
        "globalSplitU": parts,
        "globalAccumulation": _ONE_LAUNCH * (parts > 1),
        "globalSplitUCoalesced": False,
        "globalSplitUWorkGroupMappingRoundRobin": False,
        "workGroupMapping": 1,
        "workGroupMappingXCC": 1,
        "workGroupMappingXCCGroup": -1,
        "staggerU": 0,
        "staggerUMapping": 0,
        "staggerStrideShift": 0,
        "workspaceSizePerElemC": info.workspace_per_tile // (parts * tile_m * tile_n),
        "workspaceSizePerElemBias": 4 * (info.solution.epilogue.bias_gradient == "d"),
        "sourceKernel": False,
        # These are required, but only describe the kernel.
        "waveNum": waves_m * waves_n * waves_k,
        "threadTile": [1, 1],
        "matrixInstruction": [*info.instruction, 1],
        "depthU": depth,
        "grvwA": 1,
        "grvwB": 1,
        "gwvwC": 1,
        "gwvwD": 1,
        "globalSplitUPGR": 16,
    }
