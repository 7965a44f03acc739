"""Renders Jinja templates to instructions.

What a fragment returns never becomes text: `{{ fragment() }}` leaves a mark, and the instructions are put
back in its place. Only the lines that a template spells out are parsed, each line once.
"""

import re
import traceback
from collections.abc import Mapping, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from subtile.base.errors import SubtileError
from subtile.codegen.labels import LabelScopes
from subtile.codegen.template_lines import parse_lines
from subtile.isa import Comment, Instruction, Item, Label, Register
from subtile.isa.parser import ParseError, Parser

_MARK = "\x01"
_ITEM_TYPES = frozenset({Instruction, Label, Comment})
_PRINTED = frozenset({Register, int, str})
_SPANS_LINES = re.compile(r"\.(set|macro|if)|/\*", re.IGNORECASE)  # then a line's meaning depends on others
_JINJA_TAG = re.compile(r"{{.*?}}|{%.*?%}|{#.*?#}")


class TemplateError(SubtileError):
    """A template, or something that it called, is at fault."""


class _Compiled(jinja2.BytecodeCache):
    """Compiling the templates takes longer than generating a kernel, so all sets share what they can."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        checksum, code = self._latest.get(bucket.key, ("", None))
        if checksum == bucket.checksum:
            bucket.code = code

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._latest[bucket.key] = bucket.checksum, bucket.code


_COMPILED = _Compiled()


class Templates:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._environment = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: (texts[name], name, None) if name in texts else None),
            undefined=jinja2.StrictUndefined,
            finalize=self._mark,
            auto_reload=False,
            bytecode_cache=_COMPILED,
            keep_trailing_newline=True,
        )
        self._environment.globals = {"range": range, "heading": heading}
        self._fragments: list[Any] = []
        self._lds_buffer: int | None = None

    def render(self, name: str, /, **context: Any) -> list[Item]:
        return self.render_for(None, name, **context)

    def render_for(self, lds_buffer: int | None, name: str, /, **context: Any) -> list[Item]:
        """The LDS accesses that the template spells touch this buffer, unless they name another."""
        outer = self._fragments, self._lds_buffer
        self._fragments, self._lds_buffer = [], lds_buffer
        try:
            return self.items(self._environment.get_template(name).render(context))
        except TemplateError:
            raise
        except Exception as error:
            raise TemplateError(f"templates/{self._place(name, error)}: {_describe(error)}") from error
        finally:
            self._fragments, self._lds_buffer = outer

    def items(self, text: str) -> list[Item]:
        """What a piece of the template that is being rendered stands for."""
        pieces = text.split(_MARK)  # text and a fragment's number by turns
        if _SPANS_LINES.search(text):
            parse = Parser(lds_buffer=self._lds_buffer).parse
        else:
            parse = partial(parse_lines, self._lds_buffer)
        items, scopes = parse(pieces[0]), LabelScopes()
        for number, piece in zip(pieces[1::2], pieces[2::2], strict=True):
            items += scopes.place(self._fragments[int(number)])
            if not piece.isspace():
                items += parse(piece)
        return items

    def as_text(self, items: Sequence[Item]) -> str:
        """A mark that stands for the items, in the template that is being rendered."""
        self._fragments.append(items)
        return f"{_MARK}{len(self._fragments) - 1}{_MARK}"

    def _mark(self, value: Any) -> Any:
        if type(value) in _PRINTED:
            return value
        if isinstance(value, (Instruction, Label, Comment)):
            value = (value,)
        if isinstance(value, (MethodType, FunctionType, partial)):
            raise SubtileError("this is a function; call it, with ( )")
        if not isinstance(value, (tuple, list)) or not _ITEM_TYPES.issuperset(map(type, value)):
            return value
        return self.as_text(value)

    def _place(self, name: str, error: Exception) -> str:
        if isinstance(error, jinja2.TemplateSyntaxError):
            return f"{error.name}:{error.lineno}"
        if isinstance(error, ParseError):
            return self._find(name, error.statement.code) or name
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._texts
        ]
        return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else name

    def _find(self, name: str, code: str) -> str | None:
        """Rendering forgets where a line came from, so this looks for the one that has most of its text."""
        scores = {}
        for other in sorted(self._texts, key=lambda other: other != name):
            for number, line in enumerate(self._texts[other].splitlines(), 1):
                parts = [part.strip() for part in _JINJA_TAG.split(line.partition("//")[0])]
                if code in line or (any(parts) and re.fullmatch(".*".join(map(re.escape, parts)), code)):
                    scores[f"{other}:{number}"] = -abs(len(code) - len("".join(parts)))
        return max(scores, key=scores.__getitem__, default=None)


def heading(title: str) -> Comment:
    return Comment(f"\n// ---- {' '.join(title.split())}")


def _describe(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no template {error.name}"
    plain = isinstance(error, (SubtileError, jinja2.TemplateError))
    return str(getattr(error, "message", None) or error) if plain else f"{type(error).__name__}: {error}"
