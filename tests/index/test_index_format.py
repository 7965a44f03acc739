import json
import random
import struct
import subprocess
import sys
import zlib

import pytest

import subtile
from subtile.contract.kernel import Tiling
from subtile.index import INDEX_FILE, InvalidIndex, read_index
from tests.synthetic import encode_index, entry, sweep, write_index


def varied():
    tiled = entry(tiled_b=True, mfma=(32, 32, 16), a="f16", prefer_for=[(1, 2, 3), (1, 2, 3, 80), (4, 5, 6)])
    return [
        *sweep(50, layouts=("TN", "NT")),
        tiled._replace(info=tiled.info._replace(tiling_b=Tiling(16, 4, 8)), libraries=('naïve "lib"', "z")),
        entry(
            mfma="none", fragments=(("epilogue", "my frag.py:clamp"),), subtile_count_a=1, source_swap=True
        ),
    ]


def split(data):
    """An index's directory and tables, read as docs/index-format.md describes and with none of our code."""
    magic, version, checksum, size = struct.unpack_from("<8sIII", data)
    assert (magic, version, checksum) == (b"SUBTILE\0", 1, zlib.crc32(data[16:]))
    directory = json.loads(zlib.decompress(data[20 : 20 + size]))
    tables = []
    for record in directory["tables"]:
        table = zlib.decompress(data[20 + size + record["offset"] :][: record["size"]])
        (head,) = struct.unpack_from("<I", table)
        assert head % 4 == 0
        tables.append((json.loads(table[4 : 4 + head]), table[4 + head :]))
    return directory, tables


def with_columns(data, change):
    directory, [(columns, codes)] = split(data)
    change(columns)
    head = json.dumps(columns).encode()
    stream = zlib.compress(struct.pack("<I", len(head)) + head + codes)
    directory["tables"][0]["size"] = len(stream)
    packed = zlib.compress(json.dumps(directory).encode())
    content = struct.pack("<I", len(packed)) + packed + stream
    return struct.pack("<8sII", b"SUBTILE\0", 1, zlib.crc32(content)) + content


def opened(folder, data):
    (folder / INDEX_FILE).write_bytes(data)
    return read_index(folder)


def test_every_field_survives(tmp_path):
    entries = varied()
    write_index(tmp_path, "gfx950", entries)
    index = read_index(tmp_path, "gfx950")
    assert sorted(index, key=lambda found: found.name) == sorted(entries, key=lambda found: found.name)
    assert len(index) == len(entries)
    assert all(index.find(known.name) == known for known in entries)
    assert index.find("gemm_absent") is None
    assert [path.name for path in tmp_path.iterdir()] == [INDEX_FILE]


def test_bytes_do_not_depend_on_order():
    entries = varied()
    shuffled = [
        known._replace(prefer_for=known.prefer_for[::-1], libraries=known.libraries[::-1])
        for known in random.Random(1).sample(entries, len(entries))
    ]
    assert encode_index("gfx950", entries) == encode_index("gfx950", shuffled)


def test_a_reader_written_from_the_docs_finds_every_kernel():
    entries = varied()
    directory, tables = split(encode_index("gfx950", entries))
    found = set()
    for record, (columns, codes) in zip(directory["tables"], tables, strict=True):
        for row in range(record["rows"]):
            cells = {
                name: column["values"][
                    struct.unpack_from("<I", codes, column["codes"] + 4 * row)[0] if "codes" in column else 0
                ]
                for name, column in columns.items()
            }
            digest = directory["code_objects"][cells["code_object"]]
            found.add((cells["name"], tuple(cells["solution.tile"]), cells["resources.threads"], digest))
    assert found == {
        (e.name, e.info.solution.tuning.tile, e.info.resources.threads, e.digest) for e in entries
    }


def test_ten_thousand_solutions_take_under_100_bytes_each():
    assert len(encode_index("gfx950", sweep(10_000))) < 100 * 10_000


def test_a_lookup_inflates_only_its_own_table(tmp_path, monkeypatch):
    write_index(tmp_path, "gfx950", sweep(40, layouts=("TN", "NN", "NT", "TT")))
    library = subtile.Library.open(tmp_path)
    inflated, decompress = [], zlib.decompress
    monkeypatch.setattr(zlib, "decompress", lambda data: inflated.append(data) or decompress(data))
    library.select(512, 512, 512, a="bf16", layout="NT")
    assert len(inflated) == 1


def test_any_damaged_byte_or_truncation_is_refused(tmp_path):
    data = encode_index("gfx950", [entry()])
    for place in range(len(data)):
        for damaged in (data[:place], data[:place] + bytes([data[place] ^ 0x41]) + data[place + 1 :]):
            with pytest.raises(InvalidIndex, match=INDEX_FILE):
                opened(tmp_path, damaged)


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    data = encode_index("gfx950", [entry()])
    with pytest.raises(InvalidIndex, match=r"version 2.*upgrade"):
        opened(tmp_path, data[:8] + struct.pack("<I", 2) + data[12:])


@pytest.mark.parametrize("column", ["solution.sparsity", "limits.n_multiple"])
def test_an_unknown_key_or_limit_is_never_ignored(tmp_path, column):
    data = with_columns(encode_index("gfx950", [entry()]), lambda c: c.update({column: {"values": [2]}}))
    with pytest.raises(InvalidIndex, match="newer subtile"):
        list(opened(tmp_path, data))


def test_an_unknown_descriptive_column_is_ignored(tmp_path):
    data = with_columns(encode_index("gfx950", [entry()]), lambda c: c.update({"notes": {"values": ["x"]}}))
    assert list(opened(tmp_path, data)) == [entry()]


def test_a_missing_column_is_damage(tmp_path):
    data = with_columns(encode_index("gfx950", [entry()]), lambda columns: columns.pop("limits.span_a"))
    with pytest.raises(InvalidIndex, match="damaged"):
        list(opened(tmp_path, data))


def test_an_index_for_another_target_is_refused(tmp_path):
    write_index(tmp_path, "gfx950", [entry()])
    with pytest.raises(InvalidIndex, match="for gfx950, not gfx942"):
        read_index(tmp_path, "gfx942")


def test_code_objects_are_checked_against_their_digests(tmp_path):
    write_index(tmp_path, "gfx950", [entry()])
    index = read_index(tmp_path)
    with pytest.raises(InvalidIndex, match=r"cannot read the code object .*kernels\.co"):
        index.load_code_object("kernels.co")
    (tmp_path / "kernels.co").write_bytes(b"something else")
    with pytest.raises(InvalidIndex, match="from another build"):
        index.load_code_object("kernels.co")
    (tmp_path / "kernels.co").write_bytes(b"kernels.co")
    assert index.load_code_object("kernels.co") == b"kernels.co"


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([entry(), entry()], "twice"),
        ([entry(target="gfx942")], "is for gfx942"),
        ([entry(), entry(layout="NN")._replace(digest="0")], "two digests"),
    ],
)
def test_inconsistent_entries_are_not_written(entries, message):
    with pytest.raises(ValueError, match=message):
        encode_index("gfx950", entries)


def test_the_build_side_imports_no_numpy():
    code = "import sys, subtile, subtile.index, subtile.contract.tiled; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
