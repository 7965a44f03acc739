"""Kernels as hipBLASLt's own build takes them from ROCm 10.2 on: assembly files, and logic files."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgpack
import yaml

from subtile.base.version import __version__
from subtile.contract.kernel import SIZE_LIMIT, KernelInfo, largest_ld
from subtile.contract.keys import spell
from subtile.contract.solution import Solution
from subtile.emulator.native import disassembly_guard
from subtile.geometry.formats.widened import on_vector_alu
from subtile.index import Entry, Index
from subtile.release.tensile import predicates
from subtile.release.tensile.custom_kernel import custom_kernel
from subtile.release.tensile.export import unchecked_in
from subtile.release.tensile.guards import guarded
from subtile.release.tensile.predicates import SIZE_AXES, Node
from subtile.release.tensile.profiles import UPSTREAM
from subtile.release.tensile.tree import families, group_by, preferred_sizes
from subtile.target import TARGETS
from subtile.toolchain.disassembler import Disassembler
from subtile.toolchain.encoder import Encoded
from subtile.toolchain.linker import kernels_in
from subtile.toolchain.listing import TEXT_PADDING, kernel_section

_TYPE_CODES = {
    **{"Float": 0, "Double": 1, "Half": 4, "Int32": 6, "BFloat16": 7, "Int8": 8, "XFloat32": 10},
    **{"Float8_fnuz": 11, "BFloat8_fnuz": 12, "Float8": 15, "BFloat8": 16, "Float4": 21, "E8": 22},
}
_PAIR_CODES = {(11, 12): 13, (12, 11): 14, (15, 16): 17, (16, 15): 18}  # of two different 8-bit floats
# A problem type's keys, each with the key of a solution's record that the build makes from it.
_TYPE_KEYS = {
    **{"DataTypeA": "aType", "DataTypeB": "bType", "DestDataType": "dType", "DataTypeE": "eType"},
    **{"MacDataTypeA": "computeInputTypeA", "MacDataTypeB": "computeInputTypeB"},
    **{"ComputeDataType": "computeType", "ActivationComputeDataType": "computeType"},
    **{"F32XdlMathOp": "f32XdlMathOp", "DataTypeMXSA": "mxTypeA", "DataTypeMXSB": "mxTypeB"},
}
_OTHER_KEYS = {
    **{"TransposeA": "transA", "TransposeB": "transB", "HighPrecisionAccumulate": "highPrecisionAccumulate"},
    **{"UseBeta": "useBeta", "UseBias": "useBias", "UseE": "useE", "Gradient": "useGradient"},
    **{"UseScaleAB": "useScaleAB", "UseScaleCD": "useScaleCD", "UseScaleAlphaVec": "useScaleAlphaVec"},
    **{"OutputAmaxD": "outputAmaxD", "MXBlockA": "mxBlockA", "MXBlockB": "mxBlockB"},
}
# A logic file must name a device, but only on gfx950 does the name select.
_DEVICES = {"gfx942": "Device 74a1", "gfx950": "Device 75a0"}


def write_for_upstream(library: Index, entries: Sequence[Entry], folder: Path, llvm: str | None) -> None:
    """Write an assembly file for each of these kernels of one target, and a logic file for each family."""
    for file, members in group_by(entries, lambda entry: entry.code_object).items():
        kernels = {kernel.name: kernel for kernel in kernels_in(library.load_code_object(file))}
        for entry in members:
            path = folder / "CustomKernels/subtile" / f"{_symbol(entry.info.solution)}.s"
            kernel = guarded(
                kernels[entry.name], entry.info, unchecked_in(entry.info.solution, UPSTREAM), llvm
            )
            _write(path, _assembly(entry.info, kernel))
    for family in families(entries):
        problem = family[0].info.solution.problem
        epilogue = (f"{key}-{spell(value)}" for key, value in problem.epilogue.keys_in_use.items())
        name = "_".join(
            ("subtile", library.target, problem.a, problem.b, problem.d, problem.layout, *epilogue)
        )
        _write(folder / "Logic" / library.target / "Equality" / f"{name}.yaml", _yaml(_logic(family)))


def _symbol(solution: Solution) -> str:
    """Name a kernel apart from other targets', since the build keeps all in one folder."""
    return f"subtile_{solution.name}_{solution.target}"


def _assembly(info: KernelInfo, kernel: Encoded) -> str:
    """Spell a kernel with no target or version, which the build's flags give: it links version 4."""
    name, config = _symbol(info.solution), _config(info)
    metadata = msgpack.unpackb(kernel.metadata) | {".name": name, ".symbol": f"{name}.kd"}
    for argument in metadata.get(".args", ()):  # LLVM would read the name `n` as `false`
        argument[".name"] = f"arg_{argument.get('.name', argument['.offset'])}"
    document = {"custom.config": config, "amdhsa.version": [1, 1], "amdhsa.kernels": [metadata]}
    code = "\n".join(_instructions(kernel.code, info.solution.target))
    return (
        f"// Written by subtile {__version__}: a check of the leading dimensions, then the verified code.\n"
        "// Both are given as words, since assemblers disagree on the spelling of some instructions.\n"
        f"{kernel_section(name, code, kernel.descriptor)}\n{TEXT_PADDING}\n"
        f".amdgpu_metadata\n---\n{_yaml(document)}...\n.end_amdgpu_metadata\n"
    )


