from argparse import ArgumentParser, Namespace
from math import inf

from subtile.base.errors import SubtileError
from subtile.build.cache import Cache
from subtile.build.options import parse_size
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    common.add_folders(parser)
    add("--cache", metavar="DIR_OR_URL", help="this shared cache, instead of the project's own")
    add("--trim", type=parse_size, metavar="SIZE", help="keep only the most recently used; 0 empties it")


def run(arguments: Namespace) -> None:
    cache = Cache(common.options_from(arguments))
    store = cache.shared if arguments.cache and cache.shared else cache.local
    try:
        usage = store.trim(inf if arguments.trim is None else arguments.trim)
    except Exception as error:  # each remote file system has errors of its own
        raise SubtileError(f"cannot use the cache {store.location}: {error}") from error
    holds = f"{usage.entries:,} entries, {usage.size / 2**20:.1f} MiB"
    print(f"{store.location}: {holds}; {usage.removed:,} removed")
