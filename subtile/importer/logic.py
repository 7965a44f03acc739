"""The parts of a logic file that the importer reads, from any of its forms."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_pascal

from subtile.base.errors import SubtileError
from subtile.base.target_ids import processor_of
from subtile.contract.kernel import MOST_COMPUTE_UNITS
from subtile.importer.document import read_yaml, without_unread_keys
from subtile.importer.tuning_keys import TUNING_KEY

# The list form, by position. Classic Tensile and TensileLite use the items after these differently.
_LIST_FORM = {2: "ArchitectureName", 4: "ProblemType", 5: "Solutions", 7: "ExactLogic", 8: "RangeLogic"}
_SHORTEST_LIST_FORM = 8
_FIRST_DIALECT_ITEM = 11
_IMMATERIAL = {  # keys of the file itself
    *("MinimumRequiredVersion", "ScheduleName", "DeviceNames", "IndexOrder", "TileSelectionIndices"),
    *("PerfMetric", "Library", "Fp16AltImpl", "Fp16AltImplRound"),
}
_CLASSIC_FLAGS = ("Fp16AltImpl", "Fp16AltImplRound")

Extent = Annotated[int, Field(ge=1, le=4096)]


def _unquoted(value: Any) -> Any:
    """Parse a list or a mapping in quotes, as a few shipped files have them."""
    is_quoted = isinstance(value, str) and re.fullmatch(r"\[.*\]|\{.*\}", value)
    return read_yaml(value.encode()) if is_quoted else value


Extents = Annotated[tuple[Extent, ...], BeforeValidator(_unquoted)]


class _Keys(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, frozen=True, defer_build=True)


Model = TypeVar("Model", bound=_Keys)


class TensileProblem(_Keys):
    """Keys that are not named here land in `model_extra`, where they are checked for features."""

    model_config = ConfigDict(extra="allow")

    operation_type: str = "GEMM"
    data_type: int
    data_type_a: int | None = None
    data_type_b: int | None = None
    mac_data_type_a: int | None = None
    mac_data_type_b: int | None = None
    dest_data_type: int | None = None
    compute_data_type: int | None = None
    high_precision_accumulate: bool = False
    f32_xdl_math_op: int = 0
    block_a: int = Field(0, alias="MXBlockA")
    block_b: int = Field(0, alias="MXBlockB")
    block_scale_a: int | str = Field("E8", alias="DataTypeMXSA")
    block_scale_b: int | str = Field("E8", alias="DataTypeMXSB")
    transpose_a: bool | None = None
    transpose_b: bool | None = None
    index_assignments_a: tuple[int, ...] | None = None
    index_assignments_b: tuple[int, ...] | None = None
    batched: bool = True
    strided_batched: bool = True
    use_bias: int = 0
    bias_src: str = "D"
    use_e: bool = False
    data_type_e: int | None = None
    gradient: bool = False
    use_scale_alpha_vec: int = 0
    bias_data_type_list: list[int] = []
    activation: bool | None = None
    activation_type: str | None = None
    use_scale_ab: bool | str | None = Field(None, alias="UseScaleAB")

    @property
    def given(self) -> set[str]:
        """List the keys that the file has, as it spells them."""
        return set(self.model_dump(by_alias=True, exclude_unset=True))


class TensileSolution(_Keys):
    macro_tile0: Extent | None = None
    macro_tile1: Extent | None = None
    depth_u: Extent
    matrix_instruction: Extents = ()
    enable_matrix_instruction: bool = True
    wave_group: Extents = Field((), alias="MIWaveGroup")
    wave_tile: Extents = Field((), alias="MIWaveTile")
    work_group: Extents = ()
    thread_tile: Extents = ()
    global_split_u: int = Field(1, le=4096)
    local_split_u: int = 1
    stream_k: int = 0
    stream_k_unshared: bool = Field(False, alias="StreamKForceDPOnly")
    tile_processing_strategy: str | None = None
    work_group_mapping: int | None = None
    dies: int | None = Field(None, alias="WorkGroupMappingXCC")
    stagger_u: int = 0
    stagger_u_stride: int = 256
    stagger_u_mapping: int = 0
    non_temporal_a: int = 0
    non_temporal_b: int = 0
    non_temporal_c: int = 0
    non_temporal_d: int = 0
    preload_kern_args: bool | None = None
    custom_kernel_name: str | None = None
    custom_kernel: dict[str, Any] | None = None  # from ROCm 10.2 on, generated kernels have this too

    @property
    def is_hand_written(self) -> bool:
        described = self.custom_kernel or {}
        return bool(self.custom_kernel_name or (described.get("name") and not described.get("generated")))

    @property
    def strategy(self) -> str:
        """Name how tiles go to workgroups. `StreamK` is the older spelling of `TileProcessingStrategy`."""
        older = ("DataParallel" if self.stream_k_unshared else "StreamK") if self.stream_k else "None"
        return self.tile_processing_strategy or older


_READ = [field.alias or to_pascal(name) for name, field in TensileSolution.model_fields.items()]
_UNREAD = f"(?!(?:{'|'.join(_READ)}):)(?:{TUNING_KEY})"


class LogicFile(_Keys):
    model_config = ConfigDict(extra="allow")

    target: Annotated[str, AfterValidator(processor_of)] = Field(alias="ArchitectureName")
    compute_units: int | None = Field(None, alias="CUCount", ge=1, le=MOST_COMPUTE_UNITS)
    is_apu: bool | None = Field(None, alias="IsAPU")
    problem_type: TensileProblem
    solutions: list[dict[str, Any]]
    default_solution: dict[str, Any] | None = None
    exact_logic: list[Any] | None = None
    range_logic: Any = None
    library_type: str | None = None  # how a solution is selected
    distance: str | None = None  # the same, for the library type `Matching`

    @property
    def selection(self) -> str:
        return self.distance or self.library_type or "Euclidean"

    def solution(self, position: int) -> TensileSolution:
        return _validated(TensileSolution, (self.default_solution or {}) | self.solutions[position])

    def unknown_keys(self) -> list[str]:
        """List the keys of the file and of its solutions that are set, and whose meaning we do not know."""
        solutions = self.default_solution or {}, *self.solutions
        given = {key for solution in solutions for key, value in solution.items() if value}
        own = {key for key, value in (self.model_extra or {}).items() if value} - _IMMATERIAL
        return sorted(own | {key for key in given - set(_READ) if not re.fullmatch(TUNING_KEY, key)})


def read_logic(data: bytes) -> LogicFile:
    root = read_yaml(without_unread_keys(data, _UNREAD))
    if isinstance(root, list) and any(isinstance(x, dict) and "OperationType" in x for x in root[:4]):
        raise SubtileError(
            "it names no architecture: Tensile 3 or older wrote it, for a GPU that subtile lacks"
        )
    if isinstance(root, list) and len(root) >= _SHORTEST_LIST_FORM:
        root = _as_mapping(root)
    if not isinstance(root, dict) or "ProblemType" not in root:
        raise SubtileError(
            f"not a Tensile logic file, which is a list of at least {_SHORTEST_LIST_FORM} items "
            "or a mapping with `ProblemType` and `Solutions`"
        )
    if isinstance(library := root.get("Library"), dict):
        root |= {"ExactLogic": root.get("ExactLogic") or library.get("table")}
        root |= {"Distance": library.get("distance")}
    if isinstance(root["ProblemType"], dict):
        root["ProblemType"] |= {flag: True for flag in _CLASSIC_FLAGS if root.get(flag)}
    return _validated(LogicFile, root | _hardware(root.get("ArchitectureName")))


def _as_mapping(items: list[Any]) -> dict[str, Any]:
    root = {key: items[position] for position, key in _LIST_FORM.items() if position < len(items)}
    for position, item in enumerate(items[_FIRST_DIALECT_ITEM:], _FIRST_DIALECT_ITEM):
        if item in _CLASSIC_FLAGS:
            root[item] = True
        elif item and position == _FIRST_DIALECT_ITEM:
            root["LibraryType"] = item
        elif item and position == _FIRST_DIALECT_ITEM + 1 and isinstance(item, str):
            root |= {"LibraryType": "Matching", "Distance": item}
        elif item and position == _FIRST_DIALECT_ITEM + 1:
            root["DefaultSolution"] = item
    return root


def _hardware(value: Any) -> dict[str, Any]:
    if not isinstance(value := _unquoted(value), dict):
        return {}
    others = {key: value[key] for key in ("CUCount", "IsAPU") if key in value}
    return {"ArchitectureName": value.get("Architecture")} | others


def _validated(model: type[Model], keys: dict[str, Any]) -> Model:
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        raise SubtileError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}") from None
