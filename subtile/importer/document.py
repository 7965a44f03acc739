"""Logic YAML as plain values.

These files run to tens of megabytes, nearly all of it solution keys that the importer never reads. Those are
cut from the text first, and the values are built straight from the parser's events.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import yaml

from subtile.base.bounded_yaml import WORDS, YamlError, YamlLimits, bounded_events
from subtile.base.errors import SubtileError

LIMITS = YamlLimits("a logic file", mebibytes=256, depth=16, values=5_000_000)

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
# Where the solutions start and end, in the list form and in the mapping form. Tensile writes no other layout.
_SOLUTION_LISTS = (
    (re.compile(rb"\n- (?=- \w+:)"), re.compile(rb"\n[^\s#]"), b"  "),
    (re.compile(rb"\nSolutions:\r?\n(?=- \w+:)"), re.compile(rb"\n[^\s#-]"), b""),
)
_MOST_CUTS = 1_000_000  # bounds the memory that cutting takes; keys after that are parsed


def read_yaml(data: bytes) -> Any:
    events, anchors = bounded_events(data, LIMITS), dict[str, Any]()
    documents = [root for event in events if (root := _value(event, events, anchors)) is not None]
    if len(documents) != 1:
        raise SubtileError(f"a logic file holds one YAML document, not {len(documents)}")
    return documents[0]


def without_unread_keys(data: bytes, unread: str) -> bytes:
    """Blank the lines of the solutions' keys that match the pattern `unread`, so that line numbers hold.

    This only saves time. A key that holds an anchor stays, and so does all of a file with another layout.
    """
    for opening, closing, margin in _SOLUTION_LISTS:
        if not (start := opening.search(data)):
            continue
        end = closing.search(data, start.end())
        first, last = start.end(), end.start() if end else len(data)
        solutions = data[first:last]
        if re.search(rb"\n%b-(?! \w+:)" % margin, solutions):
            break  # a solution in braces may have several keys on a line
        cut = _runs_of(unread, margin).sub(lambda run: b"\n" * run[0].count(b"\n"), solutions, _MOST_CUTS)
        return data[:first] + cut + data[last:]
    return data


def _runs_of(keys: str, margin: bytes) -> re.Pattern[bytes]:
    """Match a run of whole keys, each with the lines of its value."""
    line = rb"\n%b  " % margin
    key = rb"%b(?:%b):[^\n&]*+" % (line, keys.encode())
    further_lines = rb"(?:%b[ -][^\n&]*+)*+" % line
    next_key = rb"(?=%b\w|\n%b- )" % (line, margin)
    return re.compile(rb"(?:%b%b%b){1,512}" % (key, further_lines, next_key))


def _value(event: Any, events: Iterator[Any], anchors: dict[str, Any]) -> Any:
    kind = type(event)
    value: Any
    if kind is yaml.ScalarEvent:
        value = event.value if event.style else _plain_scalar(event.value)
    elif kind is yaml.AliasEvent:
        return anchors[event.anchor]
    elif kind is yaml.SequenceStartEvent:
        value = []
        while type(item := next(events)) is not yaml.SequenceEndEvent:
            value.append(_value(item, events, anchors))
    else:
        value = {}
        while type(key := next(events)) is not yaml.MappingEndEvent:
            if "\N{NO-BREAK SPACE}" in getattr(key, "value", ""):
                raise YamlError(key.start_mark.line + 1, "this line has a no-break space")
            if type(key) is not yaml.ScalarEvent or key.value == "<<" or key.anchor:
                raise YamlError(key.start_mark.line + 1, "a logic file has only plain keys, and no merges")
            value[key.value] = _value(next(events), events, anchors)
    if event.anchor:
        anchors[event.anchor] = value
    return value


@lru_cache(maxsize=4096)
def _plain_scalar(text: str) -> str | int | bool | None:
    """Floats stay text: the only ones are measured speeds, which specs do not keep."""
    return int(text) if _INTEGER.fullmatch(text) else WORDS.get(text.lower(), text)
