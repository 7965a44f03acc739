"""The file that tells the runtime which kernels a target's folder holds. See docs/index-format.md."""

from subtile.index.format import FORMAT_VERSION, INDEX_FILE, Entry, InvalidIndex, digest
from subtile.index.reader import Index, read_index

__all__ = ["FORMAT_VERSION", "INDEX_FILE", "Entry", "Index", "InvalidIndex", "digest", "read_index"]
