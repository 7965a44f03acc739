"""Small logic files, written for these tests in the shape of Tensile's."""

import yaml

from subtile.importer import convert
from subtile.spec import load_spec

# TensileLite's type codes.
F32, F64, F16, I32, BF16, I8, XF32, FP8_FNUZ, FP8_BF8_FNUZ, FP8, FP4 = 0, 1, 4, 6, 7, 8, 10, 11, 13, 15, 21
COMPLEX_F32 = 2


def solution(tile=(64, 32, 32), waves=(2, 1), instruction=(16, 16, 16, 1), **keys):
    return {
        "MacroTile0": tile[0],
        "MacroTile1": tile[1],
        "DepthU": tile[2],
        "MIWaveGroup": list(waves),
        "MatrixInstruction": list(instruction),
        "PrefetchGlobalRead": 2,
    } | keys


def logic(
    solutions=None, rows=None, *, kind="Equality", target="gfx942", form="list", defaults=None, **problem
):
    problem = {
        "OperationType": "GEMM",
        "DataType": BF16,
        "ComputeDataType": F32,
        "TransposeA": 1,
        "TransposeB": False,
        "HighPrecisionAccumulate": True,
        "TotalIndices": 4,
        "UseBeta": True,
    } | problem
    problem = {key: value for key, value in problem.items() if value is not None}
    fields = {
        "MinimumRequiredVersion": "4.33.0" if form == "mapping" else {"MinimumRequiredVersion": "4.33.0"},
        "ScheduleName": "test",
        "ArchitectureName": target,
        "DeviceNames": ["Device 0001"],
        "ProblemType": problem,
        "Solutions": [solution()] if solutions is None else solutions,
        "IndexOrder": [2, 3, 0, 1],
        "ExactLogic": rows and [[list(size), [position, 1.5]] for size, position in rows],
        "RangeLogic": None,
        "TileSelectionIndices": None,
        "PerfMetric": "DeviceEfficiency",
        "LibraryType": kind,
    } | ({"DefaultSolution": defaults} if defaults else {})
    return yaml.safe_dump(fields if form == "mapping" else list(fields.values()), default_flow_style=None)


def classic_logic(solutions=None, rows=None, *, tail=(), **keys):
    """The list form as rocBLAS has it: `tail` is what follows the size table."""
    items = yaml.safe_load(logic(solutions, rows, **{"ZeroPadA": [], "Fp16AltImpl": False} | keys))
    return yaml.safe_dump([*items[:8], *tail], default_flow_style=None)


def imported(text):
    conversion = convert(text.encode(), "logic.yaml")
    loaded = load_spec(conversion.spec.encode(), "logic.yaml")
    assert loaded.dropped == []
    return loaded, conversion


def only(text):
    [found] = imported(text)[0].solutions
    return found


def report(text):
    return "\n".join(imported(text)[1].report)
