"""An installed hipBLASLt's folder of kernels, which is only ever read."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from subtile.base.errors import SubtileError
from subtile.release.tensile.export import master_file
from subtile.release.tensile.predicates import Node
from subtile.release.tensile.profiles import ROCM_7_2, ROCM_10, ROCM_10_2, Profile
from subtile.release.tensile.records import INDEX_COUNT
from subtile.target import TARGETS

COMPRESSED = ".zlib"  # after a table's name

_PLACES = (".", "library", "hipblaslt/library", "lib*/hipblaslt/library", "lib/*/hipblaslt/library")
_KNOWN = "subtile merges with those of ROCm 7.1, 7.2, 7.14 and 10"
_DAMAGE = ValueError, LookupError, TypeError, AttributeError, msgpack.UnpackException, zlib.error
_INDEXED = 2  # the `format_version` of a table whose records are packed one by one


class _Layout(NamedTuple):
    """The signs of a release. A later loader needs keys that ours lack, so records may have only these."""

    profile: Profile
    versions: tuple[str, ...]  # of the shared library
    input_type: str  # a key of each problem type
    keys: str  # of `internalArgsSupport` and `sizeMapping`, besides the profile's own


_KEYS_7_2 = """
    version gsu wgm staggerU useUniversalArgs waveNum workGroup macroTile threadTile matrixInstruction grvwA
    grvwB gwvwC gwvwD depthU staggerUMapping globalSplitUPGR globalSplitU staggerStrideShift workGroupMapping
    packBatchDims magicDivAlg streamK streamKAtomic sourceKernel globalAccumulation workspaceSizePerElemC
    workspaceSizePerElemBias activationFused CustomKernelName workGroupMappingXCC workGroupMappingXCCGroup
    globalSplitUCoalesced globalSplitUWorkGroupMappingRoundRobin
"""
_OPTIONAL_KEYS_10 = """
    persistentLoopArgsVersion perTileExtraIters occupancyProbe packSummationDims tileProcessingStrategy
    workAssignment streamKForceDPOnly prefetchAcrossPersistent persistentKernel persistentKernelAlongBatch
    adaptiveGemmGSUA adaptiveGemmNTAB temporalHintA temporalHintB hasTemporalHint useSubtileImpl SourceSwap
    ExpertSchedulingMode clusterDim
