"""YAML as plain values with line numbers, within limits.

We build values from the parser's events, because a stock loader keeps the last of two equal keys,
reads `0x10` as sixteen, and cannot stop early in a huge or deeply nested file.
"""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

import yaml

from subtile.spec.problems import Problem, SpecError

MAX_BYTES = 8 << 20
MAX_DEPTH = 16
MAX_VALUES = 1_000_000  # with every alias written out

Location = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
_HINTS = {
    b"\t": "YAML is indented with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "this line or the one before has a no-break space",
    b"```": "remove the Markdown fence",
}
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("", "~", "null"), None),
}


@dataclass(slots=True)
class Node:
    value: Any  # a scalar, or a list or dict of values
    line: int
    size: int = 1
    lines: dict[str | int, tuple[int, "Node"]] = field(default_factory=dict)  # of each key or item

    def line_of(self, location: Location) -> int:
        """The line of the deepest key or item on this path that the file has."""
        node, line = self, self.line
        for step in location:
            if step not in node.lines:
                break
            line, node = node.lines[step]
        return line


def read_document(data: bytes, file: str) -> tuple[Node, list[Problem]]:
    """The file's root and its repeated keys. A file that cannot be read at all raises `SpecError`."""
    if len(data) > MAX_BYTES:
        raise SpecError([Problem(file, 1, "", f"a spec file holds at most {MAX_BYTES >> 20} MiB: split it")])
    try:
        reader = _Reader(data, file)
        return reader.document(), reader.problems
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        started = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        context = f", {error.context}{started}" if error.context else ""
        rule = f"not valid YAML: {error.problem}{context}"
        nearby = b"".join(data.splitlines()[max(line - 2, 0) : line])
        rule += "".join(f"; {hint}" for sign, hint in _HINTS.items() if sign in nearby)
        raise SpecError([Problem(file, line, "", rule)]) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise SpecError([Problem(file, line, "", f"not UTF-8 text: {error.reason}")]) from None


class _Reader:
    def __init__(self, data: bytes, file: str) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._events = yaml.parse(data, _LOADER)
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def document(self) -> Node:
        root = Node(None, 1)
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if node.value is not None and root.value is not None:
                    self._refuse(node.line, "a spec file holds one YAML document; this is a second")
                root = root if node.value is None else node
        return root

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(line, f"the alias *{event.anchor} has no complete anchor before it")
            self._count(self._anchors[event.anchor].size, line)
            return self._anchors[event.anchor]
        if event.tag:
            self._refuse(line, f"YAML tags such as {event.tag} are not used in specs")
        if depth > MAX_DEPTH:
            self._refuse(line, f"a spec nests at most {MAX_DEPTH} deep")
        before = self._values
        self._count(1, line)
        if isinstance(event, yaml.ScalarEvent):
            node = Node(event.value if event.style else _plain_scalar(event.value), line)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._sequence(line, depth + 1)
        else:
            node = self._mapping(line, depth + 1)
        node.size = self._values - before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, line: int, depth: int) -> Node:
        items = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.append(self._node(event, depth))
        lines: dict[str | int, tuple[int, Node]] = {i: (item.line, item) for i, item in enumerate(items)}
        return Node([item.value for item in items], line, lines=lines)

    def _mapping(self, line: int, depth: int) -> Node:
        own: dict[str | int, tuple[int, Node]] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key_line = event.start_mark.line + 1 if event.start_mark else line
            if not isinstance(event, yaml.ScalarEvent):
                self._refuse(key_line, "a key must be a word")
            key, item = event.value.lower(), self._node(next(self._events), depth)
            if key in own:
                rule = f"repeated key, first given on line {own[key][0]}"
                self.problems.append(Problem(self._file, key_line, key, rule))
            else:
                own[key] = key_line, item
        if "<<" in own:
            own = self._merged(*own.pop("<<")) | own
        return Node({key: item.value for key, (_, item) in own.items()}, line, lines=own)

    def _merged(self, line: int, node: Node) -> dict[str | int, tuple[int, Node]]:
        sources = [item for _, item in node.lines.values()] if isinstance(node.value, list) else [node]
        if not all(isinstance(source.value, dict) for source in sources):
            self._refuse(line, "`<<` merges a mapping or a list of mappings")
        return {key: item for source in reversed(sources) for key, item in source.lines.items()}

    def _count(self, values: int, line: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            self._refuse(line, f"a spec holds at most {MAX_VALUES:,} values, with its aliases written out")

    def _refuse(self, line: int, rule: str) -> NoReturn:
        raise SpecError([*self.problems, Problem(self._file, line, "", rule)])


def _plain_scalar(text: str) -> Any:
    return int(text) if _INTEGER.fullmatch(text) else _WORDS.get(text.lower(), text)
