"""Finding an LLVM: the one that the user names, or that of our wheels, or the system's."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from subtile.toolchain.llvm import (
    CLANG_ASSEMBLER,
    ENVIRONMENT_VARIABLE,
    MC_ASSEMBLER,
    Toolchain,
    ToolchainError,
)

OLDEST_LLVM = 22
# Where Debian, Fedora, Gentoo and ROCm put a release that is not on the PATH.
SYSTEM_FOLDERS = ("usr/lib/llvm-*", "usr/lib64/llvm*", "usr/lib/llvm/*", "opt/rocm")
_ZIG = "ziglang", "ziglang", "zig"
_ROCM_LLVM = "rocm_llvm_python", "rocm", "llvm/librocmllvm.so"


def find_toolchain(prefix: str | None = None) -> Toolchain:
    """Find the LLVM under `prefix` or `$SUBTILE_LLVM`, or else that of our wheels, or else the system's."""
    if prefix := prefix or os.environ.get(ENVIRONMENT_VARIABLE):
        if toolchain := _installed(folder := Path(prefix).expanduser().absolute()):
            return toolchain
        raise ToolchainError(
            f"{folder} holds no LLVM: expected ld.lld and either llvm-mc or clang, "
            "in it or in its bin, llvm/bin or lib/llvm/bin"
        )
    if (zig := find_zig()) and (library := _wheel_file(*_ROCM_LLVM)):
        assembler, linker = (str(zig[0]), *CLANG_ASSEMBLER), (str(zig[0]), "ld.lld")
        return Toolchain(assembler, linker, library[0], f"{zig[1]}, {library[1]}")
    for toolchain in filter(None, map(_installed, _system_folders())):
        if (version := re.search(r"(\d+)\.\d", toolchain.identity)) and int(version[1]) >= OLDEST_LLVM:
            return toolchain._replace(prefix=None)
    raise ToolchainError(
        f"there is no LLVM {OLDEST_LLVM} or later with its lld: install the system's packages, or the wheels "
        f"rocm-llvm-python and ziglang, or name a folder with --llvm or ${ENVIRONMENT_VARIABLE}"
    )


def find_llvm_library() -> Path:
    """Find an LLVM to load into this process: that of our wheel, or else the toolchain's own."""
    if library := _wheel_file(*_ROCM_LLVM):
        return library[0]
    assembler = Path(find_toolchain().assembler[0])
    for prefix in (assembler.parents[1], assembler.resolve().parents[1]):
        for path in sorted(prefix.glob("lib*/libLLVM[.-]*"), key=lambda path: len(path.name)):
            if ".so" in path.name and path.is_file():
                return path
    raise ToolchainError(
        f"the emulator needs LLVM's shared library, and there is no libLLVM beside {assembler}: "
        "install that, or the wheel rocm-llvm-python"
    )


@contextmanager
def preferring(prefix: str) -> Iterator[None]:
    """Make an LLVM the default here and in workers, so that the emulator and the exports use it too."""
    before = os.environ.get(ENVIRONMENT_VARIABLE, "")
    os.environ[ENVIRONMENT_VARIABLE] = prefix
    try:
        yield
    finally:
        os.environ[ENVIRONMENT_VARIABLE] = before


def find_zig() -> tuple[Path, str] | None:
    return _wheel_file(*_ZIG)


def build_code_object(source: str, target: str, toolchain: Toolchain | None = None) -> bytes:
    """Assemble and link one complete assembly file."""
    toolchain = toolchain or find_toolchain()
    with tempfile.TemporaryDirectory(prefix="subtile-") as folder:
        output = Path(folder, "kernels.co")
        toolchain.link([toolchain.assemble(source, target, output.parent)], output)
        return output.read_bytes()


def _wheel_file(distribution: str, package: str, name: str) -> tuple[Path, str] | None:
    """Find a file of an installed wheel, and the wheel's release. Importing the package would be slow."""
    spec = find_spec(package)
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        for record in folder.parent.glob(f"{distribution}-*.dist-info"):
            if (folder / name).is_file():
                return folder / name, record.stem
    return None


def _system_folders() -> Iterator[Path]:
    if linker := shutil.which("ld.lld"):
        yield Path(linker).resolve().parent
    for pattern in SYSTEM_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _installed(prefix: Path) -> Toolchain | None:
    for folder in (prefix / "lib/llvm/bin", prefix / "llvm/bin", prefix / "bin", prefix):
        linker = folder / "ld.lld"
        for assembler, flags in ((folder / "llvm-mc", MC_ASSEMBLER), (folder / "clang", CLANG_ASSEMBLER)):
            if assembler.is_file() and linker.is_file():
                identity = f"{_identify(assembler)}, {_identify(linker)}"
                return Toolchain((str(assembler), *flags), (str(linker),), None, identity, str(prefix))
    return None


def _identify(tool: Path) -> str:
    """Name a tool by its version, which covers its shared libraries, and by its digest."""
    output = subprocess.run([tool, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"^.*\d+\.\d+.*$", output, re.MULTILINE)
    with tool.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return f"{version[0].strip() if version else tool.name} [{digest}]"
