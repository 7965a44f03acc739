"""The real hipBLASLt, with its stock kernels, tests and benchmark, from Debian's packages.

They are unpacked and never installed. They come from a newer Debian than the host's, so they run with the
C library that is unpacked beside them.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import NamedTuple

import pytest

from subtile.emulated_hip import library_folder
from subtile.toolchain.native import user_cache

VERSION = "7.2"
_FOLDER_VARIABLE = "SUBTILE_TEST_HIPBLASLT"
_ROCM = ["libhipblaslt1", "libhipblaslt1-bench", "libhipblaslt1-tests", "libhipblaslt1-tests-data"]
_ROCM += ["libamdhip64-dev", "libhipblaslt-dev"]
_SUPPORT = ["libc6", "libdrm-amdgpu1", "libdrm2", "libgcc-s1", "libomp5", "librocm-smi64-7", "libstdc++6"]


class Installation(NamedTuple):
    root: Path

    @property
    def libraries(self):
        return self.root / "usr/lib/x86_64-linux-gnu"

    @property
    def stock_kernels(self):
        return self.libraries / "hipblaslt/library"

    def program(self, name):
        [path] = self.root.glob(f"usr/libexec/rocm/*/{name}")
        return path

    def run(self, target, kernels, command, *, flags=(), variables=None, **keys):
        """A program under `subtile run`, with hipBLASLt's kernels taken from the folder `kernels`.

        Its errors are in its `stdout`, in their places.
        """
        search = f"{library_folder()}:{self.libraries}"
        loader = [self.libraries / "ld-linux-x86-64.so.2", "--library-path", search]
        chosen = {"HIPBLASLT_TENSILE_LIBPATH": str(kernels), "OMP_NUM_THREADS": "1"} | (variables or {})
        words = [sys.executable, "-m", "subtile", "run", "--target", target, *flags, "--", *loader, *command]
        return subprocess.run(words, env=os.environ | chosen, stdout=PIPE, stderr=STDOUT, **keys)


def installation():
    root = Path(os.environ.get(_FOLDER_VARIABLE) or user_cache() / f"hipblaslt-{VERSION}")
    with Path(__file__).open() as lock:  # so that several workers download it once
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.is_dir():
            root.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                _unpack(Path(scratch)).rename(root)
    return Installation(root)


def _unpack(scratch):
    """apt gets lists and a cache of its own, so the host's are left as they are."""
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split() if shutil.which("apt-get") else []
    if not mirrors:
        pytest.skip(f"needs Debian after `apt-get update`, or the unpacked packages in ${_FOLDER_VARIABLE}")
    source = f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirrors[0]}"
    (scratch / "sources.list").write_text(f"{source} unstable main\n{source} experimental main\n")
    (scratch / "lists/partial").mkdir(parents=True)
    options = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "Acquire::Languages": "none",
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    wanted = [*(f"{name}={VERSION}.*" for name in _ROCM), *_SUPPORT]
    subprocess.run([*apt, "download", *wanted], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch / "root"], check=True)
    return scratch / "root"
