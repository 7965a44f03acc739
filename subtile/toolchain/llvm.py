"""Finding an LLVM and running its assembler and linker."""

import errno
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.toolchain import fixed_fields
from subtile.toolchain.elf import Elf
from subtile.toolchain.listing import TRIPLE

ENVIRONMENT_VARIABLE = "SUBTILE_LLVM"
_MOST_ERRORS = 5
_CLANG_ASSEMBLER = ("-cc1as", "-triple", TRIPLE, "-filetype", "obj", "-target-cpu")
_MC_ASSEMBLER = ("-triple", TRIPLE, "-filetype", "obj", "-mcpu")

# Before release 23, LLVM takes `v1.h` on RDNA4 only with this feature. By each assembler's last flag.
_TRUE16 = {"-target-cpu": ("-target-feature", "+real-true16"), "-mcpu": ("-mattr=+real-true16",)}
_TARGET_ID = re.compile(r'\.amdgcn_target\s+"(.*)"')
_TARGET_FEATURE = re.compile(r":(xnack|sramecc)([+-])")
_HALF_REGISTER = re.compile(r"^[^/\n]*[\d\]]\.[lh]\b", re.MULTILINE)


class ToolchainError(SubtileError):
    """LLVM is missing, or refused its input."""


class Toolchain(NamedTuple):
    assembler: tuple[str, ...]  # a command that takes the GPU's name next
    linker: tuple[str, ...]
    library: Path | None  # an LLVM that can assemble in this process
    identity: str  # the same on any machine and path for the same tools
    prefix: str | None = None  # what `find_toolchain` takes to find it again

    def assemble(self, source: str, target: str, folder: Path, name: str = "kernels") -> Path:
        """Write an object file in `folder`, which is also where `.incbin` looks."""
        _require_fixed_fields(self, source, target)
        (folder / f"{name}.s").write_text(source, encoding="utf-8")
        halves = _TRUE16[self.assembler[-1]] if _HALF_REGISTER.search(source) else ()
        failure = _run([*self.assembler, target, *halves, "-o", f"{name}.o", f"{name}.s"], folder)
        if failure is not None:
            raise ToolchainError(_explain_assembler_errors(failure, source, target))
        return folder / f"{name}.o"

    def assemble_file(self, folder: Path, path: str, text: str, target: str, output: Path) -> str | None:
        """Assemble a file under `folder`, whose text with its inclusions is `text`. Give any complaint."""
        _require_fixed_fields(self, text, target)
        kind = self.assembler[-1]
        flags = [*_TRUE16[kind] * bool(_HALF_REGISTER.search(text))]
        for name, sign in _TARGET_FEATURE.findall("".join(_TARGET_ID.findall(text)[:1])):
            flags += [f"-mattr={sign}{name}"] if kind == "-mcpu" else ["-target-feature", sign + name]
        search = ["-I", f"./{os.path.dirname(path)}"]  # noqa: PTH120
        return _run([*self.assembler, target, *flags, *search, "-o", str(output), f"./{path}"], folder)

    def link(self, objects: Sequence[Path], output: Path) -> None:
        """lld would map its output file, and meet a full disk as a bus error. So it writes to ours."""
        command = [*self.linker, "-shared", "--no-undefined", "--threads=1", "-o", "-", *map(str, objects)]
        with output.open("wb") as file:
            failure = _run(command, output.parent, file.fileno())
        if failure is not None:
            raise ToolchainError(f"cannot link {output}:\n{failure}")


def _require_fixed_fields(toolchain: Toolchain, source: str, target: str) -> None:
    """Refuse an assembler that would silently mis-encode an instruction of `source`."""
    used = fixed_fields.MNEMONICS.search(source) if target == "gfx1250" else None
    if used and _leaves_fixed_fields_empty(toolchain.assembler):
        raise ToolchainError(
            f"{toolchain.assembler[0]} mis-encodes {used[0]} for gfx1250, as ROCm 7.2's LLVM does: "
            f"name LLVM 22.1 or later with --llvm or ${ENVIRONMENT_VARIABLE}"
        )


@functools.cache
def _leaves_fixed_fields_empty(assembler: tuple[str, ...]) -> bool:
    with tempfile.TemporaryDirectory(prefix="subtile-") as name:
        folder = Path(name)
        (folder / "probe.s").write_text(
            "".join(f".section probe{i}\n{x}\n" for i, x in enumerate(fixed_fields.PROBES))
        )
        if _run([*assembler, "gfx1250", "-o", "probe.o", "probe.s"], folder):
            return False  # it will say so of the source too
        elf = Elf((folder / "probe.o").read_bytes())
    probes = [elf.contents(section) for section in elf.sections if section.name.startswith("probe")]
    return any(fixed_fields.mended(code) != code for code in probes)


