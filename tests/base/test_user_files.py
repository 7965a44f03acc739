from pathlib import Path

import pytest

from subtile.base.errors import SubtileError
from subtile.base.user_files import read_at_most, read_text_at_most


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
