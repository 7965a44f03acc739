import os
from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most, read_text_at_most, write_output


def test_a_file_is_read_up_to_its_limit_and_no_further(tmp_path):
    (tmp_path / "full").write_bytes(bytes(2 << 20))
    assert len(read_at_most(tmp_path / "full", 2)) == 2 << 20
    with pytest.raises(SubtileError, match="/dev/zero holds more than the limit of 2 MiB"):
        read_at_most(Path("/dev/zero"), 2)


@pytest.mark.parametrize(
    ("target", "why"), [("link", "levels of symbolic links"), ("gone", "a link to gone"), (".", "directory")]
)
def test_what_cannot_be_read_is_named(tmp_path, target, why):
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(SubtileError, match=f"cannot read .*link: .*{why}"):
        read_at_most(tmp_path / "link", 1)


def test_text_from_windows_is_the_same_text(tmp_path):
    (tmp_path / "text").write_bytes("a\r\nb\r\n".encode("utf-8-sig"))
    assert read_text_at_most(tmp_path / "text", 1) == "a\nb\n"


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_is_written_through_a_link_and_keeps_its_mode(tmp_path, link):
    (tmp_path / "real").touch(0o600)
    link(tmp_path / "link", tmp_path / "real")
    write_output(tmp_path / "link", b"new")
    assert ((tmp_path / "real").read_bytes(), (tmp_path / "real").stat().st_mode & 0o777) == (b"new", 0o600)
    assert (tmp_path / "link").samefile(tmp_path / "real")


def test_an_output_may_be_a_pipe_or_an_open_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_output(tmp_path / "pipe", b"new")
        assert pipe.read() == b"new"
    with (tmp_path / "file").open("w+b") as file:
        write_output(Path(f"/dev/fd/{file.fileno()}"), b"new")
        assert file.read() == b"new"


@pytest.mark.parametrize("name", [".", "/", "loop"])
def test_an_output_that_cannot_be_a_file_is_named(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    with pytest.raises(SubtileError, match=f"cannot write {name}: (Is a directory|Too many levels)"):
        write_output(Path(name), b"")
