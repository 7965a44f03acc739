"""Runs hipBLASLt's own tests of its GEMMs on the emulated GPU.

python -m tests.release.real_hipblaslt.suite TARGET CATEGORY [--kernels FOLDER] [--sample N]
"""

import argparse
import math
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.release.real_hipblaslt.debian import installation

PASSED, NO_KERNEL, FAILED, TOO_LARGE = OUTCOMES = "passed", "no kernel", "failed", "too large"
_SIGNATURE_START, _SIGNATURE_END = b"hipBLASLt\0", b"HIPblaslT\0"
_FUNCTION, _CATEGORY = slice(0, 64), slice(128, 192)  # of a record in the suite's data
_GROUP = "_/matmul_test."


class Outcomes(NamedTuple):
    by_test: dict  # one of OUTCOMES
    printed: dict  # what each test that failed wrote, the emulator's reports included

    @property
    def counts(self):
        return Counter(self.by_test.values())


def run_suite(hipblaslt, target, kernels, category, *, pattern="", sample=None, unchecked=()):
    """`pattern` is searched for in the tests' names. `sample` draws so many of them, always the same.

    Of those, any with more than 2^32 multiplications is not run, since it would take many minutes.
    """
    with tempfile.TemporaryDirectory() as scratch:
        _write_category(hipblaslt.program("hipblaslt_gtest.data"), category, data := Path(scratch, "data"))

        def run(*words, variables=None):
            command = [hipblaslt.program("hipblaslt-test"), "--data", data, *words]
            flags = [f"--unchecked={check}" for check in unchecked]
            return hipblaslt.run(target, kernels, command, flags=flags, variables=variables).stdout.decode()

        listed = re.findall(rf"^  (matmul/{category}_\S+)", run("--gtest_list_tests"), re.M)
        names = [name for name in listed if re.search(pattern, name)]
        if sample and sample < len(names):
            names = random.Random(0).sample(names, sample)
        large = dict.fromkeys(filter(_is_too_large, names), TOO_LARGE)
        names = [name for name in names if name not in large]
        chosen = f"{_GROUP}*" if len(names) == len(listed) else ":".join(_GROUP + name for name in names)
        (flags := Path(scratch, "flags")).write_text(f"--gtest_filter={chosen}")
        outcomes = _outcomes(names, run(f"--gtest_flagfile={flags}"))
    return outcomes._replace(by_test=outcomes.by_test | large)


def _is_too_large(name):
    sizes = re.search(r"_[NTC]{2}_(\d+)_(\d+)_(\d+)", name)
    return sizes and math.prod(map(int, sizes.groups())) > 1 << 32


def _write_category(source, category, path):
    """The suite takes many seconds to read all of its data, which is a signature and then a record a test."""
    with source.open("rb") as records, path.open("wb") as kept:
        head = records.read(1 << 16)
        size = head.index(_SIGNATURE_END) - len(_SIGNATURE_START)
        records.seek(kept.write(head[: size + len(_SIGNATURE_START + _SIGNATURE_END)]))
        while record := records.read(size):
            if (
                record[_FUNCTION].startswith(b"matmul")
                and record[_CATEGORY].rstrip(b"\0") == category.encode()
            ):
                kept.write(record)


def _outcomes(names, output):
    """A test that the suite never finished has failed."""
    by_test, printed = dict.fromkeys(names, FAILED), dict.fromkeys(names, "never ran")
    for section in output.split(f"[ RUN      ] {_GROUP}")[1:]:
        name, _, text = section.partition("\n")
        printed[name] = text.partition("[  FAILED  ]")[0]
        if f"[       OK ] {_GROUP}{name} " in text:
            by_test[name] = PASSED
        elif "NO solution found" in printed[name] and printed[name].count(": Failure") == 1:
            by_test[name] = NO_KERNEL
    return Outcomes(by_test, {name: printed[name] for name in names if by_test[name] == FAILED})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target")
    parser.add_argument("category", choices=("smoke", "quick", "pre_checkin", "nightly"))
    parser.add_argument("--kernels", type=Path, metavar="FOLDER", help="(default: the stock ones)")
    parser.add_argument("--match", default="", metavar="REGEX", help="only tests with this in their name")
    parser.add_argument("--sample", type=int, metavar="N")
    parser.add_argument("--unchecked", action="append", default=[], metavar="CHECK")
    given, hipblaslt = parser.parse_args(), installation()
    outcomes = run_suite(
        *(hipblaslt, given.target, (given.kernels or hipblaslt.stock_kernels).absolute(), given.category),
        pattern=given.match,
        sample=given.sample,
        unchecked=given.unchecked,
    )
    for name, outcome in outcomes.by_test.items():
        if outcome != PASSED:
            print(f"{outcome}: {name}", *outcomes.printed.get(name, "").splitlines(), sep="\n    ")
    print(", ".join(f"{outcomes.counts[outcome]:,} {outcome}" for outcome in OUTCOMES))
    return int(bool(outcomes.printed))


if __name__ == "__main__":
    sys.exit(main())
