"""Assembly text to instructions, for the lines of a template and for fragments given as text.

It reads what rocisa prints too: symbolic registers such as `v[vgprName+1]`, `acc[0:3]`, halves such as
`v1.h`, both comment styles, and the directives in `directives`.

One modifier is ours, and never reaches the assembler. `lds_buffer:N` says which of the pipeline's LDS buffers
an access touches, so that only that buffer's barriers wait for it:

    buffer_load_dwordx4 v8, s[44:47], s86 offen lds lds_buffer:1
    ds_read_b128 v[16:19], v9 offset:512 lds_buffer:0
"""

import re
from collections.abc import Iterator, Mapping

from subtile.isa.directives import COMMA, OUTSIDE_BRACKETS, Expander, ParseError, Statement, split_statements
from subtile.isa.expressions import evaluate
from subtile.isa.instruction import Comment, Instruction, Item, Label, Modified, Operand, op
from subtile.isa.opcodes import Trait, effects_of
from subtile.isa.registers import (
    MAX_BUFFERS,
    SPECIAL,
    UNNAMED_LDS,
    IsaError,
    Register,
    lds_filled,
    lds_read,
    register,
)

__all__ = ["ParseError", "Parser", "parse"]

_REGISTER = re.compile(r"(v|s|acc|a)(?:(\d+)|\[([^\]:]+)(?::([^\]]+))?\])", re.ASCII)
_MODIFIED = re.compile(r"((?:-|\||abs\(|neg\(|sext\()*)(.+?)((?:\.[lh])?[)|]*)")
_FLOAT = re.compile(r"-?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", re.ASCII)
_FLAGS = "offen|idxen|lds|gds|glc|slc|dlc|sc0|sc1|nt|clamp|row_mirror|row_half_mirror"
_MODIFIER = re.compile(rf"(?:^|[\s,]+)(?=\w+\s*:|(?:{_FLAGS})\b){OUTSIDE_BRACKETS}")
_NAMED_VALUE = re.compile(r"(BYTE|WORD)_\d|DWORD|(UNUSED|TH|SCOPE|MATRIX)_[A-Z_\d]+|swizzle\([\w\",]+\)")
_COUNTER = re.compile(r"(vm|lgkm|exp)cnt\s*\(((?:[^()]|\([^()]*\))*)\)[\s,&]*")
_DEPENDENCY = re.compile(r"depctr_(\w+)\s*\(([^()]*)\)[\s,&]*")
# The fields of RDNA's wait for ALU results: (lowest bit, largest value). The largest waits for nothing.
_DEPENDENCIES = {
    **{"va_vdst": (12, 15), "va_sdst": (9, 7), "va_ssrc": (8, 1), "hold_cnt": (7, 1)},
    **{"vm_vsrc": (2, 7), "va_vcc": (1, 1), "sa_sdst": (0, 1)},
}
_NO_COMMA = re.compile(r"^(exec|exec_lo|null)\s+(?=[^\s,])")  # LLVM does without one, and so does rocisa
_LONGEST_STATEMENT = 1000
_BUFFER = "lds_buffer:"
_HINTS = ("s_delay_alu", "s_clause")  # these affect only speed, and what the passes insert would undo them


def parse(text: str, symbols: Mapping[str, int] | None = None, label_prefix: str = "") -> list[Item]:
    """Parse `text`. Its labels get `label_prefix`, so that a fragment can be placed twice."""
    return Parser(symbols, label_prefix).parse(text)


