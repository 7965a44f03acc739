"""Logic YAML as plain values.

These files run to tens of megabytes. Building values straight from the parser's events is several times
faster than a stock loader, and can stop early in a file that nests without end.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from subtile.base.errors import SubtileError

_MAX_DEPTH = 16
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "~": None, "": None}


def read_yaml(data: bytes) -> Any:
    try:
        events, anchors = yaml.parse(data, _LOADER), dict[str, Any]()
        roots = [_value(event, events, anchors, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SubtileError(f"line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise SubtileError(f"not UTF-8 text: {error.reason}") from None
    documents = [root for root in roots if root is not None]
    if len(documents) != 1:
        raise SubtileError(f"a logic file holds one YAML document, not {len(documents)}")
    return documents[0]


def _value(event: Any, events: Iterator[Any], anchors: dict[str, Any], depth: int) -> Any:
    kind = type(event)
    value: Any
    if kind is yaml.ScalarEvent:
        value = event.value if event.style else _plain_scalar(event.value)
    elif kind is yaml.AliasEvent:
        if event.anchor not in anchors:
            raise _fault(event, f"the alias *{event.anchor} has no complete anchor before it")
        return anchors[event.anchor]
    elif depth > _MAX_DEPTH:
        raise _fault(event, f"a logic file nests at most {_MAX_DEPTH} deep")
    elif kind is yaml.SequenceStartEvent:
        value = []
        while type(item := next(events)) is not yaml.SequenceEndEvent:
            value.append(_value(item, events, anchors, depth + 1))
    else:
        value = {}
        while type(key := next(events)) is not yaml.MappingEndEvent:
            if type(key) is not yaml.ScalarEvent or key.value == "<<":
                raise _fault(key, "a logic file has only plain keys, and no merges")
            value[key.value] = _value(next(events), events, anchors, depth + 1)
    if event.anchor:
        anchors[event.anchor] = value
    return value


@lru_cache(maxsize=4096)
def _plain_scalar(text: str) -> str | int | bool | None:
    """Floats stay text: the only ones are measured speeds, which specs do not keep."""
    return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text.lower(), text)


def _fault(event: Any, rule: str) -> SubtileError:
    return SubtileError(f"line {event.start_mark.line + 1}: {rule}")
