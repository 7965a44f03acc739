"""What the index's writer and reader agree on.

An index holds a table per problem type, or several for a large one. They are compressed apart, so a
lookup inflates only what it needs.
A table is stored by column, each as its distinct values and a code per row: that compresses well, and
lets the runtime rank thousands of solutions without making an object for each.
"""

import hashlib
import struct
from typing import NamedTuple

from subtile.base.errors import SubtileError
from subtile.contract.kernel import KernelInfo, Preference

INDEX_FILE = "subtile.index"
MAGIC = b"SUBTILE\0"
FORMAT_VERSION = 1

PREAMBLE = struct.Struct("<8sII")  # magic, version, CRC-32 of all that follows
WORD = struct.Struct("<I")
TABLE_KEYS = ("a", "b", "d", "layout")
# Sizes with a number of compute units have a column of their own, as `prefer_for` holds only triples.
PREFER_FOR_UNITS = "prefer_for_units"
SPEED = "speed."  # starts the name of a column for each of the speed model's terms
SCHEDULE = "speed.schedule"


class InvalidIndex(SubtileError):
    """An index or one of its code objects is missing, damaged, too new or from another build."""


class Entry(NamedTuple):
    info: KernelInfo
    code_object: str  # a file beside the index
    digest: str  # of that whole file
    code_bytes: int  # this kernel's machine code
    prefer_for: tuple[Preference, ...] = ()
    libraries: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.info.solution.name


def digest(code_object: bytes) -> str:
    return hashlib.sha256(code_object).hexdigest()