def build_code_object(source: str, target: str, toolchain: Toolchain | None = None) -> bytes:
    """Assemble and link one complete assembly file."""
    toolchain = toolchain or find_toolchain()
    with tempfile.TemporaryDirectory(prefix="subtile-") as folder:
        output = Path(folder, "kernels.co")
        toolchain.link([toolchain.assemble(source, target, output.parent)], output)
        return output.read_bytes()


def find_toolchain(prefix: str | None = None) -> Toolchain:
    """Find the LLVM under `prefix` or `$SUBTILE_LLVM`, or else the one that came with our wheels."""
    prefix = prefix or os.environ.get(ENVIRONMENT_VARIABLE)
    return _installed(Path(prefix).expanduser().absolute()) if prefix else _from_wheels()


def _from_wheels() -> Toolchain:
    zig, zig_release = wheel_file("ziglang", "ziglang", "zig")
    library, llvm_release = wheel_file("rocm_llvm_python", "rocm", "llvm/librocmllvm.so")
    assembler, linker = (str(zig), *_CLANG_ASSEMBLER), (str(zig), "ld.lld")
    return Toolchain(assembler, linker, library, f"{zig_release}, {llvm_release}")


def wheel_file(distribution: str, package: str, name: str) -> tuple[Path, str]:
    """Find a file of an installed wheel, and the wheel's release. Importing the package would be slow."""
    spec = find_spec(package)
    for folder in map(Path, (spec and spec.submodule_search_locations) or ()):
        for record in folder.parent.glob(f"{distribution}-*.dist-info"):
            if (folder / name).is_file():
                return folder / name, record.stem
    raise ToolchainError(
        f"the {distribution} package is not installed: install it, "
        f"or name a ROCm or LLVM folder with --llvm or ${ENVIRONMENT_VARIABLE}"
    )


def _installed(prefix: Path) -> Toolchain:
    for folder in (prefix / "lib/llvm/bin", prefix / "llvm/bin", prefix / "bin", prefix):
        linker = folder / "ld.lld"
        for assembler, flags in ((folder / "llvm-mc", _MC_ASSEMBLER), (folder / "clang", _CLANG_ASSEMBLER)):
            if assembler.is_file() and linker.is_file():
                identity = f"{_identify(assembler)}, {_identify(linker)}"
                return Toolchain((str(assembler), *flags), (str(linker),), None, identity, str(prefix))
    raise ToolchainError(
        f"{prefix} holds no LLVM: expected ld.lld and either llvm-mc or clang, "
        "in it or in its bin, llvm/bin or lib/llvm/bin"
    )


def _identify(tool: Path) -> str:
    """Name a tool by its version, which covers its shared libraries, and by its digest."""
    output = subprocess.run([tool, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"^.*\d+\.\d+.*$", output, re.MULTILINE)
    with tool.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return f"{version[0].strip() if version else tool.name} [{digest}]"


def _run(command: list[str], folder: Path, output: int = subprocess.DEVNULL) -> str | None:
    """Run a tool, and return its complaint if it fails."""
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE, errors="replace"
    )
    if done.returncode and (full := os.strerror(errno.ENOSPC)) in done.stderr:
        raise OSError(errno.ENOSPC, full, str(folder))
    if done.returncode == 0:
        return None
    return done.stderr.strip() or f"{command[0]} ended with status {done.returncode}"


def _explain_assembler_errors(output: str, source: str, target: str) -> str:
    """Name the kernel and quote the instruction, since the file that LLVM names is gone."""
    errors = re.findall(r"^\S+\.s:(\d+):\d+: error: (.*)$", output, re.MULTILINE)
    if not errors:
        return f"cannot assemble for {target}:\n{output}"
    lines = source.split("\n")
    report = [f"cannot assemble for {target}:"]
    for number, message in errors[:_MOST_ERRORS]:
        before = lines[: int(number)]
        kernels = re.findall(r"^\s*\.globl\s+(\S+)", "\n".join(before), re.MULTILINE)
        place = f"kernel {kernels[-1]}, line {number}" if kernels else f"line {number}"
        if "simm16" in message:
            message = "the label is beyond the 128 KiB that a branch reaches"
        report.append(f"  {place}: `{before[-1].strip()}`: {message}")
    if len(errors) > _MOST_ERRORS:
        report.append(f"  and {len(errors) - _MOST_ERRORS} more")
    return "\n".join(report)
