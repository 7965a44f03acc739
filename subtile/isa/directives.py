"""The directives that rocisa prints: `.set`, `.macro`, `.if` and `.align`.

They are carried out here and never reach the assembler, because the passes must see every instruction.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from subtile.isa.expressions import evaluate
from subtile.isa.registers import IsaError

MOST_STATEMENTS = 100_000
_DEEPEST_MACRO = 20  # as in LLVM
_COMMENT = re.compile(r"(?://|;)([^\n]*)|/\*(.*?)(\*/|\Z)", re.DOTALL)
_LABEL = re.compile(r"[.\w$]+:", re.ASCII)
_PARAMETER = re.compile(r"(\w+)(?::req)?(?:\s*=\s*([^\s,]+))?")
_ALIGNMENTS = (".align", ".balign", ".p2align")
OUTSIDE_BRACKETS = r"(?![^\[(]*[\])])"
COMMA = re.compile(f",{OUTSIDE_BRACKETS}")


class Statement(NamedTuple):
    line: int
    code: str  # a label with its colon, an instruction, a directive or nothing
    note: str

    @property
    def words(self) -> tuple[str, str]:
        """The first word, and the rest."""
        first, rest, *_ = *self.code.split(None, 1), "", ""
        return first, rest


class ParseError(IsaError):
    def __init__(self, statement: Statement, problem: object) -> None:
        super().__init__(f"`{statement.code}`: {problem}")
        self.statement = statement


class _Macro(NamedTuple):
    defaults: dict[str, str]  # for every parameter, in order
    body: list[Statement]


def split_statements(text: str) -> Iterator[Statement]:
    marked = _COMMENT.sub(_mark_comment, "\n".join(text.splitlines()))
    for number, line in enumerate(marked.split("\n"), 1):
        code, _, note = line.partition("\0")
        code, note = code.strip(), " ".join(note.replace("\0", " ").split())
        while label := _LABEL.match(code):
            yield Statement(number, label[0], "")
            code = code[label.end() :].lstrip()
        if code or note:
            yield Statement(number, code, note)


def _mark_comment(comment: re.Match[str]) -> str:
    """Start each line of a comment with a NUL. A block comment that code follows on its line is dropped."""
    if comment[1] is not None:
        return "\0" + comment[1]
    if not comment[3]:
        line = comment.string.count("\n", 0, comment.start()) + 1
        raise ParseError(Statement(line, "/*", ""), "the comment is never closed")
    lines = ["\0" + line for line in comment[2].split("\n")]
    rest_of_line = comment.string[comment.end() :].partition("\n")[0].strip()
    if rest_of_line and not rest_of_line.startswith(("//", ";")):
        lines[-1] = " "
    return "\n".join(lines)


class Expander:
    """Keeps symbols and macros from one piece of text to the next."""

    def __init__(self, symbols: Mapping[str, int]) -> None:
        self.symbols = dict(symbols)
        self._macros: dict[str, _Macro] = {}
        self._statements = self._calls = 0

    def expand(self, statements: Iterator[Statement], depth: int = 0) -> Iterator[Statement]:
        """Yield all but the directives. Symbols have the values of the statement that was last yielded."""
        for statement in statements:
            try:
                replacement = self._carry_out(statement, statements, depth)
            except ParseError:
                raise
            except IsaError as error:
                raise ParseError(statement, error) from None
            if replacement is None:
                yield statement
            else:
                yield from self.expand(iter(replacement), depth + 1)

    def _carry_out(
        self, statement: Statement, rest: Iterator[Statement], depth: int
    ) -> list[Statement] | None:
        """Give what takes the statement's place, or None if it stays."""
        self._statements += 1
        if self._statements > MOST_STATEMENTS:
            raise IsaError(f"the text comes to more than {MOST_STATEMENTS} lines")
        if depth > 2 * _DEEPEST_MACRO:
            raise IsaError("macros and conditions are nested too deeply")
        word, text = statement.words
        if word in self._macros:
            return self._call(self._macros[word], text, statement.line)
        if not word.startswith(".") or word.endswith(":"):
            return None
        if word == ".if":
            return self._choose(statement, _take_until(".endif", statement, rest))
        if word == ".macro":
            self._define(text, _take_until(".endm", statement, rest))
        elif word == ".set":
            self._set(text)
        elif word not in _ALIGNMENTS:  # these affect only speed, and inserted nops would undo them
            raise IsaError("only .set, .macro ... .endm, .if ... .endif and .align may be used here")
        return []

    def _set(self, text: str) -> None:
        name, comma, value = (part.strip() for part in text.partition(","))
        if not (comma and name.isidentifier()):
            raise IsaError("write `.set name, value`")
        if value == "UNDEF":  # how TensileLite retires a name
            self.symbols.pop(name, None)
        else:
            self.symbols[name] = evaluate(value, self.symbols)

    def _choose(self, opening: Statement, body: list[Statement]) -> list[Statement]:
        arms: list[tuple[Statement, list[Statement]]] = [(opening, [])]
        depth = 0
        for statement in body:
            word = statement.words[0]
            depth += (word == ".if") - (word == ".endif")
            if not depth and word in (".elseif", ".else"):
                arms.append((statement, []))
            else:
                arms[-1][1].append(statement)
        for test, arm in arms:
            if test.code == ".else" or evaluate(test.words[1], self.symbols):
                return arm
        return []

    def _define(self, text: str, body: list[Statement]) -> None:
        parameters = _PARAMETER.findall(text)
        if not parameters:
            raise IsaError("the macro has no name")
        self._macros[parameters[0][0]] = _Macro(dict(parameters[1:]), body)

    def _call(self, macro: _Macro, text: str, line: int) -> list[Statement]:
        given = [argument.strip() for argument in COMMA.split(text)] if text else []
        values = macro.defaults | dict(zip(macro.defaults, given, strict=False))
        if len(given) > len(macro.defaults) or not all(values.values()):
            raise IsaError(f"the macro takes ({', '.join(macro.defaults)})")
        values |= {"()": "", "@": str(self._calls)}
        self._calls += 1

        def filled(code: str) -> str:
            return re.sub(r"\\(\w+|\(\)|@)", lambda use: values.get(use[1], use[0]), code)

        return [
            Statement(line, part.code, each.note)
            for each in macro.body
            for part in split_statements(filled(each.code))
        ]


def _take_until(end: str, opening: Statement, rest: Iterator[Statement]) -> list[Statement]:
    body: list[Statement] = []
    depth = 1
    for statement in rest:
        depth += (statement.words[0] == opening.words[0]) - (statement.words[0] == end)
        if not depth:
            return body
        body.append(statement)
    raise IsaError(f"it has no {end}")
