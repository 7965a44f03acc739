"""Tensile logic files to specs. See docs/import-tensile.md."""

from subtile.importer.convert import Conversion, convert
from subtile.importer.files import import_file, spec_paths
from subtile.importer.problem import Inexpressible

__all__ = ["Conversion", "Inexpressible", "convert", "import_file", "spec_paths"]
