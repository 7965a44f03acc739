"""Writes a library as a folder for HIPBLASLT_TENSILE_LIBPATH. See docs/hipblaslt.md."""

from subtile.release.hipblaslt.export import NOT_EXPORTED_FILE, export
from subtile.release.hipblaslt.profiles import PROFILES, Profile

__all__ = ["NOT_EXPORTED_FILE", "PROFILES", "Profile", "export"]
