"""Where the templates are, and which of them a solution is rendered from."""

from collections.abc import Mapping
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.contract.launch import units
from subtile.contract.tuning import Tuning
from subtile.contract.utilities import UTILITIES
from subtile.geometry import AnyPlan, Plan
from subtile.target.copy import TENSOR

KERNEL = "kernel.s.j2"
TAIL_LOADS = "fill/tail_loads.s.j2"
TAIL_WRITES = "fill/tail_writes.s.j2"
ANY_SHAPE = "RxK"  # the tag of each subtile shape that has no template of its own
SCALES_TAG = "scales"  # of MX scales that pass through LDS
BUILTIN = "builtin/"  # the folder that holds our own text of each template that a project overrides
# Files and names that an override from an earlier release may use. They serve only to explain its error.
RENAMED = {
    "loop/twin.s.j2": "loop/unaligned.s.j2",
    "fill/guarded_loads.s.j2": "fill/tail_loads.s.j2",
    "fill/guarded_writes.s.j2": "fill/tail_writes.s.j2",
    "twin": "unaligned",
    "portions": "subtiles",
    "guarded": "tail",
    "meet": "barrier",
    "trips": "iterations",
    "count_trips": "count_iterations",
    "test_no_trips": "test_no_iterations",
}
HOW_TO_UPGRADE = (
    "If this override is from an earlier release, copy the built-in template again from "
    "subtile.codegen.builtin_templates() and repeat your edit"
)


def builtin_templates() -> Path:
    """Find our templates: a wheel carries them inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parent.parent
    return package / "templates" if (package / "templates").is_dir() else package.parent / "templates"


def builtin_texts() -> dict[str, str]:
    folder = builtin_templates()
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("*.j2")}


def overridden(builtin: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Lay a project's templates over ours, which stay reachable under `BUILTIN`."""
    for name in sorted(RENAMED.keys() & overrides.keys()):
        raise SubtileError(f"templates/{name} is now templates/{RENAMED[name]}. {HOW_TO_UPGRADE}")
    return {
        **builtin,
        **overrides,
        **{BUILTIN + name: builtin[name] for name in overrides if name in builtin},
    }


def resolve(name: str, parent: str) -> str:
    """Say which template `parent` means by `name`. By its own name, an override means the built-in one."""
    return BUILTIN + name if name == parent else name


def template_name(folder: str, tag: str) -> str:
    return f"{folder}/{tag}.s.j2"


def tag_templates(folder: str, tag: str) -> list[str]:
    """List the templates that may spell a tag. The first that exists does."""
    return [template_name(folder, each) for each in ((tag, ANY_SHAPE) if tag[0].isdigit() else (tag,))]


def matrix_tags(tuning: Tuning) -> tuple[str, str]:
    """Give the tags of the loads and of the stores of C, D and the matrices like them."""
    return tuning.load_tag_c or "base", tuning.store_tag or "base"


def unit_template(unit: str) -> str:
    if unit in UTILITIES or unit in ("reducer", "reductions"):
        return f"{unit}.s.j2"
    return KERNEL if unit == "one_tile" else template_name("tiles", unit)


def templates_of(planned: AnyPlan) -> tuple[str, ...]:
    names = {unit_template(unit.name) for unit in units(planned.solution)}
    if not isinstance(planned, Plan):
        return tuple(names)
    for operand in (planned.a, planned.b):
        if route := operand.lds:
            names |= (
                {template_name("fill", TENSOR.name)} if route.by_descriptor else {TAIL_LOADS, TAIL_WRITES}
            )
            pipelines = planned.pipeline, planned.unaligned and planned.unaligned.pipeline
            names |= {template_name("fill", each.copy.name) for each in pipelines if each and each.copy}
            names.update(tag_templates("global_read", route.global_subtiles.tag))
            names.update(tag_templates("local_read", route.local_subtiles.tag))
        names |= {template_name("global_read", each.tag) for each in (operand.direct, operand.scales) if each}
        if operand.fills[1:]:
            names |= {template_name(folder, SCALES_TAG) for folder in ("global_read", "local_read")}
    names.update(map(template_name, ("load", "store"), matrix_tags(planned.solution.tuning)))
    return tuple(sorted(names))
