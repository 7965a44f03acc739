"""YAML specs to frozen solutions. See docs/specs.md."""

from subtile.spec.loader import LoadedSpec, load_spec
from subtile.spec.model import json_schema
from subtile.spec.problems import Dropped, Mistake, SpecError

__all__ = ["Dropped", "LoadedSpec", "Mistake", "SpecError", "json_schema", "load_spec"]
