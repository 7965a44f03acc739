"""Run a kernel on problems derived from its own tile and limits, against a NumPy reference."""

from subtile.verify.verifier import Verdict, verify_kernel

__all__ = ["Verdict", "verify_kernel"]
