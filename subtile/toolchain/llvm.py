"""Running an LLVM's assembler and linker."""

import errno
import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.toolchain import fixed_fields
from subtile.toolchain.elf import Elf
from subtile.toolchain.listing import TRIPLE

ENVIRONMENT_VARIABLE = "SUBTILE_LLVM"
_MOST_ERRORS = 5
CLANG_ASSEMBLER = ("-cc1as", "-triple", TRIPLE, "-filetype", "obj", "-target-cpu")
MC_ASSEMBLER = ("-triple", TRIPLE, "-filetype", "obj", "-mcpu")
_TARGET_ID = re.compile(r'\.amdgcn_target\s+"(.*)"')
_TARGET_FEATURE = re.compile(r":(xnack|sramecc)([+-])")
HALF_REGISTER = re.compile(r"^[^/\n]*[\d\])]\.[lh]\b", re.MULTILINE)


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
        (folder / f"{name}.s").write_text(source, encoding="utf-8")
        failure = _run([*self._command(source, target), "-o", f"{name}.o", f"{name}.s"], folder)
        if failure is not None:
            raise ToolchainError(_explain_assembler_errors(failure, source, target))
        return folder / f"{name}.o"

    def assemble_file(self, folder: Path, path: str, text: str, target: str, output: Path) -> str | None:
        """Assemble a file under `folder`, whose text with its inclusions is `text`. Give any complaint."""
        modes = _TARGET_FEATURE.findall("".join(_TARGET_ID.findall(text)[:1]))
        command = self._command(text, target, [sign + name for name, sign in modes])
        search = ["-I", f"./{os.path.dirname(path)}"]  # noqa: PTH120
        return _run([*command, *search, "-o", str(output), f"./{path}"], folder)

    def _command(self, source: str, target: str, features: Sequence[str] = ()) -> list[str]:
        """Releases differ in whether RDNA's 16-bit operands are `v1` or `v1.l`, so the source decides."""
        _require_fixed_fields(self, source, target)
        features = ["+real-true16" if HALF_REGISTER.search(source) else "-real-true16", *features]
        flag = "-mattr" if self.assembler[-1] == MC_ASSEMBLER[-1] else "-target-feature"
        return [*self.assembler, target, *(word for feature in features for word in (flag, feature))]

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
