"""The real hipBLASLt and rocBLAS, with their stock kernels, tests and benchmarks, from Debian's packages.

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
_SUPPORT = ["libc6", "libdrm-amdgpu1", "libdrm2", "libgcc-s1", "libomp5", "librocm-smi64-7", "libstdc++6"]


class Library(NamedTuple):
    name: str
    packages: tuple  # of ROCm's
    support: tuple = ()
    preloaded: tuple = ()

    @property
    def folder_variable(self):
        return f"SUBTILE_TEST_{self.name.upper()}"


def _with_clients(package, *others):
    return *(package + part for part in ("", "-bench", "-tests", "-tests-data")), *others


HIPBLASLT = Library("hipblaslt", _with_clients("libhipblaslt1", "libamdhip64-dev", "libhipblaslt-dev"))
ROCBLAS = Library(
    "rocblas",
    _with_clients("librocblas5", "libroctx64-4"),
    support=("libblas3", "libgfortran5", "libquadmath0"),
    preloaded=("libamdhip64.so.7",),  # its clients list ROCm SMI first, for which our HIP has stand-ins
)


class Installation(NamedTuple):
    root: Path
    library: Library = HIPBLASLT

    @property
    def libraries(self):
        return self.root / "usr/lib/x86_64-linux-gnu"

    @property
    def stock_kernels(self):
        [folder] = self.libraries.glob(f"{self.library.name}/**/library")
        return folder

    def program(self, name):
        [path] = self.root.glob(f"usr/libexec/rocm/*/{name}")
        return path

    def run(self, target, kernels, command, *, flags=(), variables=None, **keys):
        """A program under `subtile run`, with the library's kernels taken from the folder `kernels`.

        Its errors are in its `stdout`, in their places.
        """
        search = f"{library_folder()}:{self.libraries}:{self.libraries}/blas"
        loader = [self.libraries / "ld-linux-x86-64.so.2", "--library-path", search]
        loader += (word for name in self.library.preloaded for word in ("--preload", name))
        chosen = {f"{self.library.name.upper()}_TENSILE_LIBPATH": str(kernels), "OMP_NUM_THREADS": "1"}
        chosen.update(variables or {})
        words = [sys.executable, "-m", "subtile", "run", "--target", target, *flags, "--", *loader, *command]
        return subprocess.run(words, env=os.environ | chosen, stdout=PIPE, stderr=STDOUT, **keys)


def installation(library=HIPBLASLT):
    packages = [*(f"{name}={VERSION}.*" for name in library.packages), *library.support]
    root = os.environ.get(library.folder_variable) or unpacked(f"{library.name}-{VERSION}", packages)
    return Installation(Path(root), library)


def unpacked(name, packages):
    root = user_cache() / name
    with Path(__file__).open() as lock:  # so that several workers download it once
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.is_dir():
            root.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                _unpack(packages, Path(scratch)).rename(root)
    return root


def _unpack(packages, scratch):
    """apt gets lists and a cache of its own, so the host's are left as they are."""
    query = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split() if shutil.which("apt-get") else []
    if not mirrors:
        pytest.skip("needs Debian after `apt-get update`")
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
    subprocess.run([*apt, "download", *packages, *_SUPPORT], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch / "root"], check=True)
    return scratch / "root"
