"""A generator that ends each instruction's comment with the file and line that it comes from.

Only a kernel that somebody asks about is rendered so. Comments pass through every pass, which therefore
know nothing of origins. An instruction that a template only places, as in `{{ multiply(iteration) }}`, has
that line. One that passes through several templates has all their lines, innermost first.
"""

import ast
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from subtile.base.user_code.recorder import SourceLoader
from subtile.codegen.generator import Generator
from subtile.codegen.labels import LabelScopes
from subtile.codegen.template_files import BUILTIN, builtin_texts
from subtile.codegen.templating import MARK, CompiledTemplates, Templates
from subtile.codegen.user_fragments import FragmentContext, UserFragments
from subtile.isa import Instruction, Item
from subtile.isa.parser import Parser

_BEFORE_PLACE = "\x02"
_FIRST_STAMP = 0xF0000  # Unicode's private characters, which filters such as `upper` leave alone
_STAMP = "[\U000f0000-\U0010fffd]"
_STAMPED: list[tuple[str, int]] = []  # the template and line of each stamp
_PLACEHOLDER = re.compile(r"\0|{[^{}]*}|%[-.\d]*[sdxfr]")


class Place(NamedTuple):
    file: str
    line: int = 0  # none, in a code object

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


def split_places(line: str) -> tuple[str, tuple[Place, ...]]:
    """Take the places off a line of a traced kernel."""
    text, *places = line.split(_BEFORE_PLACE)
    parts = (each.rpartition(":") for each in places)
    return text.rstrip().removesuffix("//").rstrip(), tuple(Place(file, int(row)) for file, _, row in parts)


def _placed(item: Item, place: Place | None) -> Item:
    if not (place and isinstance(item, Instruction) and item.text):
        return item
    placed = copy(item)
    placed.note += f"{_BEFORE_PLACE}{place}"
    placed.text += f"{'' if item.note else ' // '}{_BEFORE_PLACE}{place}"
    return placed


class _Stamps(Extension):
    """Puts a character that stands for its line before each line's text, and before each `{{ }}`."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        def stamp(line: int) -> str:
            if (place := (str(stream.name), line)) not in _STAMPED:
                _STAMPED.append(place)
            return chr(_FIRST_STAMP + _STAMPED.index(place))

        for token in stream:
            if token.type == "variable_begin":
                yield Token(token.lineno, "data", stamp(token.lineno))
            elif token.type == "data":
                lines = enumerate(token.value.split("\n"), token.lineno)
                stamped = (re.sub(r"(?=\S)", stamp(row), line, count=1) for row, line in lines)
                token = token._replace(value="\n".join(stamped))
            yield token


class TracedTemplates(Templates):
    _compiled = CompiledTemplates()

    def __init__(self, texts: Mapping[str, str]) -> None:
        super().__init__(texts)
        self._environment.add_extension(_Stamps)
        self._builtin = builtin_texts()

    def items(self, text: str) -> list[Item]:
        parser, scopes = Parser(lds_buffer=self._lds_buffer), LabelScopes()
        items: list[Item] = []
        place = None
        for position, piece in enumerate(text.split(MARK)):
            if position % 2:
                items += (_placed(each, place) for each in scopes.place(self._fragments[int(piece)]))
                continue
            places = []
            for line in piece.splitlines():
                indent = re.split(rf"(?!{_STAMP})\S", line, maxsplit=1)[0]
                places.append(self._last_place(indent) or place)
                place = self._last_place(line) or place
            numbered = parser.numbered(re.sub(_STAMP, "", piece))
            items += (_placed(each, places[row - 1]) for row, each in numbered)
        return items

    def _last_place(self, text: str) -> Place | None:
        for stamp in re.findall(_STAMP, text)[-1:]:
            name, line = _STAMPED[ord(stamp) - _FIRST_STAMP]
            if name.startswith(BUILTIN) or (name in self._builtin and BUILTIN + name not in self._texts):
                return Place(f"subtile/templates/{name.removeprefix(BUILTIN)}", line)
            return Place(f"{self.folders.get(name, 'templates')}/{name}", line)
        return None


class _Literal(NamedTuple):
    """One line of a string in a project's Python file."""

    place: Place
    pattern: re.Pattern[str]
    length: int  # without its placeholders
    statement: range  # the lines of the whole string


class TracedFragments(UserFragments):
    """An instruction comes from the line that built it or, if it was given as text, from the string."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        super().__init__(sources)
        self._literals: dict[str, list[_Literal]] = {}
        self._ran: set[Place] = set()
        self._built: dict[str, deque[Place]] = defaultdict(deque)  # by an instruction's text
        self._latest: Place | None = None

    def _items(self, parser: Parser, reference: str, context: FragmentContext) -> list[Item]:
        outer = sys.gettrace()
        self._built.clear()
        sys.settrace(self._trace)
        try:
            text = self._text(reference, context)
        finally:
            sys.settrace(outer)
        places = [self._latest]
        for line in text.splitlines():
            if built := self._built.get(line):
                places.append(built[0])
                built.rotate(-1)
            else:
                places.append(self._string_of(line.strip(), places[-1]) or self._latest)
        return [_placed(each, places[row]) for row, each in parser.numbered(text)]

    def _trace(self, frame: FrameType, event: str, result: Any) -> Any:
        path = frame.f_code.co_filename
        if not isinstance(frame.f_globals.get("__loader__"), SourceLoader):
            if event == "return" and isinstance(result, Instruction) and self._latest:
                self._built[result.text].append(self._latest)
            return self._trace if frame.f_code.co_qualname == "_builder.<locals>.build" else None
        file = path.removeprefix(f"{self._code.root}/")
        if file not in self._literals and Path(path).is_file():
            self._literals[file] = list(_literals(file, Path(path).read_bytes()))
        if event == "line":
            self._latest = Place(file, frame.f_lineno)
            self._ran.add(self._latest)
        return self._trace

    def _string_of(self, line: str, previous: Place | None) -> Place | None:
        """Of the strings that fit, take one that says most, then one that ran, then the next."""

        def rank(each: _Literal) -> tuple[int, bool, bool]:
            has_run = any(Place(each.place.file, row) in self._ran for row in each.statement)
            return each.length, has_run, not previous or each.place > previous

        fitting = (x for literals in self._literals.values() for x in literals if x.pattern.match(line))
        best = max(sorted(fitting, key=lambda each: each.place), key=rank, default=None)
        return best.place if best else None


class TracedGenerator(Generator):
    renderer, fragment_runner = TracedTemplates, TracedFragments


def _literals(file: str, source: bytes) -> Iterator[_Literal]:
    lines, waiting = source.decode(errors="replace").split("\n"), list[ast.AST]([ast.parse(source)])
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.JoinedStr):
            text = "".join(str(x.value) if isinstance(x, ast.Constant) else "\0" for x in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
        else:
            waiting += ast.iter_child_nodes(node)
            continue
        span, start = range(node.lineno, (node.end_lineno or node.lineno) + 1), node.lineno
        for parts in (_PLACEHOLDER.split(each.strip()) for each in text.split("\n")):
            if longest := max(parts, key=len).strip():
                row = next((row for row in range(start, span.stop) if longest in lines[row - 1]), start)
                pattern = re.compile(".*".join(map(re.escape, parts)))
                yield _Literal(Place(file, row), pattern, len("".join(parts)), span)
                start = min(row + 1, span[-1])
