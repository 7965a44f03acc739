"""Assembly text to instructions, for the lines of a template and for fragments given as text.

It reads what rocisa prints too: `.set` symbols, `v[vgprName+1]`, `acc[0:3]` and both comment styles.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping

from subtile.isa.instruction import Comment, Item, Label, Modified, Operand, op
from subtile.isa.opcodes import Trait, effects_of
from subtile.isa.registers import SPECIAL, IsaError, Register, register

_COMMENT = re.compile(r"(?://|;)([^\n]*)|/\*(.*?)\*/", re.DOTALL)
_LABEL = re.compile(r"([.\w$]+):(?!\S)")
_SET = re.compile(r"\.set\s+(\w+)\s*,(.+)")
_REGISTER = re.compile(r"(v|s|acc|a)(?:(\d+)|\[([^\]:]+)(?::([^\]]+))?\])")
_MODIFIED = re.compile(r"(-?(?:abs\(|neg\(|sext\(|\|)?)(.+?)([)|]?)")
_FLOAT = re.compile(r"-?\d+(\.\d*(e[-+]?\d+)?|e[-+]?\d+)")
_OUTSIDE_BRACKETS = r"(?![^\[(]*[\])])"
_MODIFIER = re.compile(
    rf"(?:^|[\s,]+)(?=\w+:|(?:offen|idxen|lds|glc|slc|sc0|sc1|nt|clamp|row_\w+)\b){_OUTSIDE_BRACKETS}"
)
_COMMA = re.compile(rf",{_OUTSIDE_BRACKETS}")
_NUMERIC_MODIFIER = re.compile(r"\b(offset[01]?):(?!swizzle)(\S+)")
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.LShift: lambda value, bits: value << min(bits, 64),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}


def parse(text: str, symbols: Mapping[str, int] | None = None, label_prefix: str = "") -> list[Item]:
    """The items of `text`. Its labels get `label_prefix`, so that a fragment can be placed twice."""
    return Parser(symbols, label_prefix).parse(text)


class Parser:
    """Keeps `.set` symbols from one piece of text to the next."""

    def __init__(self, symbols: Mapping[str, int] | None = None, label_prefix: str = "") -> None:
        self._symbols = dict(symbols or {})
        self._label_prefix = label_prefix

    def parse(self, text: str) -> list[Item]:
        items: list[Item] = []
        for line in _COMMENT.sub(_one_style, text).split("\n"):
            code, _, note = line.partition("\0")
            code, note = code.strip(), " ".join(note.replace("\0", " ").split())
            try:
                items += self._statement(code, note)
            except IsaError as error:
                raise IsaError(f"`{code}`: {error}") from None
        return items

    def _statement(self, code: str, note: str) -> list[Item]:
        if not code:
            return [Comment(f"  // {note}")] if note else []
        if label := _LABEL.match(code):
            return [self._label(label[1]), *self._statement(code[label.end() :].strip(), note)]
        if assignment := _SET.fullmatch(code):
            if assignment[2].strip() == "UNDEF":
                self._symbols.pop(assignment[1], None)
            else:
                self._symbols[assignment[1]] = self._number(assignment[2])
            return []
        if code.startswith("."):
            raise IsaError("`.set` is the only directive that a template or fragment may use")
        mnemonic, *rest = code.split(None, 1)
        mnemonic, text = mnemonic.lower(), "".join(rest)
        if mnemonic == "s_waitcnt":
            return [op.s_waitcnt(mods=text, note=note)]
        if effects_of(mnemonic).traits & Trait.BRANCH:
            return [op[mnemonic](self._label(text), note=note)]
        listed, *modifiers = _MODIFIER.split(text)
        operands = [self._operand(part.strip()) for part in _COMMA.split(listed) if part.strip()]
        mods = _NUMERIC_MODIFIER.sub(lambda m: f"{m[1]}:{self._number(m[2])}", " ".join(modifiers))
        if mnemonic == "s_nop" and len(operands) != 1:
            raise IsaError("s_nop takes one count")
        return [op[mnemonic](*operands, mods=mods, note=note)]

    def _label(self, name: str) -> Label:
        return Label(self._label_prefix + re.sub(r"\W", "_", name.removeprefix(".L")))

    def _operand(self, text: str) -> Operand:
        if found := self._register(text):
            return found
        if text == "off" or _FLOAT.fullmatch(text):
            return text
        parts = _MODIFIED.fullmatch(text)
        if parts and (found := self._register(parts[2])):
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
        try:
            return self._evaluate(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError, ZeroDivisionError):
            raise IsaError(f"`{text.strip()}` is neither a register nor a whole number") from None

    def _evaluate(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(value)):
                return value
            case ast.Name(id=name):
                if name not in self._symbols:
                    raise IsaError(f"no `.set` defines `{name}`")
                return self._symbols[name]
            case ast.BinOp(left=left, op=kind, right=right) if type(kind) in _OPERATORS:
                return _OPERATORS[type(kind)](self._evaluate(left), self._evaluate(right))
            case ast.UnaryOp(op=kind, operand=operand) if type(kind) in _OPERATORS:
                return _OPERATORS[type(kind)](self._evaluate(operand))
        raise ValueError


def _one_style(comment: re.Match[str]) -> str:
    """Marks each line of a comment with a NUL. Code may follow a block comment on its last line."""
    if comment[1] is not None:
        return "\0" + comment[1]
    rest_of_line = comment.string[comment.end() :].partition("\n")[0].strip()
    if rest_of_line and not rest_of_line.startswith(("//", ";")):
        return " "
    return "\0" + comment[2].replace("\n", "\n\0")
