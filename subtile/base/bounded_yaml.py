"""YAML's parser events, from a file that may be huge, endless or built to expand.

A few aliases make a small file stand for an enormous value, and whatever later walks or prints that value
runs out of memory or stack. So every limit here counts an alias as all that it stands for. Readers build
their own values from the events, which is several times faster than a stock loader.
"""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from subtile.base.errors import SubtileError

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STARTS = (yaml.SequenceStartEvent, yaml.MappingStartEvent)
_ENDS = (yaml.SequenceEndEvent, yaml.MappingEndEvent)
_TABS = "YAML is indented with spaces, not tabs"
_HINTS = {
    "\t": _TABS,
    "\N{NO-BREAK SPACE}": "this line or the one before has a no-break space",
    "```": "remove the Markdown fence",
}
WORDS: dict[str, bool | None] = {  # what these plain scalars stand for
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("", "~", "null"), None),
}


class YamlLimits(NamedTuple):
    subject: str  # as messages name the file: "a spec"
    mebibytes: int  # of the file, and of its text with every alias written out
    depth: int
    values: int  # keys too


class YamlError(SubtileError):
    def __init__(self, line: int, rule: str) -> None:
        super().__init__(line, rule)
        self.line, self.rule = line, rule

    def __str__(self) -> str:
        return f"line {self.line}: {self.rule}"


def bounded_events(data: bytes, limits: YamlLimits) -> Iterator[Any]:
    """Yield the events of each document's values. Every alias among them has a complete anchor before it."""
    if len(data) > limits.mebibytes << 20:
        raise YamlError(1, f"{limits.subject} holds at most {limits.mebibytes} MiB: split it")
    try:
        yield from _counted(iter(_LOADER(data).get_event, None), limits)
    except yaml.MarkedYAMLError as error:
        raise _explained(error, data) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(data.count(b"\n", 0, error.position) + 1, f"not UTF-8 text: {error.reason}") from None


def _counted(events: Iterator[Any], limits: YamlLimits) -> Iterator[Any]:
    anchors: dict[str, tuple[int, int, int]] = {}  # the values, characters and levels that each stands for
    unfinished: list[tuple[Any, int, int, int]] = []  # a start event, and the three counts before it
    values = characters = deepest = 0  # `deepest` is the lowest level reached in the innermost collection
    most_values, most_characters = limits.values, limits.mebibytes << 20
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            values, characters = values + 1, characters + len(event.value)
            if event.anchor:
                anchors[event.anchor] = 1, len(event.value), 0
        elif kind in _STARTS:
            anchors.pop(event.anchor, None)
            unfinished.append((event, values, characters, deepest))
            values, deepest = values + 1, len(unfinished)
        elif kind in _ENDS:
            start, values_before, characters_before, deepest_before = unfinished.pop()
            if start.anchor:
                levels = deepest - len(unfinished)
                anchors[start.anchor] = values - values_before, characters - characters_before, levels
            deepest = max(deepest, deepest_before)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _at(event, f"the alias *{event.anchor[:60]} has no complete anchor before it")
            more_values, more_characters, levels = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
            deepest = max(deepest, len(unfinished) + levels)
        else:
            continue
        if deepest > limits.depth or values > most_values or characters > most_characters:
            if deepest > limits.depth:
                rule = f"nests at most {limits.depth} deep"
            elif values > most_values:
                rule = f"holds at most {most_values:,} keys and values"
            else:
                rule = f"holds at most {limits.mebibytes} MiB of text"
            raise _at(event, f"{limits.subject} {rule}, with its aliases written out")
        yield event


def _at(event: Any, rule: str) -> YamlError:
    return YamlError(event.start_mark.line + 1, rule)


def _explained(error: yaml.MarkedYAMLError, data: bytes) -> YamlError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    text = data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig", "replace")
    nearby = text.splitlines()[max(line - 2, 0) : line]
    if nearby and nearby[-1].lstrip(" ").startswith("\t"):
        return YamlError(line, f"this line starts with a tab: {_TABS}")
    started = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f", {error.context}{started}" if error.context else ""
    hints = "".join(f"; {hint}" for sign, hint in _HINTS.items() if sign in "".join(nearby))
    return YamlError(line, f"not valid YAML: {error.problem}{context}{hints}")
