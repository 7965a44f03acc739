"""A long spec as several short ones, found without parsing it, so that an edit reparses only one of them.

Each has the file's other keys and some of its entries. A wrong cut leaves text that is not valid YAML, and
the caller then reads the file whole.
"""

import re
from typing import NamedTuple
from zlib import crc32

_WORTH_SPLITTING = 16 << 10  # bytes
_LARGEST = 8 << 20  # the reader refuses a longer file, and must see it whole to do so
_MEAN_EXCERPT = 8 << 10
_KEY = rb"""["']?solutions["']?[ \t]*:"""
_BLOCK_LIST = re.compile(rb"^" + _KEY + rb"(?:[ \t\r]*(?:#.*)?\n)+( *-)\s", re.MULTILINE | re.IGNORECASE)
_AFTER_BLOCK_LIST = re.compile(rb"\n(?:[^\s#-]|---)")
_FLOW_LIST = re.compile(_KEY + rb"\s*\[\s*\{", re.IGNORECASE)
_BETWEEN_MAPPINGS = re.compile(rb"\}\s*,\s*\{")
_END_OF_FLOW_LIST = re.compile(rb"\}\s*,?\s*\]")
_ANCHOR = re.compile(rb"&\S")


class Excerpt(NamedTuple):
    whole: bytes
    list_start: int
    start: int
    end: int
    list_end: int

    def text(self, *, same_lines: bool = False) -> bytes:
        """With `same_lines`, everything is on the line that it has in the whole file."""
        whole, left_out = self.whole, ((self.list_start, self.start), (self.end, self.list_end))
        before, after = (b"\n" * whole.count(b"\n", *span) if same_lines else b"" for span in left_out)
        entries = whole[self.start : self.end]
        return b"".join([whole[: self.list_start], before, entries, after, whole[self.list_end :]])


def unsplit(data: bytes) -> Excerpt:
    return Excerpt(data, 0, 0, len(data), len(data))


def split(data: bytes) -> list[Excerpt]:
    """An entry's own text decides whether a cut follows it, so an edit moves no other cut."""
    found = _WORTH_SPLITTING <= len(data) <= _LARGEST and (_block_list(data) or _flow_list(data))
    if not found:
        return [unsplit(data)]
    start, end, separator, kept = found
    if _ANCHOR.search(data, start, end) or len(data) - (end - start) > _WORTH_SPLITTING:
        return [unsplit(data)]
    cuts, position = [start], start
    for entry in data[start:end].split(separator)[:-1]:
        position += len(entry) + len(separator)
        if crc32(entry) % _MEAN_EXCERPT < len(entry):
            cuts.append(position - len(separator) + kept)
    return [Excerpt(data, start, *span, end) for span in zip(cuts, [*cuts[1:], end], strict=True)]


def _block_list(data: bytes) -> tuple[int, int, bytes, int] | None:
    """Where the entries start and end, what separates them, and how much of that is the earlier one's."""
    if not (match := _BLOCK_LIST.search(data, 0, _WORTH_SPLITTING)):
        return None
    after = _AFTER_BLOCK_LIST.search(data, match.end())
    return match.start(1), after.start() + 1 if after else len(data), b"\n" + match[1] + b" ", 1


def _flow_list(data: bytes) -> tuple[int, int, bytes, int] | None:
    """The same for JSON and its like. A comment could hide a separator, so there may be none."""
    match = _FLOW_LIST.search(data, 0, _WORTH_SPLITTING)
    between = match and _BETWEEN_MAPPINGS.search(data, match.end())
    if not (match and between) or b"#" in data[data.rfind(b"\n", 0, match.start()) + 1 :]:
        return None
    end = _END_OF_FLOW_LIST.search(data, data.rfind(between[0]))
    return end and (match.end() - 1, end.start() + 1, between[0], len(between[0]) - 1)
