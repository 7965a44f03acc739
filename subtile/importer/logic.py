"""The parts of a logic file that the importer reads, from either of its two forms."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_pascal

from subtile.base.errors import SubtileError
from subtile.importer.document import read_yaml

_LIST_FORM = {
    2: "ArchitectureName",
    4: "ProblemType",
    5: "Solutions",
    7: "ExactLogic",
    11: "LibraryType",
    12: "DefaultSolution",
}
_SHORTEST_LIST_FORM = 8

Extent = Annotated[int, Field(ge=1, le=4096)]


class _Keys(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, frozen=True, defer_build=True)


Model = TypeVar("Model", bound=_Keys)


class ProblemType(_Keys):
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
    f32_xdl_math_op: int = 0
    block_a: int = Field(0, alias="MXBlockA")
    block_b: int = Field(0, alias="MXBlockB")
    block_scale_a: int | str = Field("E8", alias="DataTypeMXSA")
    block_scale_b: int | str = Field("E8", alias="DataTypeMXSB")
    transpose_a: bool = False
    transpose_b: bool = True
    strided_batched: bool = True
    use_bias: int = 0
    bias_data_type_list: list[int] = []
    activation: bool | None = None
    activation_type: str | None = None
    use_scale_ab: bool | str | None = Field(None, alias="UseScaleAB")


class TensileSolution(_Keys):
    macro_tile0: Extent | None = None
    macro_tile1: Extent | None = None
    depth_u: Extent
    matrix_instruction: tuple[Extent, ...] = ()
    enable_matrix_instruction: bool = True
    wave_group: tuple[Extent, ...] = Field((), alias="MIWaveGroup")
    wave_tile: tuple[Extent, ...] = Field((), alias="MIWaveTile")
    work_group: tuple[Extent, ...] = ()
    thread_tile: tuple[Extent, ...] = ()
    global_split_u: int = Field(1, le=4096)
    local_split_u: int = 1
    stream_k: int = 0
    custom_kernel_name: str | None = None


class LogicFile(_Keys):
    architecture_name: str
    compute_units: int | None = Field(None, alias="CUCount")
    problem_type: ProblemType
    solutions: list[dict[str, Any]]
    default_solution: dict[str, Any] | None = None
    exact_logic: list[Any] | None = None
    library_type: str | None = None


def read_logic(data: bytes) -> LogicFile:
    root = read_yaml(data)
    if isinstance(root, list) and len(root) >= _SHORTEST_LIST_FORM:
        root = {key: root[position] for position, key in _LIST_FORM.items() if position < len(root)}
    if not isinstance(root, dict) or "ProblemType" not in root:
        raise SubtileError(
            f"not a Tensile logic file, which is a list of at least {_SHORTEST_LIST_FORM} items "
            "or a mapping with `ProblemType` and `Solutions`"
        )
    hardware = root.get("ArchitectureName")
    if isinstance(hardware, str) and re.fullmatch(r"\{.*\}", hardware):
        hardware = read_yaml(hardware.encode())  # a few shipped files have this mapping in quotes
    if isinstance(hardware, dict):
        root |= {"ArchitectureName": hardware.get("Architecture"), "CUCount": hardware.get("CUCount")}
    return validated(LogicFile, root)


def validated(model: type[Model], keys: dict[str, Any]) -> Model:
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        raise SubtileError(f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}") from None
