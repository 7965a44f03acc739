"""Which of subtile's own source files each stage depends on. A test holds these lists to the imports."""

from functools import cache
from pathlib import Path

from subtile.build.storage import digest, digest_bytes

_PACKAGE = Path(__file__).parent.parent
_FACTS = ("base/rounding.py", "base/target_ids.py", "contract", "target")
_ASSEMBLER = ("toolchain/elf.py", "toolchain/listing.py", "toolchain/llvm.py")
_CODEGEN = (*_FACTS, "codegen", "geometry", "isa")

SOURCES = {
    "planner": (*_CODEGEN, "build/plans.py", "spec"),
    "generator": (*_CODEGEN, *_ASSEMBLER, "build/jobs.py", "toolchain/encoder.py", "toolchain/inprocess.py"),
    "linker": (*_ASSEMBLER, "build/stages.py", "toolchain/bundle.py", "toolchain/linker.py"),
    "indexer": (*_FACTS, "build/stages.py", "geometry", "index"),
    "verifier": (*_FACTS, "build/jobs.py", "emulator", "index", "runtime", "toolchain", "verify"),
}
SOURCES["modeller"] = (*SOURCES["verifier"], "cycles", "geometry", "report", "tune/profiling.py")


def source_files(stage: str) -> list[Path]:
    paths = [_PACKAGE / name for name in SOURCES[stage]]
    return sorted(file for path in paths for file in (path.rglob("[!.]*.py") if path.is_dir() else [path]))


def code_on_disk(stage: str) -> str:
    files = source_files(stage)
    return digest(
        [(file.relative_to(_PACKAGE).as_posix(), digest_bytes(file.read_bytes())) for file in files]
    )


@cache
def code_digest(stage: str) -> str:
    """Fixed at first use, as the modules that this process imports are."""
    return code_on_disk(stage)
