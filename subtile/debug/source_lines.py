"""The lines of a user's own assembly, found by assembling it again with a label before and after each.

DWARF's table would give an included file's lines to the main file, and nothing of a macro's body.
"""

import re
from collections.abc import Iterator

from subtile.base.errors import SubtileError
from subtile.codegen.origins import Place
from subtile.debug.listings import DEFINITION, LABEL, Line
from subtile.emulator.operation import Instruction
from subtile.toolchain import Toolchain
from subtile.toolchain.sources import SourceFile, without_comments

_MARK = "subtile_line"
# The label's last number counts the macro calls so far, and so gives the labels' order.
_MACRO = f".macro {_MARK} number\n{_MARK}.\\number\\().\\@:\n.endm\n"
_MAKES_CODE = re.compile(
    r"\s*(?:[.\w$]+:\s*)?(?:[A-Za-z_\\]|\.(?:long|quad|byte|fill|p2align|b?align|incbin))"
)
_METADATA = re.compile(r"\.amdgpu_metadata.*?\.end_amdgpu_metadata", re.DOTALL)


def source_lines(
    source: SourceFile, symbol: str, target: str, toolchain: Toolchain, instructions: list[Instruction]
) -> list[Line]:
    """List a kernel's lines as the assembler met them. A code object gives its disassembly."""
    code = b"".join(each.encoding for each in instructions)
    try:
        marks = list(_marks(source, symbol, target, toolchain, code)) if source.text else []
    except SubtileError:
        marks = []
    lines, open_lines = list[Line](), list[Line]()
    marks.reverse()
    for instruction in instructions:
        while marks and marks[-1][0] <= instruction.address:
            address, line = marks.pop()
            if line is None:
                open_lines.pop()
                continue
            open_lines.append(line)
            if DEFINITION.match(line.text):
                lines.append(Line(line.text))
            elif address >= 0 and (label := LABEL.match(line.text)):
                lines.append(Line(label[0]))
        written = re.sub(rf"^{LABEL.pattern}", "", open_lines[-1].text) if open_lines else ""
        is_spelt = re.match(r"\s*[A-Za-z][^\\]*$", written)
        places = tuple(line.places[0] for line in reversed(open_lines)) or (Place(source.path),)
        lines.append(
            Line(f"  {written.strip() if is_spelt else instruction.text}", instruction.address, places)
        )
    return lines


def _marks(
    source: SourceFile, symbol: str, target: str, toolchain: Toolchain, code: bytes
) -> Iterator[tuple[int, Line | None]]:
    """Give the address at which each line starts, and with None those at which the latest ends."""
    lines: list[Line | None] = [None]
    plain = {name: without_comments(data) for name, data in source.files.items()}
    binary = {name for text in plain.values() for name in re.findall(r'\.incbin\s*"(?:.*/)?(.*?)"', text)}
    files = dict(source.files)
    for name in (name for name in files if name.rpartition("/")[2] not in binary):
        marked = [_MACRO * (name == source.path)]
        outside = _METADATA.sub(lambda block: "\n" * block[0].count("\n"), plain[name])
        versions = (text.split("\n") for text in (files[name].decode(errors="replace"), plain[name], outside))
        for number, (written, statement, kept) in enumerate(zip(*versions, strict=True), 1):
            if _MAKES_CODE.match(kept) or LABEL.match(kept) or DEFINITION.match(kept):
                has_block_comment = "/*" in written or "*/" in written
                text = statement if has_block_comment else written
                if not re.match(r"\s*[.\w$]+:\s*\.(?:macro|rept|irp|if|else|end|amd)", kept):
                    statement = f"{_MARK} {len(lines)}\n{statement}\n{_MARK} 0"
                    lines.append(Line(text.rstrip(), None, (Place(name, number),)))
            marked.append(statement)
        files[name] = "\n".join(marked).encode()
    elf = source._replace(files=files).code_object(target, toolchain)
    if symbol in elf.symbols and elf.data.startswith(code, start := elf.symbols[symbol].offset):
        text = elf.section(".text")
        assert text
        labels = (each for name, each in elf.symbols.items() if name.startswith(f"{_MARK}."))
        for label in sorted(labels, key=lambda each: int(each.name.rpartition(".")[2])):
            is_code = text.offset <= label.offset <= text.offset + text.size
            yield label.offset - start if is_code else -1, lines[int(label.name.split(".")[1])]
