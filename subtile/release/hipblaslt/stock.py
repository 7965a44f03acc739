"""An installed hipBLASLt's folder of kernels, which is only ever read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgpack

from subtile.base.errors import SubtileError
from subtile.release.hipblaslt.export import master_file
from subtile.release.hipblaslt.predicates import Node
from subtile.release.hipblaslt.profiles import ROCM_7_2
from subtile.release.hipblaslt.records import INDEX_COUNT

_PLACES = (".", "library", "hipblaslt/library", "lib/hipblaslt/library", "lib/*/hipblaslt/library")
_KNOWN = "subtile merges with those of ROCm 7.1 and 7.2"
_VERSIONS = ("1.1", "1.2")  # of the shared library
# A later release's loader needs keys that ours lack, so the stock records may have none but these.
_RECORD_KEYS = {
    "internalArgsSupport": "version gsu wgm staggerU useUniversalArgs useSFC",
    "sizeMapping": (
        "waveNum workGroup macroTile threadTile matrixInstruction grvwA grvwB gwvwC gwvwD depthU staggerU "
        "staggerUMapping globalSplitUPGR globalSplitU staggerStrideShift workGroupMapping packBatchDims "
        "magicDivAlg streamK streamKAtomic sourceKernel globalAccumulation workspaceSizePerElemC "
        "workspaceSizePerElemBias activationFused CustomKernelName workGroupMappingXCC "
        "workGroupMappingXCCGroup globalSplitUCoalesced globalSplitUWorkGroupMappingRoundRobin CUOccupancy "
        "PrefetchGlobalRead MathClocksUnrolledLoop synchronizerSizePerWG nonTemporalA nonTemporalB"
    ),
}


class Stock:
    profile = ROCM_7_2
    mapping_file = str(ROCM_7_2.mapping_file)

    def __init__(self, path: Path) -> None:
        """Open the folder, or a prefix that holds it. A release that we do not know is refused."""
        self.folder = _find(path)
        self._check_version()
        if not (self.folder / self.mapping_file).is_file():
            raise self._unknown(f"it has no {self.mapping_file}")
        with self._reading(self.mapping_file) as mapping:
            self.mapping: dict[int, str] = dict(mapping)
            last = self.mapping[max(self.mapping)]
            if any("_subtile_" in stem for stem in self.mapping.values()):
                raise SubtileError(
                    f"{self.folder} has subtile's kernels already; name hipBLASLt's own folder"
                )
        with self._reading(f"{last}.dat") as shard:
            # The mapping names only each shard's first index.
            self.largest_index: int = max(*self.mapping, *(record["index"] for record in shard["solutions"]))
            self._check_record(shard["solutions"][0])

    def master(self, target: str) -> tuple[list[Node], Node]:
        """Read the rows of the target's tree, and the file's other keys."""
        if not (self.folder / master_file(target)).exists():
            return [], {}
        with self._reading(master_file(target)) as master:
            if (tree := master.pop("library"))["type"] != "Hardware":
                raise self._unknown(f"{master_file(target)} does not start with the hardware")
            return list(tree["rows"]), master

    def git_revision(self) -> str | None:
        """Find what `hipblasLtGetGitRevision` gives, if the headers are installed."""
        for prefix in self.folder.parents[2:4]:
            if (header := prefix / "include/hipblaslt/hipblaslt-version.h").is_file():
                text = header.read_text(errors="replace")
                if found := re.search(r"#define HIPBLASLT_VERSION_TWEAK[ \t]*([!-~]*)", text):
                    return found[1]
        return None

    def _check_version(self) -> None:
        """Refuse an unknown version. PyTorch's copy has no version in its name: its records tell."""
        names = (path.name for path in self.folder.parent.parent.glob("libhipblaslt.so.*"))
        versions = {found[1] for name in names if (found := re.match(r"libhipblaslt\.so\.(\d+\.\d+)", name))}
        if others := sorted(versions - set(_VERSIONS)):
            raise self._unknown(f"it is version {others[0]}")

    def _check_record(self, record: Node) -> None:
        if record["problemType"].get("sparse"):
            raise SubtileError(f"{self.folder} holds hipSPARSELt's sparse kernels; name hipBLASLt's folder")
        for section, known in _RECORD_KEYS.items():
            if others := sorted(record[section].keys() - set(known.split())):
                raise self._unknown(f"its solutions have the key {others[0]}")
        if "taskPredicate" not in record or "computeInputType" not in record["problemType"]:
            raise self._unknown("its solutions have other keys")
        if self.largest_index >= INDEX_COUNT:
            raise self._unknown(f"its solutions' indices reach {self.largest_index}")

    def _unknown(self, sign: str) -> SubtileError:
        return SubtileError(f"{self.folder} is from a hipBLASLt that subtile does not know: {sign}. {_KNOWN}")

    @contextmanager
    def _reading(self, name: str) -> Iterator[Any]:
        try:
            yield msgpack.unpackb((self.folder / name).read_bytes(), strict_map_key=False)
        except (ValueError, LookupError, TypeError, AttributeError, msgpack.UnpackException) as error:
            raise SubtileError(f"{self.folder / name} is damaged, or of another format. {_KNOWN}") from error


def _find(path: Path) -> Path:
    for place in _PLACES:
        for folder in [path] if place == "." else sorted(path.glob(place)):
            if any(folder.glob("TensileLibrary*")):
                return folder.resolve()
    raise SubtileError(
        f"{path} has no hipBLASLt kernels: name the folder of its TensileLibrary files, "
        "such as /opt/rocm/lib/hipblaslt/library"
    )
