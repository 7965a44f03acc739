"""A target's index, from tables that are kept between builds, so that an edit encodes only its own."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from subtile.build.generation import Generation
from subtile.build.manifest import Shard
from subtile.build.sources import code_digest
from subtile.build.storage import Shelf, digest, digest_bytes
from subtile.c_runtime.tables import BothTables, encode_for_both, join_for_both
from subtile.index import Entry

LARGEST_TABLE = 16  # shards
_MEAN_TABLE = 8

CodeObject = Callable[[Shard], tuple[str, str]]  # a shard's file name and digest


def encode(shards: list[Shard], generation: Generation, code_object: CodeObject, shelf: Shelf) -> bytes:
    """Encode the index of one target, given all its shards."""
    files = {shard: code_object(shard) for shard in shards}
    by_type: dict[tuple[str, ...], list[Shard]] = defaultdict(list)
    for shard in shards:
        for problem_type in shard.contents.tables:
            by_type[problem_type].append(shard)

    def entries(shard: Shard, problem_type: tuple[str, ...]) -> Iterator[Entry]:
        records = generation.records(shard)
        for each in shard.kernels:
            if each.summary.table == problem_type:
                size = records[each.name].code_bytes
                yield Entry(each.info, *files[shard], size, each.prefer_for, each.libraries)

    tables: dict[str, BothTables] = {}
    for problem_type in sorted(by_type):
        for group in _groups(by_type[problem_type]):
            key = digest(
                code_digest("indexer"), problem_type, [(files[s], s.contents.listing) for s in group]
            )
            table = shelf.get(key)
            if table is None:
                table = encode_for_both([entry for shard in group for entry in entries(shard, problem_type)])
                shelf.put(key, table)
            tables[key] = table
    shelf.keep_only(set(tables))
    return join_for_both(shards[0].target, dict(files.values()), list(tables.values()))


def _groups(shards: list[Shard]) -> Iterator[list[Shard]]:
    """Split a type's many shards into several tables, where the name of a shard's first kernel says so."""
    group: list[Shard] = []
    for shard in shards:
        group.append(shard)
        first = shard.names[0]
        is_cut = len(shards) > LARGEST_TABLE and int(digest_bytes(first.encode())[-8:], 16) % _MEAN_TABLE == 0
        if is_cut or len(group) == LARGEST_TABLE:
            yield group
            group = []
    if group:
        yield group
