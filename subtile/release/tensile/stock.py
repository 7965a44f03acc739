"""An installed hipBLASLt's or rocBLAS's folder of kernels, which is only ever read."""

import fnmatch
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
from subtile.release.tensile.profiles import ROCBLAS_7_2, ROCM_7_2, ROCM_10, ROCM_10_2, Profile
from subtile.target import TARGETS

COMPRESSED = ".zlib"  # after a table's name

_HOSTS = ("hipblaslt", "rocblas")  # where a prefix has both, the first is meant
_PLACES = (
    *(".", "library", "[0-9]*/library"),  # Debian's rocBLAS has its major version there
    *(
        f"{lib}{host}/{own}library"
        for host in _HOSTS
        for lib in ("", "lib*/", "lib/*/")
        for own in ("", "[0-9]*/")
    ),
)
_KNOWN = "subtile merges with the hipBLASLt of ROCm 7.1, 7.2, 7.14 and 10, and the rocBLAS of 7.0 to 7.2"
_DAMAGE = ValueError, LookupError, TypeError, AttributeError, msgpack.UnpackException, zlib.error
_INDEXED = 2  # the `format_version` of a table whose records are packed one by one


class _Layout(NamedTuple):
    """The signs of a release. A later loader needs keys that ours lack, so records may have only these."""

    profile: Profile
    versions: tuple[str, ...]  # of the shared library
    keys: str  # of `internalArgsSupport` and `sizeMapping`, besides the profile's own
    input_type: str = "aType"  # a key of each problem type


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
_KEYS_OF_ROCBLAS = """
    workGroup macroTile threadTile depthU staggerU globalSplitU staggerStrideShift packSummationDims
    magicDivAlg streamK streamKAtomic sourceKernel globalAccumulation workspaceSizePerElemC preloadKernargs
    packBatchDims
"""
_HIPBLASLTS = (
    _Layout(ROCM_7_2, ("1.1", "1.2"), _KEYS_7_2, "computeInputType"),
    _Layout(ROCM_10, ("1.4", "1.5"), _KEYS_7_2 + _OPTIONAL_KEYS_10, "computeInputTypeA"),
)
_ROCBLAS = _Layout(ROCBLAS_7_2, ("5.0", "5.1", "5.2"), _KEYS_OF_ROCBLAS)


class Stock:
    profile = ROCM_7_2  # until the folder shows another

    def __init__(self, path: Path) -> None:
        """Open the folder, or a prefix that holds it. A release that we do not know is refused."""
        self.named = _find(path)  # through links such as /opt/rocm, which an upgrade turns
        self.folder = self.named.resolve()
        # The host looks in a target's own folder only if HIPBLASLT_TENSILE_LIBPATH is unset.
        own_folders = [self.folder / target for target in TARGETS if (self.folder / target).is_dir()]
        paths = (path for folder in (self.folder, *own_folders) for path in sorted(folder.iterdir()))
        self.files = {path.name: path for path in paths if not (path.is_dir() and path.match("gfx*"))}
        if any("subtile_" in name for name in self.files):
            raise SubtileError(f"{self.folder} has subtile's kernels already; name the library's own folder")
        self.mappings: dict[str, dict[int, str]] = {}
        self.largest_index = 0
        layout, names = self._find_layout()
        self.profile = layout.profile
        self._check_version(layout)
        for name in names:
            record = self._read_mapping(name, layout)
        # This key came with the release whose ranking keeps arrays of pointers from hand-written kernels.
        if self.profile is ROCM_10 and "uniformSummationOrder" in record.get("customKernel", ()):
            self.profile = ROCM_10_2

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

    def _find_layout(self) -> tuple[_Layout, list[str]]:
        """Tell hipBLASLt's release by its mapping files, and rocBLAS, which has none, by a record."""
        for layout in _HIPBLASLTS:
            names = {str(layout.profile.mapping_file).format(target=target) for target in TARGETS}
            if found := sorted(filter(self._table, names)):
                return layout, found
        for name in sorted(fnmatch.filter(self.files, "TensileLibrary_Type_*.dat"))[:1]:
            with self._reading(name) as shard:
                if "computeType" not in (record := shard["solutions"][0])["problemType"]:
                    self.profile = _ROCBLAS.profile
                    self._check_record(record, _ROCBLAS)
                    return _ROCBLAS, []
        raise self._unknown(f"it has no {ROCM_7_2.mapping_file}, nor one for any of our targets")

    def _read_mapping(self, name: str, layout: _Layout) -> Node:
        """Note a mapping file and the largest index that it leads to, and return that solution's record."""
        with self._reading(name) as mapping:
            self.mappings[name] = {int(index): stem for index, stem in mapping.items()}
            first, last = max(self.mappings[name].items())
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
        library = f"lib{layout.profile.host.name.lower()}.so."
        names = (path.name for folder in self.folder.parents[1:3] for path in folder.glob(f"{library}*"))
        versions = {
            found[0] for name in names if (found := re.match(r"\d+\.\d+", name.removeprefix(library)))
        }
        if others := sorted(versions - set(layout.versions)):
            raise self._unknown(f"it is version {others[0]}")

    def _check_record(self, record: Node, layout: _Layout) -> None:
        if record["problemType"].get("sparse"):
            raise SubtileError(f"{self.folder} holds hipSPARSELt's sparse kernels; name hipBLASLt's folder")
        for section in ("internalArgsSupport", "sizeMapping"):
            known = {*layout.keys.split(), *layout.profile.extra_keys.get(section, ())}
            if others := sorted(record.get(section, {}).keys() - known):
                raise self._unknown(f"its solutions have the key {others[0]}")
        if "taskPredicate" not in record or layout.input_type not in record["problemType"]:
            raise self._unknown("its solutions have other keys")
        if self.largest_index >= layout.profile.host.indices.stop:
            raise self._unknown(f"its solutions' indices reach {self.largest_index}")

    def _unknown(self, sign: str) -> SubtileError:
        host = self.profile.host.name
        return SubtileError(f"{self.folder} is from a {host} that subtile does not know: {sign}. {_KNOWN}")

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
                is_one_targets = found.name in TARGETS and found.parent.name == "library"
                return folder.absolute() / ".." if is_one_targets else folder.absolute()
    raise SubtileError(
        f"{path} has no hipBLASLt kernels, nor rocBLAS's: name the folder of its TensileLibrary files, "
        "such as /opt/rocm/lib/hipblaslt/library"
    )
