"""Compiles `libsubtile.so`, and gives all the files of its package."""

import platform
from pathlib import Path

from subtile.base.version import __version__
from subtile.toolchain.native import cached_shared_library

SONAME = "libsubtile.so"
SOURCES = Path(__file__).parent / "src"
# Each operation rounds as Python's does, so that both choose the same kernel.
FLOAT_FLAGS = ("-ffp-contract=off", "-fno-math-errno")
# Every processor that ROCm runs on has SSE4.1, without which each floor is a call.
_MACHINE_FLAGS = {"x86_64": ("-msse4.1",)}
_PLACES = {
    "subtile.h": "include",
    "subtile.pc": "lib/pkgconfig",
    "subtileConfig.cmake": "lib/cmake/subtile",
    "subtileConfigVersion.cmake": "lib/cmake/subtile",
}


def compiler_inputs() -> tuple[dict[str, str], str, tuple[str, ...]]:
    files = {path.name: path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*.[ch]"))}
    return files, SONAME, (*FLOAT_FLAGS, *_MACHINE_FLAGS.get(platform.machine(), ()), "-ldl", "-lpthread")


def installed_files() -> dict[str, bytes]:
    """List the runtime's files by their paths under the prefix, which none of them names."""
    files = {
        f"{folder}/{name}": (SOURCES / name).read_bytes().replace(b"@VERSION@", __version__.encode())
        for name, folder in _PLACES.items()
    }
    return files | {f"lib/{SONAME}": cached_shared_library(*compiler_inputs())}
