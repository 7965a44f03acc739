"""The short cut from assembly to machine code.

An instruction's bytes depend only on its text, and the kernels of a sweep repeat most of their lines,
and most of their blocks. So LLVM sees each distinct line once, and we fill in the branch offsets. A kernel
with any line that might depend on its neighbours, or that LLVM refuses, goes to the assembler whole.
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

_MOST_LINES, _MOST_BLOCKS = 200_000, 16_000  # remembered at once, which keeps memory flat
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
    """A block's lines, by row, with the bytes of those that we know."""

    lines: list[str]
    pieces: list[Any]
    unknown: dict[int, str]  # instructions, without their comments
    labels: dict[str, int]
    branches: dict[int, str]


class _Block(NamedTuple):
    """A block's bytes, in which every branch goes nowhere yet."""

    code: bytes
    labels: dict[str, int]  # where each is
    branches: dict[int, str]  # by where each ends
    must_be_first: bool  # it pads up to the second entry


class Encoder:
    """Encodes kernels for one target, remembering the bytes of every line and block."""

    def __init__(self, toolchain: Toolchain, target: str) -> None:
        self._toolchain = toolchain
        self._target = target
        self._known: dict[str, bytes] = {}  # by whole line, and by the instruction without its comment
        self._blocks: dict[str, _Block] = {}

    def encode(self, kernel: Assembly) -> Encoded:
        return next(self.encode_all([kernel]))

    def encode_all(self, kernels: Sequence[Assembly]) -> Iterator[Encoded]:
        """Encode kernels together, since starting LLVM costs as much as fifty lines do."""
        if len(self._known) > _MOST_LINES:
            self._known.clear()
        if len(self._blocks) > _MOST_BLOCKS:
            self._blocks.clear()
        learnt_all = self._learn_blocks(block for kernel in kernels for block in kernel.blocks)
        for kernel in kernels:
            is_known = learnt_all or self._learn_blocks(kernel.blocks)
            code = _join([self._blocks[block] for block in kernel.blocks]) if is_known else None
            metadata = msgpack.packb(_sorted_keys(kernel.metadata))
            yield Encoded(kernel.name, code or self._whole(kernel), kernel.descriptor, metadata)

    def _learn_blocks(self, texts: Iterable[str]) -> bool:
        new = dict.fromkeys(text for text in texts if text not in self._blocks)
        drafts = {text: draft for text in new if (draft := self._draft(text.split("\n")))}
        if not self._learn(text for draft in drafts.values() for text in draft.unknown.values()):
            return False
        self._blocks |= {text: self._finish(draft) for text, draft in drafts.items()}
        return len(drafts) == len(new)

    def _draft(self, lines: list[str]) -> _Draft | None:
        draft = _Draft(lines, list(map(self._known.get, lines)), {}, {}, {})
        for row in [row for row, piece in enumerate(draft.pieces) if piece is None]:
            text = lines[row].partition("//")[0].strip()
            if not text or lines[row] == PRELOAD_PADDING:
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

    def _finish(self, draft: _Draft) -> _Block:
        known, (lines, pieces, unknown, labels, branches) = self._known, draft
        for row, text in unknown.items():
            pieces[row] = known[text]
            if row not in branches:
                known[lines[row]] = known[text]
        if pads := PRELOAD_PADDING in lines:
            row = lines.index(PRELOAD_PADDING)
            missing = -sum(map(len, pieces[:row])) % PRELOAD_ENTRY
            pieces[row] = struct.pack("<I", S_NOP) * (missing // 4)
        ends = list(accumulate(map(len, pieces)))
        places = {label: ends[row] for label, row in labels.items()}
        return _Block(b"".join(pieces), places, {ends[row]: label for row, label in branches.items()}, pads)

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
        """Ask the library first. It may be an older LLVM than the assembler, and refuse more."""
        if library and (data := inprocess.assemble(library, source, self._target)):
            return data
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


def _join(blocks: list[_Block]) -> bytes | None:
    """Fill in each branch's distance, which counts words from the instruction after it."""
    code, places, branches = bytearray(), dict[str, int](), list[tuple[int, str]]()
    for piece, labels, own_branches, must_be_first in blocks:
        start = len(code)
        if must_be_first and start:
            return None
        for label, place in labels.items():
            if label in places:
                return None
            places[label] = start + place
        for end, label in own_branches.items():
            branches.append((start + end, label))
        code += piece
    for end, label in branches:
        if label not in places or not -(1 << 15) <= (words := (places[label] - end) // 4) < 1 << 15:
            return None
        struct.pack_into("<h", code, end - 4, words)
    return bytes(code)


def _sorted_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted_keys(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_sorted_keys(item) for item in value]
    return value
