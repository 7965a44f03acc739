"""Compiling C for the host with the zig of our wheels, or without those with `$CC`."""

import ctypes
import fcntl
import hashlib
import json
import os
import platform
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from subtile.toolchain.llvm import ToolchainError
from subtile.toolchain.search import find_zig

_OLDEST_GLIBC = "2.28"  # RHEL 8's, the oldest that ROCm supports
C_FLAGS = ("-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
_THIS_CPU = {"x86_64": ("-march=native", "-mprefer-vector-width=512")}


class _Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: str
    is_zig: bool


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "subtile").absolute()


def native_identity() -> str:
    """All that the bytes depend on, besides the sources and flags."""
    return _compiler().identity


def compile_shared_library(files: Mapping[str, str], soname: str, flags: Sequence[str] = ()) -> bytes:
    """Compile `files`, which are texts by name, for any CPU of this kind. Symbols are hidden by default."""
    return _compile(_compiler(), files, soname, flags)


def cached_shared_library(files: Mapping[str, str], soname: str, flags: Sequence[str] = ()) -> bytes:
    """Compile a library to ship, once for this user."""
    return _cached(_compiler(), files, soname, [*_distributions_flags(), *flags])


def shipping_identity() -> list[str]:
    return [native_identity(), *_distributions_flags()]


def _distributions_flags() -> list[str]:
    names = () if _compiler().is_zig else ("CPPFLAGS", "CFLAGS", "LDFLAGS")
    return shlex.split(" ".join(os.environ.get(name, "") for name in names))


def load_library(files: Mapping[str, str], soname: str, flags: Sequence[str] = ()) -> ctypes.CDLL:
    """Compile for this very CPU, once for this user, and load the result."""
    compiler = _compiler()
    compiler = compiler._replace(identity=f"{compiler.identity} {_cpu_features()}")
    flags = [*flags, *_THIS_CPU.get(platform.machine(), ())]
    flags += ["-flto"] if compiler.is_zig else []  # another compiler's linker may lack the plugin for it
    return load_bytes(_cached(compiler, files, soname, flags))


def load_bytes(library: bytes) -> ctypes.CDLL:
    """Load a library from memory, which works where the cache is missing or may not hold programs."""
    descriptor = os.memfd_create("subtile")  # stays open, or the loader would take the next one for this
    with open(descriptor, "wb", closefd=False) as file:
        file.write(library)
    return ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def _compiler() -> _Compiler:
    if zig := find_zig():
        triple = f"{platform.machine()}-linux-gnu.{_OLDEST_GLIBC}"
        return _Compiler((str(zig[0]), "cc", "-target", triple, *C_FLAGS), f"{zig[1]} {triple}", is_zig=True)
    name, *options = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if (program := shutil.which(name)) is None:
        raise ToolchainError(
            f"there is no C compiler {name!r}: install the ziglang package, or name one in $CC"
        )
    identity = f"{program} {options} {Path(program).stat().st_mtime_ns}"
    return _Compiler((str(Path(program).absolute()), *options, "-std=c11", "-fPIC"), identity, is_zig=False)


def _cpu_features() -> str:
    """Describe the CPU, since machines that share a home may differ."""
    with Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def _compile(compiler: _Compiler, files: Mapping[str, str], soname: str, flags: Sequence[str]) -> bytes:
    command = [*compiler.command, "-O2", "-s", "-shared", "-fvisibility=hidden", f"-Wl,-soname,{soname}"]
    command += ["-o", soname, *sorted(name for name in files if name.endswith(".c")), *flags]
    with tempfile.TemporaryDirectory(prefix="subtile-") as scratch:
        for name, text in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text, encoding="utf-8")
        # zig inherits nothing: CPATH and the like would change the bytes.
        ours = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder("zig") or scratch), "ZIG_LOCAL_CACHE_DIR": scratch}
        environment = ours if compiler.is_zig else None
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, errors="replace")
        if done.returncode:
            raise ToolchainError(f"cannot compile {soname}:\n{done.stderr.strip()}")
        return Path(scratch, soname).read_bytes()


def _cached(compiler: _Compiler, files: Mapping[str, str], soname: str, flags: Sequence[str]) -> bytes:
    """Keep a library behind a digest of its bytes. Processes that want the same one wait for the first."""
    key = hashlib.sha256(json.dumps([compiler.identity, Path(__file__).read_text(), files, flags]).encode())
    folder = cache_folder()
    with ExitStack() as stack:
        file = None
        with suppress(OSError):
            if folder:
                file = stack.enter_context(
                    (folder / f"{key.hexdigest()[:32]}-{soname}").open("a+b", buffering=0)
                )
                with suppress(OSError):  # some file systems have no locks, and the digest is then enough
                    fcntl.flock(file, fcntl.LOCK_EX)
                file.seek(0)
                kept = file.read()
                if kept[: key.digest_size] == hashlib.sha256(kept[key.digest_size :]).digest():
                    return kept[key.digest_size :]
        library = _compile(compiler, files, soname, flags)
        with suppress(OSError):
            if file:
                file.truncate(0)
                file.write(hashlib.sha256(library).digest() + library)
        return library


def cache_folder(name: str = "") -> Path | None:
    """Find a folder to keep things in. Packagers often have no home, and then get a private temporary one."""
    with suppress(OSError, RuntimeError):
        (user_cache() / name).mkdir(parents=True, exist_ok=True)
        if os.access(user_cache() / name, os.W_OK):
            return user_cache() / name
    with suppress(OSError):
        private = Path(tempfile.gettempdir(), f"subtile-cache-{os.getuid()}")
        private.mkdir(0o700, exist_ok=True)
        if (private.lstat().st_uid, private.lstat().st_mode) == (os.getuid(), stat.S_IFDIR | 0o700):
            (private / name).mkdir(exist_ok=True)
            return private / name
    return None
