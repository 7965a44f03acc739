"""Writes a library as a folder for HIPBLASLT_TENSILE_LIBPATH. See docs/hipblaslt.md."""

from subtile.release.tensile.export import NOT_EXPORTED_FILE, export
from subtile.release.tensile.profiles import PROFILES, Profile

__all__ = ["NOT_EXPORTED_FILE", "PROFILES", "Profile", "export"]
