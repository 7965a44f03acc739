"""Remove what builds made, and nothing else."""

import shutil
from contextlib import suppress

from subtile.build.options import Options
from subtile.build.session import Session


def clean(options: Options, only: tuple[str, ...] = ()) -> None:
    """Remove everything but a shared cache, or `only` the outputs whose names start so."""
    out = options.out_folder
    if not out.is_dir():
        return
    with Session(options) as session:
        session.outputs.remove([name for name in session.ledger.files if name.startswith(only or "")])
        if only:
            return
        session.cache.local.trim(0)
        session.ledger.save()  # so that closing has nothing to add
        shutil.rmtree(options.state_folder)
    for folder in (out / "cache", out):
        with suppress(OSError):
            folder.rmdir()
