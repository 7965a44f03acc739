"""Renders Jinja templates to instructions.

Generated instructions never become text: `{{ fragment() }}` leaves a mark, and the instructions are put
back in its place. Only the lines that a template spells out are parsed, each line once.
"""

import re
import traceback
from collections.abc import Mapping, MutableMapping, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from subtile.base.errors import SubtileError
from subtile.codegen.labels import LabelScopes
from subtile.codegen.template_files import HOW_TO_UPGRADE, RENAMED, resolve, tag_templates
from subtile.codegen.template_lines import parse_lines
from subtile.isa import Comment, Instruction, Item, Label, Register
from subtile.isa.parser import ParseError, Parser

MARK = "\x01"
_ITEM_TYPES = frozenset({Instruction, Label, Comment})
_PRINTED = frozenset({Register, int, str})
_DIRECTIVE = re.compile(r"\.(?i:set|macro|if)")  # with one, as with `/*`, a line's meaning depends on others
_JINJA_TAG = re.compile(r"{{.*?}}|{%.*?%}|{#.*?#}")


class TemplateError(SubtileError):
    """A template, or something that it called, is at fault."""


class CompiledTemplates(jinja2.BytecodeCache):
    """Shares compiled templates between generators, since compiling takes longer than a kernel does."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        checksum, code = self._latest.get(bucket.key, ("", None))
        if checksum == bucket.checksum:
            bucket.code = code

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._latest[bucket.key] = bucket.checksum, bucket.code


class _Undefined(jinja2.StrictUndefined):
    """Names what is missing in the template's terms, and not by a class of ours."""

    def __init__(self, hint: str | None = None, name: Any = None, **others: Any) -> None:
        fate = f"now `{RENAMED[name]}`" if name in RENAMED else "not defined here"
        super().__init__(hint or f"`{name}` is {fate}. {HOW_TO_UPGRADE}", name=name, **others)


class _Environment(jinja2.Environment):
    opened: list[str]  # the templates of the renderings that are under way, outermost first

    def join_path(self, template: str, parent: str) -> str:
        self.opened.append(resolve(template, parent))
        return self.opened[-1]

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        return self.globals  # Jinja's own `ChainMap` is slow to copy, which every rendering does


class Templates:
    _compiled = CompiledTemplates()

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._environment = _Environment(
            loader=jinja2.FunctionLoader(lambda name: (texts[name], name, None) if name in texts else None),
            undefined=_Undefined,
            finalize=self._mark,
            auto_reload=False,
            cache_size=-1,
            bytecode_cache=self._compiled,
            keep_trailing_newline=True,
        )
        self._environment.globals = {"range": range, "heading": heading}
        self._opened = self._environment.opened = []
        self._fragments: list[Any] = []
        self._lds_buffer: int | None = None
        self.folders: dict[str, str] = {}  # of each template that is an entry's own

    def compile_all(self) -> None:
        for name in self._texts:
            self._environment.get_template(name)

    def of_tag(self, folder: str, tag: str) -> str:
        *own, otherwise = tag_templates(folder, tag)
        return next(filter(self._texts.__contains__, own), otherwise)

    def render(self, name: str, /, **context: Any) -> list[Item]:
        return self.render_for(None, name, **context)

    def render_for(self, lds_buffer: int | None, name: str, /, **context: Any) -> list[Item]:
        """Render a template whose LDS accesses touch `lds_buffer`, unless they name another."""
        outer, depth = (self._fragments, self._lds_buffer), len(self._opened)
        self._fragments, self._lds_buffer = [], lds_buffer
        self._opened.append(name)
        try:
            return self.items(self._environment.get_template(name).render(context))
        except TemplateError:
            raise
        except Exception as error:
            place = self._place(name, error)
            folder = self.folders.get(place.partition(":")[0], "templates")
            raise TemplateError(f"{folder}/{place}: {_describe(error)}") from error
        finally:
            self._fragments, self._lds_buffer = outer
            del self._opened[depth:]

    def items(self, text: str) -> list[Item]:
        """Parse rendered text, and put the instructions back in place of its marks."""
        pieces = text.split(MARK)  # text and a fragment's number by turns
        if "/*" in text or _DIRECTIVE.search(text):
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
        """Make a mark that stands for the items, in the template that is being rendered."""
        self._fragments.append(items)
        return f"{MARK}{len(self._fragments) - 1}{MARK}"

    def _mark(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PRINTED:
            return value
        if kind in _ITEM_TYPES:
            return self.as_text((value,))
        if kind in (tuple, list) and _ITEM_TYPES.issuperset(map(type, value)):
            return self.as_text(value) if value else ""
        if kind in (MethodType, FunctionType, partial):
            raise SubtileError("this is a function; call it, with ( )")
        return value

    def _place(self, name: str, error: Exception) -> str:
        if isinstance(error, jinja2.TemplateSyntaxError):
            return f"{error.name}:{error.lineno}"
        if isinstance(error, ParseError):
            return self._find(error.statement.code) or name
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._texts
        ]
        return f"{frames[-1].filename}:{frames[-1].lineno}" if frames else name

    def _find(self, code: str) -> str | None:
        """Find the line of the open templates that has most of this text, since rendering forgets it."""
        scores = {}
        for name in reversed(self._opened):
            for number, line in enumerate(self._texts.get(name, "").splitlines(), 1):
                parts = [part.strip() for part in _JINJA_TAG.split(line.partition("//")[0])]
                if code in line or (any(parts) and re.fullmatch(".*".join(map(re.escape, parts)), code)):
                    scores[f"{name}:{number}"] = -abs(len(code) - len("".join(parts)))
        return max(scores, key=scores.__getitem__, default=None)


def heading(title: str) -> Comment:
    return Comment(f"\n// ---- {' '.join(title.split())}")


def _describe(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        now = RENAMED.get(str(error.name))
        return f"there is no template {error.name}" + (f": it is now {now}. {HOW_TO_UPGRADE}" if now else "")
    if isinstance(error, RecursionError):
        return "these templates include or extend one another without end"
    if isinstance(error, TypeError):
        return f"TypeError: {str(error).rpartition('<locals>.')[2]}. {HOW_TO_UPGRADE}"
    plain = isinstance(error, (SubtileError, jinja2.TemplateError))
    return str(getattr(error, "message", None) or error) if plain else f"{type(error).__name__}: {error}"