class Parser:
    """Keeps symbols and macros from one piece of text to the next.

    Uncommented instructions get `note`, and LDS accesses that name no buffer get `lds_buffer`.
    """

    def __init__(
        self,
        symbols: Mapping[str, int] | None = None,
        label_prefix: str = "",
        note: str = "",
        lds_buffer: int | None = None,
    ) -> None:
        self._expander = Expander(symbols or {})
        self._label_prefix, self._note, self._lds_buffer = label_prefix, note, lds_buffer

    def parse(self, text: str) -> list[Item]:
        return [item for _, item in self.numbered(text)]

    def numbered(self, text: str) -> Iterator[tuple[int, Item]]:
        """Give each item with its line."""
        for statement in self._expander.expand(split_statements(text)):
            try:
                yield statement.line, self._item(statement)
            except IsaError as error:
                raise ParseError(statement, error) from None

    def _item(self, statement: Statement) -> Item:
        word, rest = statement.words
        if not word:
            return Comment(f"  // {statement.note}")
        if word.endswith(":"):
            return self._label(word[:-1])
        if word.lower() in _HINTS:
            return Comment(f"  // {word.lower()} is left out")
        if len(rest) > _LONGEST_STATEMENT:
            raise IsaError(f"an instruction may be at most {_LONGEST_STATEMENT} characters long")
        return self._instruction(word.lower(), rest, statement.note or self._note)

    def _instruction(self, mnemonic: str, text: str, note: str) -> Instruction:
        if mnemonic == "s_waitcnt":
            return op.s_waitcnt(mods=self._counts(text), note=note)
        if mnemonic in ("s_wait_alu", "s_waitcnt_depctr") and _DEPENDENCY.match(text):
            return op[mnemonic](hex(self._dependencies(text)), note=note)
        if effects_of(mnemonic).traits & Trait.BRANCH:
            return op[mnemonic](self._label(text), note=note)
        listed, *modifiers = _MODIFIER.split(_NO_COMMA.sub(r"\1, ", text))
        operands = [self._operand(part.strip()) for part in COMMA.split(listed)] if listed else []
        spelled = list(map(self._modifier, modifiers))
        buffers = [
            int(each.removeprefix(_BUFFER)) for each in spelled if re.fullmatch(rf"{_BUFFER}-?\d+", each)
        ]
        mods = " ".join(each for each in spelled if not each.startswith(_BUFFER))
        instruction = op[mnemonic](*operands, mods=mods, note=note)
        if not buffers and self._lds_buffer is not None and instruction.pending & UNNAMED_LDS:
            buffers = [] if instruction.traits & Trait.BYPASSES_LDS else [self._lds_buffer]
        if buffers:
            return op[mnemonic](*operands, mods=mods, note=note, lds=_tokens(instruction, buffers))
        return instruction

    def _label(self, name: str) -> Label:
        if not re.fullmatch(r"[.\w$]+", name, re.ASCII):
            raise IsaError("a label has only letters, digits, `_`, `.` and `$`")
        return Label(self._label_prefix + re.sub(r"\W", "_", name.removeprefix(".L")))

    def _counts(self, text: str) -> str:
        """Spell the counters by name, whether they were given so or packed into one number."""
        if _COUNTER.match(text) and not _COUNTER.sub("", text):
            counts = {name: self._number(value) for name, value in _COUNTER.findall(text)}
        elif (bits := self._number(text)) in range(1 << 16):
            counts = {"vm": bits & 0xF | bits >> 14 << 4, "lgkm": bits >> 8 & 0xF}
        else:
            raise IsaError("the counts take 16 bits")
        return " ".join(f"{name}cnt({count})" for name, count in counts.items())

    def _dependencies(self, text: str) -> int:
        given = {name: self._number(value) for name, value in _DEPENDENCY.findall(text)}
        if _DEPENDENCY.sub("", text) or given.keys() - _DEPENDENCIES.keys():
            raise IsaError(f"write depctr_FIELD(count), where the fields are {', '.join(_DEPENDENCIES)}")
        for name, count in given.items():
            if not 0 <= count <= _DEPENDENCIES[name][1]:
                raise IsaError(f"{name} counts from 0 to {_DEPENDENCIES[name][1]}")
        return sum(given.get(name, most) << bit for name, (bit, most) in _DEPENDENCIES.items())

    def _modifier(self, text: str) -> str:
        """Give a modifier one spelling, so that the checks on offsets and traits cannot miss it."""
        name, colon, value = (part.strip() for part in text.partition(":"))
        if name == "gds" or not name.isidentifier():
            raise IsaError(f"`{name}` is not a modifier of these GPUs")
        if not colon:
            return name
        if value.startswith("[") and value.endswith("]"):
            return f"{name}:[{','.join(str(self._number(each)) for each in value[1:-1].split(','))}]"
        packed = "".join(value.split())
        return f"{name}:{packed if _NAMED_VALUE.fullmatch(packed) else self._number(value)}"

    def _operand(self, text: str) -> Operand:
        if not text:
            raise IsaError("an operand is missing")
        if found := self._register(text):
            return found
        if text in ("off", "null") or _FLOAT.fullmatch(text):
            return text
        parts = _MODIFIED.fullmatch(text)
        if parts and (found := self._register(parts[2].strip())):
            return Modified(found, parts[1] + found.text + parts[3])
        return self._number(text)

    def _register(self, text: str) -> Register | None:
        if text in SPECIAL:
            return SPECIAL[text]
        if not (match := _REGISTER.fullmatch(text)):
            return None
        first = int(match[2]) if match[2] else self._number(match[3])
        last = self._number(match[4]) if match[4] else first
        return register(match[1][0], first, last - first + 1)

    def _number(self, text: str) -> int:
        return evaluate(text, self._expander.symbols)


def _tokens(access: Instruction, buffers: list[int]) -> int:
    """Turn buffers into tokens. A barrier that names a buffer waits for its reads and its writes."""
    is_barrier = access.traits & Trait.BARRIER
    if not (is_barrier or access.traits & (Trait.DS | Trait.TO_LDS)):
        raise IsaError("only an LDS access or a barrier can name an LDS buffer")
    if not all(0 <= buffer < MAX_BUFFERS for buffer in buffers):
        raise IsaError(f"LDS buffers are numbered 0 to {MAX_BUFFERS - 1}")
    kinds = (lds_filled, lds_read) if is_barrier else (lds_read,) if access.writes else (lds_filled,)
    return sum(token(buffer) for token in kinds for buffer in set(buffers))
