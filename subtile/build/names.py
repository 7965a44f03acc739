"""What our files in `out/` are called, and how to know them again when the ledger is lost."""

import re
import struct
from contextlib import suppress
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_files import digest_file
from subtile.build.inputs import read_specs
from subtile.build.ledger import Written
from subtile.build.options import Options

VIEW_SUFFIXES = {"geometry": ".json", "asm": ".s"}  # by folder
_INDEX_FILE = "subtile.index"  # as in `subtile.index`, which a build with nothing to do never imports
_DIGEST_IN_NAME = 16  # hexadecimal digits
_ELF_HEADER = struct.Struct("<4s36xQ10xHH2x")  # magic; the section table's place, entry size and entries


def code_object_name(target: str, library: str, digest: str) -> str:
    return f"lib/{target}/{_stem(library)}-{digest[:_DIGEST_IN_NAME]}.co"


def index_name(target: str) -> str:
    return f"lib/{target}/{_INDEX_FILE}"


def fat_name(library: str) -> str:
    return f"fat/{library}.co"


def view_name(folder: str, target: str, solution: str) -> str:
    return f"{folder}/{target}/{solution}{VIEW_SUFFIXES[folder]}"


def _stem(library: str) -> str:
    return re.sub(r"[^\w.-]", "_", library, flags=re.ASCII)[:64]


def recognise(options: Options) -> dict[str, Written]:
    """Find the files that are evidently ours, with no key, so that a build replaces or removes each."""
    out = options.out_folder
    ours = list(out.glob(index_name("*")))
    libraries = {library for index in ours for library in _libraries_in(index)}
    with suppress(SubtileError, OSError):
        libraries.update(spec.library for spec in read_specs(options.project))
    stems = set(map(_stem, libraries))
    ours += [path for path in out.glob("lib/*/*.co") if path.is_file() and _is_our_code_object(path, stems)]
    ours += [path for folder in VIEW_SUFFIXES for path in out.glob(view_name(folder, "*", "gemm_*"))]
    ours += [out / fat_name(library) for library in libraries]
    return {
        path.relative_to(out).as_posix(): Written("", "", {path.parent.name: ""})
        for path in ours
        if path.is_file()
    }


def _libraries_in(index: Path) -> set[str]:
    from subtile.index import read_index

    with suppress(SubtileError):
        return {library for entry in read_index(index.parent) for library in entry.libraries}
    return set()


def _is_our_code_object(path: Path, stems: set[str]) -> bool:
    match = re.fullmatch(rf"(.*)-([0-9a-f]{{{_DIGEST_IN_NAME}}})\.co", path.name)
    if not match:
        return False
    return match[1] in stems or digest_file(path).startswith(match[2]) or _is_cut_short(path.read_bytes())


def _is_cut_short(data: bytes) -> bool:
    """Recognise what a power failure leaves: empty, all zeros, or an ELF file without its end."""
    if not any(data):
        return True
    magic, table, entry_size, entries = _ELF_HEADER.unpack_from(data.ljust(_ELF_HEADER.size, b"\xff"))
    return bool(magic == b"\x7fELF" and len(data) < table + entry_size * entries)
