"""Reading a file that a user names, which may be a folder, a link to nowhere or a device without end."""

from pathlib import Path

from subtile.base.errors import SubtileError

_PIECE = 1 << 20


def read_at_most(path: Path, mebibytes: int) -> bytes:
    """The whole file, or an error that names it."""
    pieces: list[bytes] = []
    try:
        with path.open("rb") as file:
            while len(pieces) <= mebibytes and (piece := file.read(_PIECE)):
                pieces.append(piece)
    except OSError as error:
        is_dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        why = f"it is a link to {path.readlink()}, which does not exist" if is_dangling else error.strerror
        raise SubtileError(f"cannot read {path}: {why}") from None
    if len(pieces) > mebibytes:
        raise SubtileError(f"{path} holds more than the limit of {mebibytes} MiB")
    return b"".join(pieces)


def read_text_at_most(path: Path, mebibytes: int) -> str:
    """The same as UTF-8 text, without a byte-order mark and with `\\n` ending each line."""
    try:
        text = read_at_most(path, mebibytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SubtileError(f"{path}:{line}: not UTF-8 text: {error.reason}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