"""
_LAYOUTS = (
    _Layout(ROCM_7_2, ("1.1", "1.2"), "computeInputType", _KEYS_7_2),
    _Layout(ROCM_10, ("1.4", "1.5"), "computeInputTypeA", _KEYS_7_2 + _OPTIONAL_KEYS_10),
)


class Stock:
    def __init__(self, path: Path) -> None:
        """Open the folder, or a prefix that holds it. A release that we do not know is refused."""
        self.folder = _find(path)
        # The host looks in a target's own folder only if HIPBLASLT_TENSILE_LIBPATH is unset.
        own_folders = [self.folder / target for target in TARGETS if (self.folder / target).is_dir()]
        paths = (path for folder in (self.folder, *own_folders) for path in sorted(folder.iterdir()))
        self.files = {path.name: path for path in paths if not (path.is_dir() and path.match("gfx*"))}
        layout, names = self._find_mappings()
        self._check_version(layout)
        self.profile = layout.profile
        self.mappings: dict[str, dict[int, str]] = {}
        self.largest_index = 0
        for name in names:
            record = self._read_mapping(name, layout)
        # This key came with the release whose ranking keeps arrays of pointers from hand-written kernels.
        if self.profile is ROCM_10 and "uniformSummationOrder" in record.get("customKernel", ()):
            self.profile = ROCM_10_2

    def mapping_file(self, target: str) -> str:
        return str(self.profile.mapping_file).format(target=target)

    def master(self, target: str) -> tuple[list[Node], Node]:
        """Read the rows of the target's tree, and the file's other keys."""
        if not self._table(name := master_file(target)):
            return [], {}
        with self._reading(name) as master:
            self._check_format(master)
            if (tree := master.pop("library"))["type"] != "Hardware":
                raise self._unknown(f"{name} does not start with the hardware")
            return list(tree["rows"]), master

    def git_revision(self) -> str | None:
        """Find what `hipblasLtGetGitRevision` gives, if the headers are installed."""
        for prefix in self.folder.parents[2:4]:
            if (header := prefix / "include/hipblaslt/hipblaslt-version.h").is_file():
                text = header.read_text(errors="replace")
                if found := re.search(r"#define HIPBLASLT_VERSION_TWEAK[ \t]*([!-~]*)", text):
                    return found[1]
        return None

    def _find_mappings(self) -> tuple[_Layout, list[str]]:
        for layout in _LAYOUTS:
            names = {str(layout.profile.mapping_file).format(target=target) for target in TARGETS}
            if found := sorted(filter(self._table, names)):
                return layout, found
        raise self._unknown(f"it has no {ROCM_7_2.mapping_file}, nor one for any of our targets")

    def _read_mapping(self, name: str, layout: _Layout) -> Node:
        """Note a mapping file and the largest index that it leads to, and return that solution's record."""
        with self._reading(name) as mapping:
            self.mappings[name] = {int(index): stem for index, stem in mapping.items()}
            first, last = max(self.mappings[name].items())
            if any("_subtile_" in stem for stem in mapping.values()):
                raise SubtileError(
                    f"{self.folder} has subtile's kernels already; name hipBLASLt's own folder"
                )
        with self._reading(f"{last}.dat") as shard:  # the mapping names only each shard's first index
            if self._check_format(shard) == _INDEXED:
                table = shard["solutions_index"]
                _, start, length = max(zip(table[::3], table[1::3], table[2::3], strict=True))
                record: Node = _unpack(shard["solutions_blob"][start : start + length])
            else:
                record = max(shard["solutions"], key=lambda each: each["index"])
            self.largest_index = max(self.largest_index, first, record["index"])
            self._check_record(record, layout)
        return record

    def _check_format(self, table: Node) -> int:
        if (version := int(table.get("format_version", 1))) > _INDEXED:
            raise self._unknown(f"its tables have the format {version}")
        return version

    def _check_version(self, layout: _Layout) -> None:
        """Refuse an unknown version. PyTorch's copy has no version in its name: its records tell."""
        names = (path.name for path in self.folder.parent.parent.glob("libhipblaslt.so.*"))
        versions = {found[1] for name in names if (found := re.match(r"libhipblaslt\.so\.(\d+\.\d+)", name))}
        if others := sorted(versions - set(layout.versions)):
            raise self._unknown(f"it is version {others[0]}")

    def _check_record(self, record: Node, layout: _Layout) -> None:
        if record["problemType"].get("sparse"):
            raise SubtileError(f"{self.folder} holds hipSPARSELt's sparse kernels; name hipBLASLt's folder")
        for section in ("internalArgsSupport", "sizeMapping"):
            known = {*layout.keys.split(), *layout.profile.extra_keys[section]}
            if others := sorted(record[section].keys() - known):
                raise self._unknown(f"its solutions have the key {others[0]}")
        if "taskPredicate" not in record or layout.input_type not in record["problemType"]:
            raise self._unknown("its solutions have other keys")
        if self.largest_index >= INDEX_COUNT:
            raise self._unknown(f"its solutions' indices reach {self.largest_index}")

    def _unknown(self, sign: str) -> SubtileError:
        return SubtileError(f"{self.folder} is from a hipBLASLt that subtile does not know: {sign}. {_KNOWN}")

    def _table(self, name: str) -> Path | None:
        """Find a table's file as the host does, which prefers the compressed one."""
        return self.files.get(name + COMPRESSED) or self.files.get(name)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Any]:
        path = self._table(name) or self.folder / name
        try:
            data = path.read_bytes()
            yield _unpack(zlib.decompress(data) if path.suffix == COMPRESSED else data)
        except _DAMAGE as error:
            raise SubtileError(f"{path} is damaged, or of another format. {_KNOWN}") from error


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, strict_map_key=False)


def _find(path: Path) -> Path:
    for place in _PLACES:
        for folder in [path] if place == "." else sorted(path.glob(place)):
            if any(folder.glob("TensileLibrary*")) or any(folder.glob("gfx*/TensileLibrary*")):
                found = folder.resolve()
                return found.parent if found.name in TARGETS and found.parent.name == "library" else found
    raise SubtileError(
        f"{path} has no hipBLASLt kernels: name the folder of its TensileLibrary files, "
        "such as /opt/rocm/lib/hipblaslt/library"
    )
