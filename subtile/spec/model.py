"""The keys of a spec file. Here each value is checked alone; `subtile.geometry` judges combinations."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import GenerateJsonSchema

from subtile.base.target_ids import processor_of
from subtile.contract.kernel import SIZE_LIMIT
from subtile.contract.preferences import MOST_COMPUTE_UNITS
from subtile.contract.solution import (
    ACTIVATIONS,
    ANY,
    BIAS_TYPES,
    BLOCK,
    GLOBAL_READ_TAGS,
    GROUPINGS,
    LAYOUTS,
    LOCAL_READ_TAGS,
    SCALES,
    Shape,
)
from subtile.geometry.rules import MAX_SPLIT_K, MAX_WAVES_K
from subtile.spec.values import AUTO, Choice, Count, Dimensions, Flag, Function, OneOrMore
from subtile.target import ELEMENTS, INTEGER_OUTPUTS, OUTPUT_ELEMENTS, TARGETS

_LARGEST = 4096  # of any size or count; the hardware's own limits are lower
_DERIVED = {AUTO: None}
_FLOAT_OUTPUTS = [name for name in OUTPUT_ELEMENTS if name not in (*INTEGER_OUTPUTS, "f64")]

_T = TypeVar("_T")
Sweep = Annotated[tuple[_T, ...], OneOrMore()]
Input = Annotated[str, Choice(name for name in ELEMENTS if name != "i32")]
GlobalRead = Annotated[str | None, Choice(GLOBAL_READ_TAGS, _DERIVED)]
LocalRead = Annotated[str | None, Choice(LOCAL_READ_TAGS, _DERIVED)]
DerivedCount = Annotated[int | None, Count(1, _LARGEST, _DERIVED)]
DerivedStride = Annotated[int | None, Count(0, _LARGEST, _DERIVED)]
Instruction = Annotated[
    Shape | Literal["none"] | None, Dimensions("MxNxK", _LARGEST, {"none": "none"} | _DERIVED)
]
_WITHOUT_FEATURES = BeforeValidator(lambda value: processor_of(value) if isinstance(value, str) else value)
Targets = Sweep[Annotated[str, Choice(TARGETS), _WITHOUT_FEATURES]]
Switch = Annotated[bool, Flag()]
Size = Annotated[Shape, Dimensions("MxNxK", SIZE_LIMIT - 1)]
Fragment = Annotated[str, Function()]


def _key(description: str) -> Any:
    return Field(default=(), description=description)


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", defer_build=True)


class Fragments(_Strict):
    """Your own instructions, each as `path/in/project.py:function`."""

    prologue: Fragment = Field(default="", description="Runs once, before the main loop.")
    loop: Fragment = Field(default="", description="Runs in every trip of the main loop.")
    epilogue: Fragment = Field(default="", description="Runs on the f32 results, before they are converted.")
    operation: Fragment = Field(default="", description="The same with arguments of its own, before amax.")


class SpecEntry(_Strict):
    """Solutions: the product of all lists, except `prefer_for` and `only_on`."""

    a: Sweep[Input] = _key("Type of A. Required.")
    b: Sweep[Input] = _key("Type of B. The default is A's.")
    d: Sweep[Annotated[str, Choice(OUTPUT_ELEMENTS)]] = _key("Type of C and D. Required.")
    layout: Sweep[Annotated[str, Choice(LAYOUTS)]] = _key("Transposes, as in column-major BLAS. Required.")
    tile: Sweep[Annotated[Shape, Dimensions("MxNxK", _LARGEST)]] = _key("Macro tile and depth. Required.")
    waves: Sweep[Annotated[tuple[int, int], Dimensions("MxN", _LARGEST)]] = _key("Wave group. Required.")
    waves_k: Sweep[Annotated[int, Count(1, MAX_WAVES_K)]] = _key("Waves that share out each tile of K.")
    mfma: Sweep[Instruction] = _key("Shape of the matrix instruction, or `none` for the vector ALU.")
    read_a: Sweep[GlobalRead] = _key("Subtile shape of A's global reads, or `direct` to skip LDS.")
    read_b: Sweep[GlobalRead] = _key("Subtile shape of B's global reads, or `direct` to skip LDS.")
    local_read_a: Sweep[LocalRead] = _key("Subtile shape of A's LDS reads.")
    local_read_b: Sweep[LocalRead] = _key("Subtile shape of B's LDS reads.")
    subtile_count_a: Sweep[DerivedCount] = _key("Strips that one global-read subtile of A covers.")
    subtile_count_b: Sweep[DerivedCount] = _key("Strips that one global-read subtile of B covers.")
    subtile_stride_a: Sweep[DerivedStride] = _key("Distance between those strips of A.")
    subtile_stride_b: Sweep[DerivedStride] = _key("Distance between those strips of B.")
    lds_buffers: Sweep[DerivedCount] = _key("Tiles of K that LDS holds at once.")
    source_swap: Sweep[Switch] = _key("Swap the matrix instruction's inputs, transposing its result.")
    tiled_a: Sweep[Switch] = _key("A arrives pre-tiled, as the runtime prepares it.")
    tiled_b: Sweep[Switch] = _key("B arrives pre-tiled, as the runtime prepares it.")
    split_k: Sweep[Annotated[int, Count(1, MAX_SPLIT_K)]] = _key("Workgroups that share one output tile.")
    stream_k: Sweep[Switch] = _key("One launch, whose workgroups share the tiles of K of all output tiles.")
    grouped: Sweep[Annotated[str, Choice(("none", *GROUPINGS))]] = _key("Many GEMMs of unlike sizes at once.")
    bias: Sweep[Annotated[str, Choice(("none", *BIAS_TYPES, ANY))]] = _key("Type of a bias vector.")
    bias_axis: Sweep[Annotated[str, Choice(("m", "n", ANY))]] = _key(
        "The axis of D that the bias lies along."
    )
    activation: Sweep[Annotated[str, Choice(("none", *ACTIVATIONS, ANY))]] = _key("GELU is the tanh form.")
    scale: Sweep[Annotated[str, Choice(("none", *SCALES, BLOCK, ANY))]] = _key("f32 scales of A and B.")
    large_groups: Sweep[Switch] = _key(
        "Only for u4 in groups of 128 or more, which is faster with few columns."
    )
    plain_scales: Sweep[Switch] = _key("B's MX scales are row-major, not swizzled.")
    scale_cd: Sweep[Switch] = _key("One f32 scale for C, and one for D.")
    alpha_vector: Sweep[Switch] = _key("An f32 factor for each row of the product.")
    aux: Sweep[Annotated[str, Choice(("none", *_FLOAT_OUTPUTS))]] = _key(
        "Type of the activation's input, as stored."
    )
    gradient: Sweep[Switch] = _key("Multiply by the activation's derivative at `aux`.")
    bias_gradient: Sweep[Annotated[str, Choice(("none", "a", "b", "d"))]] = _key(
        "Write this matrix's sums to the bias."
    )
    amax: Sweep[Switch] = _key("Write the largest magnitude of the result.")
    gate: Sweep[Switch] = _key("A has twice D's rows: the activated first half multiplies the second.")
    residual: Sweep[Switch] = _key("Add a matrix like D after the activation.")
    column_scale: Sweep[Switch] = _key("An f32 factor for each column of the result, after the residual.")
    only_on: Targets = _key("Those of the file's targets that get these solutions. The default is all.")
    fragments: Fragments = Field(default_factory=Fragments)
    prefer_for: Annotated[tuple[Size, ...], OneOrMore(may_be_empty=True)] = _key(
        "Problem sizes, MxNxK, that select these solutions."
    )
    compute_units: Annotated[int | None, Count(1, MOST_COMPUTE_UNITS, {"any": None})] = Field(
        default=None, description="`prefer_for` holds only on GPUs with this many. The default is any."
    )


class Spec(_Strict):
    """One library of kernels, named after its file."""

    model_config = ConfigDict(title="subtile spec")

    targets: Targets = Field(description="The GPUs to build for.")
    defaults: SpecEntry = Field(
        default_factory=SpecEntry, description="Values for keys that an entry leaves out."
    )
    solutions: list[SpecEntry] = Field(min_length=1)
    large_sweeps: Switch = Field(default=False, description="Lets an entry have over 250,000 combinations.")


class _EditorSchema(GenerateJsonSchema):
    """Leaves out titles, which repeat the key, and defaults, which here only mean "not given"."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a spec file, for editors."""
    schema = Spec.model_json_schema(schema_generator=_EditorSchema)
    return {"$schema": _EditorSchema.schema_dialect, **schema}
