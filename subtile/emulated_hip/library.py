"""Builds our `libamdhip64`, and gives the environment in which a program finds it."""

import hashlib
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.emulated_hip.settings import ARENA_BYTES, Settings
from subtile.toolchain.native import cache_folder, compile_shared_library, native_identity

SONAME = "libamdhip64.so.7"
_OTHER_NAMES = ("libamdhip64.so", "libamdhip64.so.6")
_SYMBOL_VERSIONS = "4.2 4.3 4.4 4.5 5.0 5.1 5.2 5.3 5.5 5.6 6.0 6.1 6.2 6.3 6.4 6.5 7.0 7.1 7.2"
# What Python needs, and what finds LLVM, the C compiler and its cache.
_FOR_THE_SERVER = re.compile(r"PYTHON.*|LD_LIBRARY_PATH|SUBTILE_LLVM|PATH|CC|HOME|XDG_CACHE_HOME|TMPDIR")
_HERE = Path(__file__).parent


def environment(settings: Settings, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The variables to set for a program."""
    folder = library_folder()
    # The server is started from the program's environment, which may not suit Python at all.
    ours = {name: value for name, value in inherited.items() if _FOR_THE_SERVER.fullmatch(name)}
    server = ["/usr/bin/env", *(f"{name}={value}" for name, value in ours.items()), "OPENBLAS_NUM_THREADS=1"]
    server += [sys.executable, "-P", "-c", _server_program(), json.dumps(settings._asdict())]
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, (str(folder), inherited.get("LD_LIBRARY_PATH")))),
        "ROCM_PATH": str(folder.parent),  # hip-python looks here before it asks the loader
        "SUBTILE_HIP_SERVER": f"{shlex.join(server)} &",
    }


def _server_program() -> str:
    """A checkout that was never installed must find itself from any folder."""
    top = str(_HERE.parents[1])
    return f"import sys; sys.path.append({top!r}); from subtile.emulated_hip.server import main; main()"


def function_names() -> list[str]:
    lines = (_HERE / "functions.txt").read_text().splitlines()
    return [name for line in lines if not line.startswith("#") for name in line.split()]


def sources() -> dict[str, str]:
    # A program asks for versioned symbols, and glibc takes unversioned ones if the versions exist at all.
    return {
        "forward.c": (_HERE / "forward.c").read_text(),
        "generated.h": f"#define ARENA_BYTES {ARENA_BYTES}u\n#define FOR_EACH_FUNCTION(X) "
        + " ".join(f"X({name})" for name in function_names()),
        "versions": "".join(f"hip_{version} {{}};\n" for version in _SYMBOL_VERSIONS.split()),
    }


def library_folder() -> Path:
    """The folder that holds the library, which is compiled on first use."""
    files = sources()
    key = hashlib.sha256(json.dumps([native_identity(), files]).encode()).hexdigest()[:16]
    if (cache := cache_folder()) is None:
        raise SubtileError("the emulated HIP needs a folder: neither the cache nor $TMPDIR can be written")
    folder = cache / f"hip-{key}" / "lib"
    if not (folder / SONAME).is_file():
        library = compile_shared_library(files, SONAME, ["-Wl,--version-script=versions"])
        folder.mkdir(parents=True, exist_ok=True)
        for name in _OTHER_NAMES:
            with suppress(FileExistsError):
                (folder / name).symlink_to(SONAME)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            Path(scratch, SONAME).write_bytes(library)
            Path(scratch, SONAME).replace(folder / SONAME)
    return folder
