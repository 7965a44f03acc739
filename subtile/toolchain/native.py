"""Compiling C for the host with the zig of our wheels, so that no system compiler is needed."""

import hashlib
import json
import os
import platform
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from subtile.toolchain.llvm import ToolchainError, wheel_file

OLDEST_GLIBC = "2.28"  # RHEL 8's, the oldest that ROCm supports
C_FLAGS = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "subtile").absolute()


def native_identity() -> str:
    """All that the bytes depend on, besides the sources and flags."""
    return f"{wheel_file('ziglang', 'ziglang', 'zig')[1]} {_triple()}"


def compile_shared_library(files: Mapping[str, str], soname: str, flags: Sequence[str] = ()) -> bytes:
    """`files` are texts by name, and those that end in `.c` are compiled. Symbols are hidden by default."""
    zig, _ = wheel_file("ziglang", "ziglang", "zig")
    command = [str(zig), "cc", "-target", _triple(), *C_FLAGS, "-O2", "-s", "-shared", "-fvisibility=hidden"]
    command += [f"-Wl,-soname,{soname}", "-o", soname, *sorted(name for name in files if name.endswith(".c"))]
    with tempfile.TemporaryDirectory(prefix="subtile-") as scratch:
        for name, text in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        # Nothing is inherited: CPATH and the like would change the bytes.
        environment = {"ZIG_GLOBAL_CACHE_DIR": _zig_cache() or scratch, "ZIG_LOCAL_CACHE_DIR": scratch}
        done = subprocess.run(
            [*command, *flags], cwd=scratch, env=environment, capture_output=True, errors="replace"
        )
        if done.returncode:
            raise ToolchainError(f"cannot compile {soname}:\n{done.stderr.strip()}")
        return Path(scratch, soname).read_bytes()


def cached_shared_library(files: Mapping[str, str], soname: str, flags: Sequence[str] = ()) -> bytes:
    """`compile_shared_library`, kept in the user's cache if there is one, behind a digest of its bytes."""
    key = hashlib.sha256(json.dumps([native_identity(), Path(__file__).read_text(), files, flags]).encode())
    path = user_cache() / f"{key.hexdigest()[:32]}-{soname}"
    with suppress(OSError):
        kept = path.read_bytes()
        if kept[: key.digest_size] == hashlib.sha256(kept[key.digest_size :]).digest():
            return kept[key.digest_size :]
    library = compile_shared_library(files, soname, flags)
    with suppress(OSError):
        path.write_bytes(hashlib.sha256(library).digest() + library)
    return library


def _triple() -> str:
    return f"{platform.machine()}-linux-gnu.{OLDEST_GLIBC}"


def _zig_cache() -> str | None:
    """Where zig keeps its C start-up files, which take seconds to make. Packagers often have no home."""
    folder = user_cache() / "zig"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return str(folder) if os.access(folder, os.W_OK) else None
