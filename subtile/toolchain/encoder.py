"""The short cut from assembly to machine code.

An instruction's bytes depend only on its text, and the kernels of a sweep repeat most of their lines.
So LLVM sees each distinct line once, and we fill in the branch offsets. A kernel with any line that
might depend on its neighbours, or that LLVM refuses, goes to the assembler whole.
"""

import re
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from subtile.contract.unit import PRELOAD_ENTRY, PRELOAD_PADDING, Assembly
from subtile.toolchain import fixed_fields, inprocess
from subtile.toolchain.elf import Elf
from subtile.toolchain.listing import LABEL, S_NOP, listing
from subtile.toolchain.llvm import HALF_REGISTER, Toolchain, ToolchainError

_MOST_LINES = 200_000  # remembered at once, which keeps memory flat
_SEPARATOR = 0xFFFF_FFF1_FFFF_FFF7  # put after each line; its words begin no instruction
_LABEL_LINE = re.compile(rf"({LABEL.pattern}):")
_BRANCH = re.compile(rf"(s_branch|s_cbranch_\w+)\s+({LABEL.pattern})")
# A dot only follows a digit, so no label or current address; no assignment, string or other kind of comment.
_INSTRUCTION = re.compile(r"[a-z]\w*(?:[ \t][\w \t,:\[\]()|&+-]*(?:(?<=\d)\.[\w \t,:\[\]()|&+-]*)*)?")


class Encoded(NamedTuple):
    """A kernel that is ready to link."""

    name: str
    code: bytes
    descriptor: dict[str, int] | bytes  # its directives, or what they assemble to
    metadata: bytes  # as the note holds it
    waived: tuple[str, ...] = ()  # checks and rules of the emulator's


class _Draft(NamedTuple):
    """A kernel's lines, by row, with the bytes of those that we know."""

    lines: list[str]
    pieces: list[Any]
    unknown: dict[int, str]  # instructions, without their comments
    labels: dict[str, int]
    branches: dict[int, str]


class Encoder:
    """Encodes kernels for one target, remembering the bytes of every line."""

    def __init__(self, toolchain: Toolchain, target: str) -> None:
        self._toolchain = toolchain
        self._target = target
        self._known: dict[str, bytes] = {}  # by whole line, and by the instruction without its comment

    def encode(self, kernel: Assembly) -> Encoded:
        return next(self.encode_all([kernel]))

    def encode_all(self, kernels: Sequence[Assembly]) -> Iterator[Encoded]:
        """Encode kernels together, since starting LLVM costs as much as fifty lines do."""
        if len(self._known) > _MOST_LINES:
            self._known.clear()
        drafts = [self._draft(kernel.code.split("\n")) for kernel in kernels]
        learnt_all = self._learn(text for draft in drafts if draft for text in draft.unknown.values())
        for kernel, draft in zip(kernels, drafts, strict=True):
            code = (
                self._finish(draft) if draft and (learnt_all or self._learn(draft.unknown.values())) else None
            )
            metadata = msgpack.packb(_sorted_keys(kernel.metadata))
            yield Encoded(kernel.name, code or self._whole(kernel), kernel.descriptor, metadata)

    def _draft(self, lines: list[str]) -> _Draft | None:
        draft = _Draft(lines, list(map(self._known.get, lines)), {}, {}, {})
        for row in [row for row, piece in enumerate(draft.pieces) if piece is None]:
            text = lines[row].partition("//")[0].strip()
            if text in ("", PRELOAD_PADDING):
                draft.pieces[row] = self._known[lines[row]] = b""
            elif ".L" not in text:
                draft.unknown[row] = text
            elif (label := _LABEL_LINE.fullmatch(text)) and label[1] not in draft.labels:
                draft.labels[label[1]], draft.pieces[row] = row, b""
            elif branch := _BRANCH.fullmatch(text):
                draft.unknown[row], draft.branches[row] = f"{branch[1]} 0", branch[2]
            else:
                return None
        return draft

    def _finish(self, draft: _Draft) -> bytes | None:
        known = self._known
        for row, text in draft.unknown.items():
            draft.pieces[row] = known[text]
            if row not in draft.branches:
                known[draft.lines[row]] = known[text]
        if PRELOAD_PADDING in draft.lines:
            row = draft.lines.index(PRELOAD_PADDING)
            missing = -sum(map(len, draft.pieces[:row])) % PRELOAD_ENTRY
            draft.pieces[row] = struct.pack("<I", S_NOP) * (missing // 4)
        return _join(draft.pieces, draft.labels, draft.branches)

    def _learn(self, texts: Iterable[str]) -> bool:
        """From LLVM 23 on, a file spells 16-bit operands either all as `v1.l` or all as `v1`."""
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        halves = {text: None for text in new if "." in text and HALF_REGISTER.search(text)}
        others = [text for text in new if text not in halves]
        return self._learn_alike(others, self._toolchain.library) and self._learn_alike([*halves], None)

    def _learn_alike(self, instructions: list[str], library: Path | None) -> bool:
        if not instructions:
            return True
        if not all(map(_INSTRUCTION.fullmatch, instructions)):
            return False
        data = self._assemble(f"\n.quad {_SEPARATOR:#x}\n".join([*instructions, ""]), library)
        if data is None:
            return False
        elf = Elf(data)
        text = elf.section(".text")
        if text is None or elf.section(".rela.text"):
            return False
        *encodings, _padding = elf.contents(text).split(_SEPARATOR.to_bytes(8, "little"))
        if len(encodings) != len(instructions) or any(len(code) not in (4, 8, 12, 16) for code in encodings):
            return False
        if self._target == "gfx1250":
            encodings = list(map(fixed_fields.mended, encodings))
        self._known.update(zip(instructions, encodings, strict=True))
        return True

    def _assemble(self, source: str, library: Path | None) -> bytes | None:
        if library:
            return inprocess.assemble(library, source, self._target)
        try:
            return self._run_assembler(source)
        except ToolchainError:
            return None

    def _whole(self, kernel: Assembly) -> bytes:
        elf = Elf(self._run_assembler(listing([kernel], self._target)))
        if elf.section(".rela.text"):
            names = ", ".join(elf.undefined) or "an address"
            raise ToolchainError(f"kernel {kernel.name} refers to {names}, which it does not define")
        return elf.contents(elf.symbols[kernel.name])

    def _run_assembler(self, source: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="subtile-") as folder:
            return self._toolchain.assemble(source, self._target, Path(folder)).read_bytes()


def _join(pieces: list[bytes], labels: dict[str, int], branches: dict[int, str]) -> bytes | None:
    """Fill in each branch's distance, which counts words from the instruction after it."""
    ends = list(accumulate(map(len, pieces)))
    for row, label in branches.items():
        if label not in labels:
            return None
        words = (ends[labels[label]] - ends[row]) // 4
        if not -(1 << 15) <= words < 1 << 15:
            return None
        pieces[row] = struct.pack("<h", words) + pieces[row][2:]
    return b"".join(pieces)


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_sorted_keys(item) for item in value]
    return value