def _instructions(code: bytes, target: str) -> Iterator[str]:
    offset, disassembler = 0, Disassembler(target, False, disassembly_guard())
    while offset < len(code):
        encoding, text = disassembler.decode(code, offset) or (code[offset : offset + 4], "data")
        words = ", ".join(f"{word:#010x}" for [word] in struct.iter_unpack("<I", encoding))
        yield f"    .long {words:22}  // {text}"
        offset += len(encoding)


def _config(info: KernelInfo) -> Node:
    solution = info.solution
    problem = _problem_type(solution)
    return {
        "Source": {"Origin": "subtile"},
        "Version": __version__,
        "Features": {
            "SupportsUserArgs": False,
            "SupportsBias": bool(problem["UseBias"]),
            "SupportsActivation": problem["Activation"],
            "SupportsScaleAlpha": bool(problem["UseScaleAlphaVec"]),
            "SupportsGSU": False,
        },
        "InternalSupportParams": {
            **{"KernArgsVersion": 2, "UseUniversalArgs": True, "UseSFC": False},
            **dict.fromkeys(("SupportUserGSU", "SupportCustomWGM", "SupportCustomStaggerU"), False),
        },
        "ProblemType": problem,
        "CustomKernel": custom_kernel(info, _symbol(solution)),
        "MatrixInstruction": [] if on_vector_alu(solution) else [*info.instruction, 1],
        "WavefrontSize": TARGETS[solution.target].wave_size,
    }


def _problem_type(solution: Solution) -> Node:
    record = predicates.problem_type(solution, UPSTREAM)
    types = {key: _TYPE_CODES[record[own]] for key, own in _TYPE_KEYS.items() if own in record}
    inputs = types["MacDataTypeA"], types["MacDataTypeB"]
    has_activation = solution.epilogue.activation != "none"
    return {
        **{"OperationType": "GEMM", "Batched": True, "StridedBatched": True, "SupportUserArgs": False},
        "DataType": _PAIR_CODES.get(inputs, inputs[0]),
        **types,
        **{key: record[own] for key, own in _OTHER_KEYS.items()},
        "BiasDataTypeList": sorted(_TYPE_CODES[name] for name in record["biasDataTypeWhiteList"]),
        "BiasSrc": {"a": "A", "b": "B"}.get(solution.epilogue.bias_gradient, "D"),
        "Activation": has_activation,
        "ActivationType": "hipblaslt_all" if has_activation else "none",  # the ABI gives a kernel every kind
    }


def _logic(family: Sequence[Entry]) -> Node:
    """Make a table of exact sizes. A kernel with no `prefer_for` gets its tile, as each needs a row."""
    target = family[0].info.solution.target
    rows = [
        (size, entry.name) for size, entry in preferred_sizes(family, TARGETS[target].compute_units).items()
    ]
    tuned = {name for _, name in rows}
    rows += [(entry.info.solution.tuning.tile, entry.name) for entry in family if entry.name not in tuned]
    positions = {entry.name: position for position, entry in enumerate(family)}
    return {
        "MinimumRequiredVersion": "5.0.0",
        "ScheduleName": target,
        "ArchitectureName": target,
        "CUCount": None,
        "DeviceNames": [_DEVICES.get(target, "Device 0000")],
        "ProblemType": _problem_type(family[0].info.solution),
        "Solutions": [_solution(entry.info, position) for position, entry in enumerate(family)],
        "IndexOrder": [2, 3, 0, 1],
        "ExactLogic": [[[m, n, 1, k], [positions[name], 0.0]] for (m, n, k), name in rows],
        "RangeLogic": None,
        "TileSelectionIndices": None,
        "PerfMetric": "DeviceEfficiency",
        "LibraryType": "Equality",
    }


def _solution(info: KernelInfo, position: int) -> Node:
    solution, config = info.solution, _config(info)
    tile_m, tile_n, depth = solution.tuning.tile
    is_mx = config["ProblemType"]["MXBlockA"]
    return {
        "SolutionIndex": position,
        "CustomKernelName": _symbol(solution),
        "KernelLanguage": "Assembly",
        **{key: config[key] for key in ("CustomKernel", "InternalSupportParams", "MatrixInstruction")},
        **{"MacroTile0": tile_m, "MacroTile1": tile_n, "DepthU": depth},
        "MIWaveGroup": list(solution.tuning.waves),
        "WorkGroup": [info.resources.threads, 1, 1],
        **{"GlobalSplitU": 1, "StaggerU": 0, "BufferLoad": True, "BufferStore": True},
        "WorkGroupMapping": solution.tuning.tile_band,
        **({"MXScaleFormat": "HostPreSwizzle"} if is_mx else {}),
        "AssertSummationElementMultiple": info.limits.k_multiple,
        "AssertSizeLessThan": _size_limits(info),
    }


def _size_limits(info: KernelInfo) -> dict[int, int]:
    """Bound each size by the leading dimensions that hold it, since a logic file cannot bound those."""
    problem, limits = info.solution.problem, info.limits
    m, n, k = SIZE_AXES
    sizes = dict.fromkeys(SIZE_AXES, SIZE_LIMIT)
    for axis, span, element in (
        (k if problem.layout[0] == "T" else m, limits.span_a, problem.a),
        (n if problem.layout[1] == "T" else k, limits.span_b, problem.b),
        (m, limits.span_d, problem.d),
    ):
        sizes[axis] = min(sizes[axis], largest_ld(span, element) + 1)
    return sizes


def _yaml(content: Node) -> str:
    return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=110)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
