"""Compiles `libsubtile.so`, and gives all the files of its package."""

import platform
import re
from pathlib import Path

from subtile.base.version import __version__
from subtile.toolchain.native import cached_shared_library

_ABI = 0  # changes when a program built against an earlier header would break
SONAME = f"libsubtile.so.{_ABI}"
SOURCES = Path(__file__).parent / "src"
# Each operation rounds as Python's does, so that both choose the same kernel.
FLOAT_FLAGS = ("-ffp-contract=off", "-fno-math-errno")
# Every processor that ROCm runs on has SSE4.1, without which each floor is a call.
_MACHINE_FLAGS = {"x86_64": ("-msse4.1",)}
_LINKER_FLAGS = ("-Wl,--version-script=versions", "-Wl,--build-id=sha1", "-ldl", "-lpthread")
_PLACES = {
    "subtile.h": "include",
    "subtile.pc": "{}/pkgconfig",
    "subtileConfig.cmake": "{}/cmake/subtile",
    "subtileConfigVersion.cmake": "{}/cmake/subtile",
}


def compiler_inputs() -> tuple[dict[str, str], str, tuple[str, ...]]:
    files = {path.name: path.read_text(encoding="utf-8") for path in sorted(SOURCES.glob("*.[ch]"))}
    files["versions"] = f"SUBTILE_{_ABI} {{ global: subtile_*; local: *; }};\n"
    return files, SONAME, (*FLOAT_FLAGS, *_MACHINE_FLAGS.get(platform.machine(), ()), *_LINKER_FLAGS)


def runtime_files(libdir: str = "lib") -> dict[str, bytes | str]:
    """List what a program needs to run, by path under the prefix."""
    return {f"{libdir}/{SONAME}": cached_shared_library(*compiler_inputs())}


def development_files(libdir: str = "lib") -> dict[str, bytes | str]:
    """List what a program needs to be built. None names the prefix. Text is a symbolic link's target."""
    up = "/".join(".." for _ in libdir.split("/"))
    values = {"VERSION": __version__, "SONAME": SONAME, "LIBDIR": libdir, "UP": up}
    files: dict[str, bytes | str] = {f"{libdir}/libsubtile.so": SONAME}
    for name, folder in _PLACES.items():
        text = re.sub("@([A-Z]+)@", lambda x: values[x[1]], (SOURCES / name).read_text(encoding="utf-8"))
        files[f"{folder.format(libdir)}/{name}"] = text.encode()
    return files
