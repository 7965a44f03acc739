"""YAML as plain values with line numbers, within limits.

We build values from the parser's events, because a stock loader keeps the last of two equal keys,
and reads `0x10` as sixteen.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from subtile.base.bounded_yaml import WORDS, YamlError, YamlLimits, bounded_events
from subtile.spec.problems import Mistake, SpecError

LIMITS = YamlLimits("a spec file", mebibytes=8, depth=16, values=2_000_000)

Location = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")


@dataclass(slots=True)
class Node:
    value: Any  # a scalar, or a list or dict of values
    line: int
    lines: dict[str | int, tuple[int, "Node"]] = field(default_factory=dict)  # of each key or item

    def line_of(self, location: Location) -> int:
        """Find the line of the deepest key or item on this path that the file has."""
        node, line = self, self.line
        for step in location:
            if step not in node.lines:
                break
            line, node = node.lines[step]
        return line


def read_document(data: bytes, file: str) -> tuple[Node, list[Mistake]]:
    """Read a file's root and its repeated keys. One that cannot be read at all raises `SpecError`."""
    reader = _Reader(data, file)
    try:
        return reader.document(), reader.problems
    except YamlError as error:
        raise SpecError([*reader.problems, Mistake(file, error.line, "", error.rule)]) from None


class _Reader:
    def __init__(self, data: bytes, file: str) -> None:
        self.problems: list[Mistake] = []
        self._file = file
        self._events = bounded_events(data, LIMITS)
        self._anchors: dict[str | None, Node] = {}

    def document(self) -> Node:
        root = Node(None, 1)
        for node in map(self._node, self._events):
            if node.value is not None and root.value is not None:
                raise YamlError(node.line, "a spec file holds one YAML document; this is a second")
            root = root if node.value is None else node
        return root

    def _node(self, event: Any) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            return self._anchors[event.anchor]
        if event.tag:
            raise YamlError(line, f"YAML tags such as {event.tag[:60]} are not used in specs")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value if event.style else _plain_scalar(event.value), line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(line)
        else:
            node = self._mapping(line)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, line: int) -> Node:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event))
        lines: dict[str | int, tuple[int, Node]] = {i: (item.line, item) for i, item in enumerate(items)}
        return Node([item.value for item in items], line, lines=lines)

    def _mapping(self, line: int) -> Node:
        own: dict[str | int, tuple[int, Node]] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key_line = event.start_mark.line + 1 if event.start_mark else line
            if not isinstance(event, yaml.ScalarEvent):
                raise YamlError(key_line, "a key must be a word")
            if event.anchor:
                self._node(event)  # for the aliases of it
            key, item = event.value.lower(), self._node(next(self._events))
            if key in own:
                rule = f"repeated key, first given on line {own[key][0]}"
                self.problems.append(Mistake(self._file, key_line, key, rule))
            else:
                own[key] = key_line, item
        if "<<" in own:
            own = self._merged(*own.pop("<<")) | own
        return Node({key: item.value for key, (_, item) in own.items()}, line, lines=own)

    def _merged(self, line: int, node: Node) -> dict[str | int, tuple[int, Node]]:
        sources = [item for _, item in node.lines.values()] if isinstance(node.value, list) else [node]
        if not all(isinstance(source.value, dict) for source in sources):
            raise YamlError(line, "`<<` merges a mapping or a list of mappings")
        return {key: item for source in reversed(sources) for key, item in source.lines.items()}


def _plain_scalar(text: str) -> Any:
    return int(text) if _INTEGER.fullmatch(text) else WORDS.get(text.lower(), text)
