"""Assembly to machine code: assemble, link, bundle, and read the results back."""

from subtile.toolchain.listing import listing
from subtile.toolchain.llvm import Toolchain, ToolchainError
from subtile.toolchain.search import build_code_object, find_toolchain

__all__ = ["Toolchain", "ToolchainError", "build_code_object", "find_toolchain", "listing"]
