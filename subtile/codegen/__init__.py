"""Geometry to assembly: templates arrange fragments, and passes make the result safe to run."""

from typing import TYPE_CHECKING, Any

from subtile.codegen.template_files import builtin_templates, template_names

if TYPE_CHECKING:
    from subtile.codegen.generator import Generator

__all__ = ["Generator", "builtin_templates", "template_names"]


def __getattr__(name: str) -> Any:
    """Load Jinja and the generator only when a kernel has to be generated."""
    if name != "Generator":
        raise AttributeError(name)
    from subtile.codegen.generator import Generator

    return Generator
