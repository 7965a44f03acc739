"""Finding the kernels that a wheel of `subtile package` has installed."""

import sys
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.index.format import INDEX_FILE

INSTALLED_FOLDER = "subtile_kernels"  # on Python's path, with TARGET/WHEEL/ in it


def installed_library(target: str | None) -> Path | None:
    """Find the target's folder, or with no target the only one."""
    indexes = (x for top in reversed(sys.path) for x in Path(top, INSTALLED_FOLDER).glob(f"*/*/{INDEX_FILE}"))
    found = {x.parent.name: x.parent for x in indexes if target in (None, x.parents[1].name)}
    if len(found) > 1 and target:
        folders = " or ".join(sorted(map(str, found.values())))
        raise SubtileError(f"several wheels have kernels for {target}: uninstall one, or open {folders}")
    return found.popitem()[1] if len(found) == 1 else None
