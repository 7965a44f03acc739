import os
import threading
from typing import ClassVar

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from subtile.base.errors import SubtileError
from subtile.build.cache import FolderStore, UrlStore
from subtile.build.storage import digest
from subtile.cli import main
from tests.build.projects import Project, damage, spec

FILES = {"specs/one.yaml": spec("layout: [TN, NN]")}


@pytest.mark.parametrize("form", ["{}", "file://{}", "memory://{}"])
def test_checkouts_share_a_folder_or_url(form, tmp_path, capsys):
    cache = form.format(tmp_path / "shared")
    first, second, third = (Project(tmp_path / name, FILES) for name in "abc")
    assert len(first.build()) == 2
    assert first.build(cache=cache) == []  # and offers what it has
    assert second.build(cache=cache) == []
    assert second.outputs() == first.outputs()
    assert main(["cache", "--cache", cache, "--trim", "0"]) == 0
    assert "0 entries, 0.0 MiB; 2 removed" in capsys.readouterr().out
    assert len(third.build(cache=cache)) == 2


@pytest.mark.parametrize("spoil", ["flip", "empty", "swap"])
def test_a_bad_entry_is_rebuilt_and_replaced(spoil, tmp_path):
    cache = tmp_path / "shared"
    first, second, third = (Project(tmp_path / name, FILES) for name in "abc")
    first.build(cache=str(cache))
    bad, other = cache.glob("*/*")
    if spoil == "flip":
        damage(bad)
    else:
        bad.write_bytes(other.read_bytes() if spoil == "swap" else b"")
    assert len(second.build(cache=str(cache))) == 1
    assert second.outputs() == first.outputs()
    assert third.build(cache=str(cache)) == []


def test_a_shared_cache_that_cannot_be_written_is_one_warning(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert len(Project(tmp_path, FILES).build(cache=str(tmp_path / "file/below"))) == 2
    assert capsys.readouterr().err.count("warning: cannot write the cache") == 1


def test_an_unknown_kind_of_url_is_refused(tmp_path):
    with pytest.raises(SubtileError, match="cannot open the cache nonesuch://host/x"):
        Project(tmp_path, FILES).build(cache="nonesuch://user:secret@host/x")


def test_trimming_removes_the_least_recently_used_and_only_ours(tmp_path):
    store, keys = FolderStore(tmp_path), [digest(number) for number in range(4)]
    for age, key in enumerate(keys):
        store.write(key, bytes(100))
        os.utime(next(tmp_path.glob(f"*/{key}*")), (age, age))
    mine = tmp_path / keys[1][:2] / "notes.txt"
    mine.write_text("mine")
    store.read(keys[0])
    assert store.trim(250) == (2, 200, 2)
    assert [store.read(key) is not None for key in keys] == [True, False, False, True]
    assert mine.read_text() == "mine"


def test_a_build_keeps_the_cache_within_its_bound_and_survives_that(tmp_path):
    project = Project(tmp_path, FILES)
    project.build(cache_size=100)
    assert not list(project.out.glob("cache/*/*"))
    assert project.build() == []
    project.write({"specs/one.yaml": spec("layout: [TN, NN, TT]")})
    assert len(project.build()) == 3
    assert project.outputs() == project.clean_outputs()


class OneConnection(MemoryFileSystem):
    """Like FTP's file system, whose single connection two threads would garble."""

    protocol = "oneconnection"
    users: ClassVar[dict] = {}

    def cat_file(self, path, **options):
        self.users.setdefault(id(self), (self, set()))[1].add(threading.current_thread())
        return super().cat_file(path, **options)


def test_no_two_threads_share_a_file_system():
    fsspec.register_implementation(OneConnection.protocol, OneConnection, clobber=True)
    store = UrlStore("oneconnection://cache")
    threads = [threading.Thread(target=store.read, args=[digest(number)]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(users) for _, users in OneConnection.users.values()] == [1] * 4


def test_a_large_cache_is_looked_through_only_if_it_may_be_too_large(tmp_path):
    store = FolderStore(tmp_path)
    for number in range(1000):
        store.write(digest(number), bytes(100))
    assert [store.may_exceed(limit) for limit in (99_999, 300_000)] == [True, False]


class Buckets(MemoryFileSystem):
    """Like s3fs, for a user who may get and put objects but not list them."""

    protocol = "buckets"
    store: ClassVar[dict] = {}
    names: ClassVar[set] = {"ours"}

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("buckets://")

    def cat_file(self, path):
        if path not in self.store:
            raise PermissionError("Access Denied")
        return self.store[path]

    def pipe_file(self, path, value):
        if not self.exists(path.partition("/")[0]):
            raise FileNotFoundError("The specified bucket does not exist")
        self.store[path] = value

    def exists(self, path):
        return path in self.names

    def makedirs(self, path, exist_ok=False):
        self.names.add(path.partition("/")[0])


def test_a_bucket_that_cannot_be_listed_fills_and_a_mistyped_one_is_not_made(tmp_path, capsys):
    fsspec.register_implementation(Buckets.protocol, Buckets, clobber=True)
    first, second = (Project(tmp_path / name, FILES) for name in "ab")
    assert [len(each.build(cache="buckets://ours/cache")) for each in (first, second)] == [2, 0]
    assert capsys.readouterr().err == ""
    first.build(cache="buckets://uors/cache")
    assert "bucket does not exist" in capsys.readouterr().err
    assert Buckets.names == {"ours"}
