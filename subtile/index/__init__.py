"""The file that tells the runtime which kernels a target's folder holds. See docs/index-format.md."""

from subtile.index.format import FORMAT_VERSION, INDEX_FILE, Entry, InvalidIndex, digest
from subtile.index.reader import Index, Table, read_index
from subtile.index.writer import encode_index, write_index

__all__ = [
    "FORMAT_VERSION",
    "INDEX_FILE",
    "Entry",
    "Index",
    "InvalidIndex",
    "Table",
    "digest",
    "encode_index",
    "read_index",
    "write_index",
]
