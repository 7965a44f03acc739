"""Verified libraries to packages and hipBLASLt folders. See docs/packaging.md."""

from subtile.release.packages import package

__all__ = ["package"]
