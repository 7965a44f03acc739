"""Geometry to assembly: templates arrange fragments, and passes make the result safe to run."""

from subtile.codegen.template_files import builtin_templates

__all__ = ["builtin_templates"]
