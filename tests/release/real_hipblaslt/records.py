"""The data file of hipBLASLt's tests: a signature, and then one record for each test."""

import re
from typing import NamedTuple

import numpy as np

_SIGNATURE_BYTES = len(b"hipBLASLt\0" + b"HIPblaslT\0")  # around a record's worth of padding checks
_NO_AMAX_OPERATION = "uncaught exception: map::at"  # Debian has that stock kernel for some targets only
_C_TYPES = {"c_float": "f4", "c_int64": "i8", "c_size_t": "u8", "c_uint16": "u2", "c_char": "S1"}
_C_TYPES |= dict.fromkeys(("c_uint8", "c_int8", "c_bool"), "u1")


class Records(NamedTuple):
    signature: bytes
    tests: np.ndarray
    by_heuristic: bool = False  # tests ask for a kernel, where they would try all indices from 0 up

    program = "hipblaslt-test"
    test_names = r"_/matmul_test\.matmul/"
    variables = ()

    @classmethod
    def of(cls, hipblaslt, by_heuristic=False):
        layout, path = _layout(hipblaslt.program("hipblaslt_common.yaml")), "hipblaslt_gtest.data"
        data = np.memmap(hipblaslt.program(path), mode="r")
        start = layout.itemsize + _SIGNATURE_BYTES
        return cls(data[:start].tobytes(), data[start:].view(layout), by_heuristic)

    def numbers(self, target, category):
        """Of the GEMM tests that the suite would run on this target."""
        tests = self.tests
        found = np.flatnonzero(tests["category"] == category.encode())
        fields = ("function", "gpu_arch", "gpu_arch_exclude", "known_bug_platforms")
        gpu = target.removeprefix("gfx").encode()
        return [
            int(number)
            for number, function, only, never, bugs in zip(
                found, *(tests[x][found] for x in fields), strict=True
            )
            if function.startswith(b"matmul") and re.match(only, gpu)
            if not (never and re.match(never, gpu)) and gpu not in bugs
        ]

    def group(self, number):
        """The name that the test shares with those that differ in sizes, types and options."""
        return self.tests["name"][number].decode()

    def multiplications(self, number):
        test = self.tests[number]
        products = (test["M"] * test["N"] * test["K"])[: max(test["grouped_gemm"], 1)]
        return int(products.sum() * test["batch_count"])

    def lacks_kernel(self, number, printed):
        """A test may first find a scale with `hipblasltExtAMax`, which is no GEMM."""
        uses_amax = self.tests["amaxScaleA"][number] or self.tests["amaxScaleB"][number]
        is_lacking = "NO solution found" in printed or (uses_amax and _NO_AMAX_OPERATION in printed)
        return is_lacking and printed.count(": Failure") == 1

    def kernels(self, printed):
        """hipBLASLt does not say which it launches."""

    def file_with(self, numbers):
        """Each test's name then starts with its number, and it runs on any GPU."""
        chosen = np.array(self.tests[numbers])
        chosen["name"] = [f"{number}_{self.group(number)}"[:63] for number in numbers]
        chosen["gpu_arch"] = chosen["gpu_arch_exclude"] = b""
        if self.by_heuristic:
            chosen["algo_method"] = 0
        return self.signature + chosen.tobytes()


def _layout(description):
    """A C structure. Types that are not listed are enumerations or have 32 bits."""
    listed = description.read_text().partition("\nArguments:")[2].partition("\n\n")[0]
    fields = []
    for name, kind, count in re.findall(r"^  - (\w+): (\w+)\*?(\d*)", listed, re.M):
        if kind == "c_char" and count:
            fields.append((name, f"S{count}"))
        else:
            fields.append((name, _C_TYPES.get(kind, "i4"), (int(count),) if count else ()))
    return np.dtype(fields, align=True)
