"""Writes a library as a folder of Tensile's, for hipBLASLt or rocBLAS."""

from subtile.release.tensile.export import NOT_EXPORTED_FILE, export
from subtile.release.tensile.profiles import PROFILES, ROCBLAS_7_2, Profile

__all__ = ["NOT_EXPORTED_FILE", "PROFILES", "ROCBLAS_7_2", "Profile", "export"]
