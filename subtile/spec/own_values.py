"""The kinds of value that bring a user's own kernel or templates."""

import re
from typing import Any

from subtile.base.expressions import GRAMMAR, normalised
from subtile.contract.keys import LARGEST
from subtile.contract.own_kernel import FIXED_VALUES, WAIVABLE, OwnLimits
from subtile.contract.own_launch import MOST_BYTES
from subtile.spec.values import BadValue, Choice, Count, Dimensions, ValueReader, nearest_word

_EXPRESSION = {"type": ["string", "integer"]}
_LIMITS = {
    **{name: Count(1, LARGEST) for name in OwnLimits._fields if name.endswith("_multiple")},
    **{name: Count(1, 2 * LARGEST) for name in OwnLimits._fields if name.startswith("span_")},
    **{name: Count(only, only) for name, only in FIXED_VALUES.items()},
    "min_k": Count(0, LARGEST),
    "max_bytes": Count(1 << 26, 1 << 40),  # the least holds the verifier's ordinary problems
}


class Text(ValueReader):
    def __init__(self, pattern: str, wanted: str) -> None:
        super().__init__()
        self.pattern, self.wanted = pattern, wanted

    def parse(self, value: Any) -> str:
        text = str(value).strip() if type(value) in (str, int) else ""
        if not re.fullmatch(self.pattern, text, re.ASCII):
            raise self.refuse(value, self.wanted)
        return text

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "pattern": f"^{self.pattern}$"}


class ProjectPath(ValueReader):
    def parse(self, value: Any) -> str:
        if not (isinstance(value, str) and value.isprintable()):
            raise self.refuse(value, "a path")
        if (path := self.inside_project(value, value.strip())).partition("/")[0] in (".", "out"):
            raise self.refuse(value, "a path outside out/, whose files a build replaces: copy it from there")
        return path

    def schema(self) -> dict[str, Any]:
        return {"type": "string"}


class Arguments(ValueReader):
    def parse(self, value: Any) -> tuple[tuple[int | None, str], ...]:
        if not (isinstance(value, list | dict) and value):
            raise self.refuse(value, "a list of arguments, or a mapping from their offsets")
        if isinstance(value, list):
            return tuple((None, _expression(self, each)) for each in value)
        placed = {self._offset(offset): _expression(self, each) for offset, each in value.items()}
        if len(placed) < len(value):
            raise BadValue("an offset is given twice")
        return tuple(sorted(placed.items()))

    def _offset(self, value: Any) -> int:
        text = str(value).lower()
        offset = int(text, 0) if re.fullmatch(r"0|[1-9][0-9]{0,5}|0x[0-9a-f]{1,5}", text) else MOST_BYTES
        if offset % 4 or offset >= MOST_BYTES:
            raise self.refuse(value, f"an offset that is a multiple of 4, under {MOST_BYTES}")
        return offset

    def schema(self) -> dict[str, Any]:
        return {"type": ["array", "object"], "items": _EXPRESSION, "additionalProperties": _EXPRESSION}


class Workgroups(ValueReader):
    def parse(self, value: Any) -> tuple[str, ...]:
        sides = value if isinstance(value, list) else [value]
        if not 1 <= len(sides) <= 3:
            raise self.refuse(value, "one to three counts of workgroups")
        return *(_expression(self, each) for each in sides), *("1",) * (3 - len(sides))

    def schema(self) -> dict[str, Any]:
        return {"type": ["array", "string"], "items": _EXPRESSION, "minItems": 1, "maxItems": 3}


class StatedLimits(ValueReader):
    def parse(self, value: Any) -> tuple[tuple[str, int], ...]:
        if not isinstance(value, dict):
            raise self.refuse(value, f"a mapping with some of {', '.join(_LIMITS)}")
        stated = {}
        for name, number in value.items():
            if name not in _LIMITS:
                raise self.refuse(name, f"one of {', '.join(_LIMITS)}", nearest_word(name, _LIMITS))
            try:
                stated[name] = _LIMITS[name].parse(number)
            except BadValue as error:
                raise BadValue(f"{name}: {error.rule}", error.nearest) from None
        return tuple(sorted(stated.items() - OwnLimits._field_defaults.items()))

    def schema(self) -> dict[str, Any]:
        properties = {name: count.schema() for name, count in _LIMITS.items()}
        return {"type": "object", "properties": properties, "additionalProperties": False}


class Waivers(ValueReader):
    _RULE = Choice(WAIVABLE)

    def parse(self, value: Any) -> tuple[str, ...]:
        return tuple(sorted(set(map(self._RULE.parse, value if isinstance(value, list) else [value]))))

    def schema(self) -> dict[str, Any]:
        return {"anyOf": [self._RULE.schema(), {"type": "array", "items": self._RULE.schema()}]}


def _expression(reader: ValueReader, value: Any) -> str:
    try:
        return normalised(str(value))
    except ValueError:
        raise reader.refuse(value, GRAMMAR) from None


# A list of the first kind is a sweep, and a list of the second is one value.
SWEPT: dict[str, ValueReader] = {
    "source": ProjectPath(),
    "templates": ProjectPath(),
    "symbol": Text(r"[\w.$]{1,4096}", "a kernel's symbol"),
    "label": Text(r"[A-Za-z0-9]\w{0,39}", "a word of up to 40 letters, digits and `_`"),
    "tiling_a": Dimensions("ROWSxGROUPSxRUN", LARGEST),
    "tiling_b": Dimensions("ROWSxGROUPSxRUN", LARGEST),
}
WHOLE: dict[str, ValueReader] = {
    "arguments": Arguments(),
    "grid": Workgroups(),
    "limits": StatedLimits(),
    "dynamic_lds": Count(0, 1 << 20),
    "waive": Waivers(),
}
