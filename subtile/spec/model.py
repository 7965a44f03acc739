"""The keys of a spec file. Here each value is checked alone; `subtile.geometry` judges combinations."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model
from pydantic.json_schema import GenerateJsonSchema

from subtile.base.target_ids import processor_of
from subtile.contract.kernel import MOST_COMPUTE_UNITS, SIZE_LIMIT
from subtile.contract.keys import LARGEST, SWITCH, Key, Shape, Sides, Word
from subtile.contract.solution import KEYS
from subtile.spec.own_values import SWEPT, WHOLE
from subtile.spec.values import AUTO, Choice, Count, Dimensions, Flag, Function, Matching, OneOrMore
from subtile.target import TARGETS

_T = TypeVar("_T")
Sweep = Annotated[tuple[_T, ...], OneOrMore()]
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
    loop: Fragment = Field(default="", description="Runs in every K iteration of the main loop.")
    epilogue: Fragment = Field(default="", description="Runs on the f32 results, before they are converted.")
    operation: Fragment = Field(default="", description="The same with arguments of its own, before amax.")


def _sweep(key: Key) -> tuple[Any, Any]:
    """Make the field of an entry that gives one of a solution's keys."""
    special: dict[str, object] = {AUTO: None} if key.default is None else {}
    values: Any = key.values
    check: object
    if isinstance(values, Sides):
        check = Dimensions(values.form, LARGEST, {word: word for word in values.words} | special)
    elif isinstance(values, Word):
        check = Matching(values.pattern, values.form, {word: word for word in values.words} | special)
    elif isinstance(values, range):
        check = Count(values[0], values[-1], special)
    else:
        check = Flag() if values == SWITCH else Choice(values, special)
    return Sweep[Annotated[Any, check]], _key(key.description)


_SWEEPS: dict[str, Any] = {name: _sweep(key) for name, key in KEYS.items() if key.values}
_SWEEPS |= {name: (Sweep[Annotated[Any, x]], _key(KEYS[name].description)) for name, x in SWEPT.items()}
_SWEEPS |= {name: (Annotated[Any, x], _key(KEYS[name].description)) for name, x in WHOLE.items()}
_Sweeps: Any = create_model("_Sweeps", __base__=_Strict, **_SWEEPS)


class SpecEntry(_Sweeps):  # type: ignore[misc]
    """Solutions: the product of all lists, except `prefer_for` and `only_on`."""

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
    """Make the JSON Schema of a spec file, for editors."""
    schema = Spec.model_json_schema(schema_generator=_EditorSchema)
    return {"$schema": _EditorSchema.schema_dialect, **schema}
