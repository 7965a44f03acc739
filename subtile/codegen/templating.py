"""Renders Jinja templates to instructions.

What a fragment returns never becomes text: `{{ fragment() }}` leaves a mark, and the instructions are put
back in its place. Only the lines that a template spells out are parsed, each text once.
"""

import re
import traceback
from collections.abc import Mapping
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any

import jinja2

from subtile.base.errors import SubtileError
from subtile.codegen.labels import LabelScopes
from subtile.codegen.mainloop.global_reads import Prefetch
from subtile.codegen.mainloop.local_reads import Reader
from subtile.codegen.template_files import template_name
from subtile.geometry.pipeline import Fill
from subtile.isa import Comment, Instruction, Item, Label
from subtile.isa.parser import ParseError, Parser, parse

_MARK = "\x01"
_ITEM_TYPES = frozenset({Instruction, Label, Comment})
_JINJA_TAG = re.compile(r"{{.*?}}|{%.*?%}|{#.*?#}")


class TemplateError(SubtileError):
    """A template, or something that it called, is at fault."""


class Templates:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._environment = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: (texts[name], name, None) if name in texts else None),
            undefined=jinja2.StrictUndefined,
            finalize=self._mark,
            auto_reload=False,
            keep_trailing_newline=True,
        )
        self._environment.globals = {"range": range, "heading": heading}
        self._fragments: list[Any] = []
        self.fill = lru_cache(maxsize=1024)(self._fill)
        self.read_subtile = lru_cache(maxsize=16384)(self._read_subtile)

    def render(self, name: str, /, **context: Any) -> list[Item]:
        outer, self._fragments = self._fragments, []
        try:
            return _assemble(
                self._environment.get_template(name).render(context).split(_MARK), self._fragments
            )
        except TemplateError:
            raise
        except Exception as error:
            raise TemplateError(f"templates/{self._place(name, error)}: {_describe(error)}") from error
        finally:
            self._fragments = outer

    def _fill(self, prefetch: Prefetch, buffer: int, route: Fill) -> list[Item]:
        """One operand's loads for one tile, by its tag's template."""
        operand = prefetch.source.operand
        assert operand.lds
        return self.render(
            template_name("global_read", operand.lds.global_subtiles.tag),
            operand=operand.name.upper(),
            groups=prefetch.groups(),
            fetch=lambda group: self.render(
                template_name("fill", route.value), loads=prefetch, group=group, buffer=buffer
            ),
        )

    def _read_subtile(
        self, reader: Reader, tile: int, step: int, buffer: int, places: tuple[int, ...]
    ) -> list[Item]:
        """One local-read subtile, by its tag's template. `places` has the registers for each of its steps."""
        read = partial(_read_step, reader, tile, step, buffer, places)
        return self.render(template_name("local_read", reader.route.local_subtiles.tag), read=read)

    def _mark(self, value: Any) -> Any:
        if isinstance(value, (Instruction, Label, Comment)):
            value = (value,)
        if isinstance(value, (MethodType, FunctionType, partial)):
            raise SubtileError("this is a function; call it, with ( )")
        if not isinstance(value, (tuple, list)) or not _ITEM_TYPES.issuperset(map(type, value)):
            return value
        self._fragments.append(value)
        return f"{_MARK}{len(self._fragments) - 1}{_MARK}"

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


def _read_step(
    reader: Reader, tile: int, first_step: int, buffer: int, places: tuple[int, ...], step: int
) -> Any:
    return reader.fragment(tile, first_step + step, buffer, places[step])


def _assemble(pieces: list[str], fragments: list[Any]) -> list[Item]:
    """Pieces are text and a fragment's number by turns."""
    texts = pieces[::2]
    parser = Parser().parse if any(".set" in text or ".macro" in text for text in texts) else _parse_once
    items: list[Item] = [*parser(texts[0])]
    scopes = LabelScopes()
    for number, text in zip(pieces[1::2], texts[1:], strict=True):
        items += scopes.place(fragments[int(number)])
        if not text.isspace():
            items += parser(text)
    return items


_parse_once = lru_cache(maxsize=4096)(parse)


def _describe(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no template {error.name}"
    plain = isinstance(error, (SubtileError, jinja2.TemplateError))
    return str(getattr(error, "message", None) or error) if plain else f"{type(error).__name__}: {error}"
