"""A user's file of assembly, or code object: read it with all that it includes, and take its kernels out."""

import posixpath
import re
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most
from subtile.toolchain.bundle import is_bundle, unbundle
from subtile.toolchain.elf import Elf, is_elf
from subtile.toolchain.listing import S_NOP
from subtile.toolchain.llvm import Toolchain

_MEBIBYTES = 512
_MOST_FILES = 1000
_MOST_ERRORS = 10
_BOM = b"\xef\xbb\xbf"
_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(//[^\n]*|;[^\n]*|/\*.*?\*/)', re.DOTALL)
_INCLUSION = re.compile(r'\.(include|incbin)\s*"([^"\n]*)"|\.(?:include|incbin)\b', re.IGNORECASE)
_ERROR = re.compile(r"^(?:\./)?(.+?):(\d+):\d+: (error|note): (.*)\n(.*)", re.MULTILINE)
_PADDING = {0, S_NOP, 0xBF9F0000}  # the last is `s_code_end`
_DESCRIPTOR = struct.Struct("<III4xq20xIIIH6x")
_RELOCATABLE, _WAVE32_BIT = 1, 10


class SourceError(SubtileError):
    """A source file is at fault. The message starts with its name, and with a line if it has any."""


class SourceFile(NamedTuple):
    path: str  # within the project
    files: dict[str, bytes]  # it, and all that it includes, by such paths

    @classmethod
    def read(cls, project: Path, path: str) -> "SourceFile":
        """Read a source. The assembler sees only these files, so it can depend on no other."""
        files = {path: _read(project, path)}
        waiting = [] if _is_binary(files[path]) else [path]
        while waiting:
            name = waiting.pop()
            files[name] = files[name].removeprefix(_BOM)
            if b"\0" in files[name]:
                raise SourceError(f"{name} is neither a code object nor text in UTF-8")
            for is_text, included in _inclusions(project, posixpath.dirname(path), name, files[name]):
                if included not in files:
                    files[included] = _read(project, included)
                    waiting += [included] * is_text
            if len(files) > _MOST_FILES:
                raise SourceError(f"{path} includes more than {_MOST_FILES:,} files")
        return cls(path, files)

    @property
    def text(self) -> str | None:
        """The file's assembly, or None for a code object."""
        data = self.files[self.path]
        return None if _is_binary(data) else data.decode(errors="replace")

    def place_of(self, *patterns: str) -> str:
        """Find the line of the last pattern, where each is sought after the one before, as `file:line`."""
        for name, data in self.files.items() if self.text is not None else ():
            text, position = without_comments(data), None
            for pattern in patterns:
                if match := re.compile(pattern).search(text, position or 0):
                    position = match.start()
                elif position is None:
                    break
            if position is not None:
                return f"{name}:{text.count(chr(10), 0, position) + 1}"
        return self.path

    def code_object(self, target: str, toolchain: Toolchain) -> Elf:
        """Assemble and link the file, as far as it needs that."""
        data = self.files[self.path]
        if is_bundle(data):
            held = unbundle(data)
            data = held.get(target) or next(iter(held.values()), b"")
        with tempfile.TemporaryDirectory(prefix="subtile-") as name:
            if not is_elf(data):
                data = self._assembled(Path(name), target, toolchain)
            elf = Elf(data)
            if elf.target != target:
                raise SourceError(f"{self.path} is for {elf.target}, and not for {target}")
            if data[16] != _RELOCATABLE:
                return elf
            if elf.section(".rela.text") or elf.undefined:
                wanted = (elf.undefined or ["another section"])[0]
                place = self.place_of(re.escape(wanted) if elf.undefined else "@(?:got|rel|abs)")
                raise SourceError(f"{place}: the code refers to {wanted}, which the kernel does not hold")
            (unlinked := Path(name, "unlinked.o")).write_bytes(data)
            toolchain.link([unlinked], linked := Path(name, "linked.co"))
            return Elf(linked.read_bytes())

    def _assembled(self, scratch: Path, target: str, toolchain: Toolchain) -> bytes:
        for name, data in self.files.items():
            (scratch / "project" / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / "project" / name).write_bytes(data)
        text = "\n".join(map(without_comments, self.files.values()))
        output = scratch / "assembled.o"
        failure = toolchain.assemble_file(scratch / "project", self.path, text, target, output)
        if failure is None:
            return output.read_bytes()
        errors = [
            f"{file}:{line}: {message}: `{quoted.strip()[:120]}`"
            for file, line, _, message, quoted in _ERROR.findall(failure)
        ]
        shown = "\n".join(errors[:_MOST_ERRORS]) or failure[:1000]
        raise SourceError(f"{self.path} does not assemble for {target}:\n{shown}")


class SourceKernel(NamedTuple):
    """One kernel of a code object, and what its descriptor declares."""

    code: bytes
    descriptor: bytes
    metadata: dict[str, Any]  # empty if it has none
    lds_bytes: int
    scratch_bytes: int
    argument_bytes: int
    wave_size: int
    vgprs: int
    agprs: int

    def with_more_lds(self, more: int) -> "SourceKernel":
        """Declare dynamic LDS in the descriptor, which comes to the same and needs nothing of a launch."""
        size = min(self.lds_bytes + more, (1 << 32) - 1)
        return self._replace(lds_bytes=size, descriptor=size.to_bytes(4, "little") + self.descriptor[4:])


def kernel_of(elf: Elf, symbol: str, has_agprs: bool) -> SourceKernel:
    """Take a kernel out of a linked code object, with any functions that lie between it and the next."""

    def entry_of(name: str) -> int:
        found = elf.symbols[f"{name}.kd"]
        return found.address + int.from_bytes(elf.data[found.offset + 16 :][:8], "little", signed=True)

    descriptor = elf.contents(elf.symbols[f"{symbol}.kd"]._replace(size=_DESCRIPTOR.size))
    start, text = entry_of(symbol), elf.section(".text")
    if not text or not 0 <= start - text.address < text.size or len(descriptor) < _DESCRIPTOR.size:
        raise SubtileError(f"the descriptor of {symbol} points to no code")
    end = min(x for x in (text.address + text.size, *map(entry_of, elf.kernels)) if x > start)
    code = elf.contents(text._replace(offset=text.offset + start - text.address, size=(end - start) // 4 * 4))
    size = elf.symbols[symbol].size // 4 * 4 if symbol in elf.symbols else 0
    if size and _PADDING.issuperset(memoryview(code)[size:].cast("I")):
        code = code[:size]
    lds, scratch, arguments, _, rsrc3, rsrc1, _, enables = _DESCRIPTOR.unpack(descriptor)
    wave_size = 32 if enables >> _WAVE32_BIT & 1 else 64
    granule = 16 if elf.target == "gfx1250" else 8 if has_agprs or wave_size == 32 else 4
    registers = ((rsrc1 & 63) + 1) * granule
    vgprs = min(registers, 4 * ((rsrc3 & 63) + 1)) if has_agprs else registers
    listed = elf.metadata.get("amdhsa.kernels", ())
    metadata: dict[str, Any] = next((each for each in listed if each.get(".symbol") == f"{symbol}.kd"), {})
    declared = lds, scratch, arguments, wave_size, vgprs, registers - vgprs
    return SourceKernel(code, descriptor, metadata, *declared)


def _is_binary(data: bytes) -> bool:
    return is_elf(data) or is_bundle(data)


def _read(project: Path, name: str) -> bytes:
    path = project / name
    if not path.is_file():
        raise SourceError(f"the project has no file {name}")
    if not path.resolve().is_relative_to(project.resolve()):
        raise SourceError(f"{name} is a link that leaves the project")
    return read_at_most(path, _MEBIBYTES)


def without_comments(data: bytes) -> str:
    return _COMMENT.sub(lambda x: "\n" * x[1].count("\n") if x[1] else x[0], data.decode(errors="replace"))


def _inclusions(project: Path, folder: str, name: str, data: bytes) -> Iterator[tuple[bool, str]]:
    """Find each included file as the assembler does: in the project, or else in the source's folder."""
    text = without_comments(data)
    for match in _INCLUSION.finditer(text):
        paths = [posixpath.normpath(posixpath.join(base, match[2] or "")) for base in ("", folder)]
        if not match[2] or "\\" in match[2] or paths[1].startswith(("/", "../")):
            line = text.count("\n", 0, match.start()) + 1
            raise SourceError(f"{name}:{line}: name the included file literally, and inside the project")
        found = [path for path in paths if not path.startswith("../") and (project / path).is_file()]
        yield from ((match[1].lower() == "include", path) for path in found[:1])
