"""The kinds of value that a spec's keys take. Each knows its rule, its nearest value and its JSON Schema."""

import difflib
import posixpath
import re
from collections.abc import Iterable
from typing import Any

from pydantic_core import CoreSchema, core_schema

from subtile.contract.keys import spell

AUTO = "auto"  # asks for the derived value, as leaving the key out does


class BadValue(ValueError):
    def __init__(self, rule: str, nearest: str | None = None) -> None:
        super().__init__(rule)
        self.rule, self.nearest = rule, nearest


def nearest_word(word: str, choices: Iterable[str]) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower()[:64], folded, n=1, cutoff=0.5)
    return folded[matches[0]] if matches else None


def describe(value: Any) -> str:
    """Write a value as an error quotes it."""
    if value is None:
        return "an empty value"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    text = str(value).lower() if isinstance(value, bool) else ascii(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


class ValueReader:
    """Annotates a pydantic field. `words` stand for values of their own beside the kind's."""

    def __init__(self, words: dict[str, Any] | None = None) -> None:
        self.words = words or {}
        self._folded = {word.lower(): value for word, value in self.words.items()}

    def parse(self, value: Any) -> Any:
        raise NotImplementedError

    def schema(self) -> dict[str, Any]:
        raise NotImplementedError

    def refuse(self, value: Any, wanted: str, nearest: str | None = None) -> BadValue:
        words = "".join(f" or `{word}`" for word in self.words)
        nearest = nearest or (nearest_word(value, self.words) if isinstance(value, str) else None)
        return BadValue(f"expected {wanted}{words}, not {describe(value)}", nearest)

    def inside_project(self, value: Any, path: str) -> str:
        path = posixpath.normpath(path.replace("\\", "/"))
        if f"{path}/".startswith(("/", "../")) or ":" in path:
            raise self.refuse(value, "a path inside the project, relative to its top folder")
        return path

    def __get_pydantic_core_schema__(self, *_: Any) -> CoreSchema:
        def validate(value: Any) -> Any:
            word = value.strip().lower() if isinstance(value, str) else ""
            return self._folded[word] if word in self._folded else self.parse(value)

        return core_schema.no_info_plain_validator_function(validate)

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        return {"anyOf": [self.schema(), {"enum": list(self.words)}]} if self.words else self.schema()


class Choice(ValueReader):
    def __init__(self, choices: Iterable[str], words: dict[str, Any] | None = None) -> None:
        super().__init__(words)
        self.choices = {choice.lower(): choice for choice in choices}

    def parse(self, value: Any) -> str:
        word = value.strip().lower() if isinstance(value, str) else "none" if not value else ""
        if isinstance(value, str) and word in self.choices:
            return self.choices[word]
        nearest = nearest_word(_OTHER_NAMES.get(word, word), self.choices.values())
        raise self.refuse(value, f"one of {', '.join(self.choices.values())}", nearest)

    def schema(self) -> dict[str, Any]:
        return {"enum": list(self.choices.values())}


# Only for suggestions: by spelling alone, `fp16` is as near to `bf16` as to `f16`.
_OTHER_NAMES = {
    **dict.fromkeys(("fp16", "half", "float16"), "f16"),
    **dict.fromkeys(("fp32", "float", "float32"), "f32"),
    "bfloat16": "bf16",
    "tf32": "xf32",
    "f8": "fp8",
    "swish": "silu",
}


class Count(ValueReader):
    def __init__(self, least: int, most: int, words: dict[str, Any] | None = None) -> None:
        super().__init__(words)
        self.least, self.most = least, most

    def parse(self, value: Any) -> int:
        if type(value) is int and self.least <= value <= self.most:
            return value
        number = (
            re.fullmatch(r"(-?[0-9]{1,20})(\.[0-9]*)?", str(value)) if isinstance(value, int | str) else None
        )
        nearest = str(min(max(int(number[1]), self.least), self.most)) if number else None
        if number and int(number[1]) > self.most and None in self.words.values():
            nearest = AUTO  # the bound of a derived count is far past what any hardware takes
        raise self.refuse(value, f"an integer from {self.least} to {self.most}", nearest)

    def schema(self) -> dict[str, Any]:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}


class Flag(ValueReader):
    def parse(self, value: Any) -> bool:
        if isinstance(value, bool):
            return value
        word = {"0": "false", "1": "true"}.get(str(value), str(value))
        raise self.refuse(value, "true or false", nearest_word(word, ("true", "false")))

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}


class Dimensions(ValueReader):
    def __init__(self, form: str, most: int, words: dict[str, Any] | None = None) -> None:
        super().__init__(words)
        self.form, self.rank, self.most = form, form.count("x") + 1, most
        self._pattern = re.compile(r"\s*[xX\u00d7]\s*".join([r"([0-9]{1,20})"] * self.rank))

    def parse(self, value: Any) -> tuple[int, ...]:
        text = value.strip() if isinstance(value, str) else ""
        if not (match := self._pattern.fullmatch(text)):
            numbers = re.findall(r"[0-9]{1,20}", text)
            raise self.refuse(value, self.form, "x".join(numbers) if len(numbers) == self.rank else None)
        sizes = tuple(map(int, match.groups()))
        allowed = tuple(min(max(size, 1), self.most) for size in sizes)
        if sizes != allowed:
            raise self.refuse(value, f"{self.form} with each size from 1 to {self.most}", None)
        return sizes

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "pattern": f"^{'x'.join(['[1-9][0-9]*'] * self.rank)}$"}


class Matching(ValueReader):
    def __init__(self, pattern: str, form: str, words: dict[str, Any] | None = None) -> None:
        super().__init__(words)
        self.pattern, self.form = pattern, form

    def parse(self, value: Any) -> str:
        text = (
            re.sub(r"(?<=[0-9]) *[x\u00d7] *", "x", value.strip().lower()) if isinstance(value, str) else ""
        )
        if re.fullmatch(self.pattern, text):
            return text
        raise self.refuse(value, self.form)

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "pattern": f"^{self.pattern}$"}


class Function(ValueReader):
    """A Python function in the project, as `path/to/file.py:name`."""

    def parse(self, value: Any) -> str:
        path, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
        if not (path.endswith(".py") and path.isprintable() and name.isidentifier()):
            raise self.refuse(value, "path/to/file.py:function")
        return f"{self.inside_project(value, path)}:{name}"

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "pattern": r"^.+\.py:\w+$"}


class OneOrMore:
    """Annotates a tuple field that a spec may also give as a single value."""

    def __init__(self, may_be_empty: bool = False) -> None:
        self.may_be_empty = may_be_empty

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._as_tuple, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: Any) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many["items"], many | {"minItems": 0 if self.may_be_empty else 1}]}

    def _as_tuple(self, value: Any) -> tuple[Any, ...]:
        if value == [] and not self.may_be_empty:
            raise BadValue("expected at least one value, not an empty list")
        return tuple(value) if isinstance(value, list) else (value,)


def as_shape(value: Any) -> str | None:
    """`128x128x64` for someone who wrote `[128, 128, 64]`."""
    if isinstance(value, list) and len(value) in (2, 3) and all(type(item) is int for item in value):
        return spell(tuple(value))
    return None
