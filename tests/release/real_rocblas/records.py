"""The data file of rocBLAS's tests: a signature, and then one record for each test."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

# Of `Arguments` in rocblas_arguments.hpp, which Debian does not ship. `Records.of` checks its size.
_FIELDS = {
    **{"function": ("S64", 0), "name": ("S64", 64), "category": ("S64", 128), "bugs": ("S64", 192)},
    **{"M": ("i8", 344), "N": ("i8", 352), "K": ("i8", 360), "batch_count": ("i8", 432)},
    **{"a_type": ("i4", 480), "systems": ("i4", 508), "gpu_arch": ("S4", 512)},
    **{"alpha": ("f8", 256), "c_type": ("i4", 488), "compute_type": ("i4", 496), "layout": ("S2", 553)},
}
_RECORD_BYTES, _MARK_BYTES, _LINUX = 576, 8, 1
_GEMMS = [f"gemm{batch}{ex}".encode() for batch in ("", "_batched", "_strided_batched") for ex in ("", "_ex")]
_COMPLEX = 154, 155  # of `rocblas_datatype`
_RUNNING = "Running kernel: "


class Records(NamedTuple):
    signature: bytes
    whole: np.ndarray  # each record's bytes

    program = "rocblas-test"
    test_names = r"_/gemm\w*\.blas3_tensile/"
    # These have it print each kernel that Tensile launches, and each test that passes.
    variables = (("TENSILE_DB", "0x8000"), ("GTEST_LISTENER", "PASS_LINE_IN_LOG"))

    @classmethod
    def of(cls, rocblas):
        data = np.memmap(rocblas.root / "usr/share/librocblas5-tests/data/rocblas_gtest.data", mode="r")
        start = _RECORD_BYTES + 2 * _MARK_BYTES
        assert data[start - _MARK_BYTES : start].tobytes() == b"ROCblas\0"
        return cls(data[:start].tobytes(), np.asarray(data[start:]).reshape(-1, _RECORD_BYTES))

    @property
    def tests(self):
        return _fields(self.whole)

    def numbers(self, target, category, is_complex=False):
        """Of the GEMM tests that the suite would run on this target, with real types or complex ones."""
        found = np.flatnonzero(self.tests["category"] == category.encode())
        tests, gpu = self.tests[found], target.removeprefix("gfx").encode()
        is_wanted = np.isin(tests["function"], _GEMMS) & (np.isin(tests["a_type"], _COMPLEX) == is_complex)
        is_wanted &= (tests["systems"] & _LINUX > 0) & (np.char.find(tests["bugs"], gpu) < 0)
        patterns = [x for x in np.unique(tests["gpu_arch"]) if re.match(x.replace(b"?", b"."), gpu)]
        return found[is_wanted & np.isin(tests["gpu_arch"], patterns)].tolist()

    def some_of_each_kind(self, numbers, layout, count):
        """Of each function and set of types, those of the middle size among the tests that multiply."""
        tests, kinds = self.tests[numbers], defaultdict(list)
        sizes = np.stack([tests[name] for name in ("M", "N", "K", "batch_count")])
        is_wanted = (tests["layout"] == layout.encode()) & (tests["alpha"] != 0) & (sizes > 0).all(0)
        is_wanted &= (tests["batch_count"] > 1) | (np.char.find(tests["function"], b"batched") < 0)
        for place in sorted(np.flatnonzero(is_wanted), key=sizes.prod(0).item):
            kinds[tests[["function", "a_type", "c_type", "compute_type"]][place].item()].append(
                numbers[place]
            )
        return [number for own in kinds.values() for number in own[len(own) // 2 :][:count]]

    def group(self, number):
        return self.tests["name"][number].decode()

    def multiplications(self, number):
        test = self.tests[number]
        return int(test["M"]) * int(test["N"]) * int(test["K"]) * int(test["batch_count"])

    def lacks_kernel(self, number, printed):
        return "rocblas_status_not_implemented" in printed

    def kernels(self, printed):
        return sorted(set(re.findall(rf"^{_RUNNING}(\S+)", printed, re.M)))

    def file_with(self, numbers):
        """Each test's name then starts with its number."""
        chosen = self.whole[numbers]
        _fields(chosen)["name"] = [f"{number}_{self.group(number)}"[:63] for number in numbers]
        return self.signature + chosen.tobytes()


def _fields(records):
    formats, offsets = zip(*_FIELDS.values(), strict=True)
    layout = {"names": list(_FIELDS), "formats": formats, "offsets": offsets, "itemsize": _RECORD_BYTES}
    return records.view(np.dtype(layout))[:, 0]
