"""Runs hipBLASLt's own tests of its GEMMs on the emulated GPU.

python -m tests.release.real_hipblaslt.suite TARGET CATEGORY [--kernels FOLDER] [--sample N] [--journal FILE]
"""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.release.real_hipblaslt.debian import installation
from tests.release.real_hipblaslt.records import Records

PASSED, NO_KERNEL, FAILED, TOO_LARGE = OUTCOMES = "passed", "no kernel", "failed", "too large"
_MOST_MULTIPLICATIONS = 1 << 32  # more would take many minutes
_TESTS_IN_A_PROCESS = 250
_NO_AMAX_OPERATION = "uncaught exception: map::at"  # Debian has that stock kernel for some targets only
_GROUP = "_/matmul_test.matmul/"


class Result(NamedTuple):
    number: int  # of the test's record
    name: str
    outcome: str
    printed: str = ""  # by a test that failed, the emulator's reports included


class Results(list):
    @property
    def counts(self):
        return Counter(result.outcome for result in self)

    def having(self, *outcomes):
        return [result for result in self if result.outcome in outcomes]


def run_suite(
    hipblaslt,
    target,
    kernels,
    category,
    *,
    pattern="",
    sample=None,
    unchecked=(),
    journal=None,
    tests_of=None,
    by_heuristic=False,
):
    """`pattern` is searched for in the tests' names. `sample` draws so many of them, always the same.

    The file `journal` gets each result, and tests that it records as passed are not run again.
    `tests_of` is another target, whose list of tests is taken. With `by_heuristic`, tests ask hipBLASLt for
    a kernel even if they would try all indices from 0 up, which never reaches ours.
    """
    records = Records.of(hipblaslt)

    def run(numbers, *words):
        with tempfile.TemporaryDirectory() as scratch:
            (data := Path(scratch, "data")).write_bytes(records.file_with(numbers, by_heuristic))
            command = [hipblaslt.program("hipblaslt-test"), "--data", data, *words]
            flags = ["--replay", *(f"--unchecked={check}" for check in unchecked)]
            return hipblaslt.run(target, kernels, command, flags=flags).stdout.decode(errors="replace")

    numbers = records.numbers(tests_of or target, category)
    if pattern:
        listed = re.findall(rf"^  matmul/{category}_((\d+)\S+)", run(numbers, "--gtest_list_tests"), re.M)
        numbers = [int(number) for name, number in listed if re.search(pattern, name)]
    if sample and sample < len(numbers):
        numbers = sorted(random.Random(0).sample(numbers, sample))
    known = _passed_before(journal)
    for number in numbers:
        if records.multiplications(number) > _MOST_MULTIPLICATIONS:
            known[number] = Result(number, f"{number}_{records.group(number)}", TOO_LARGE)
    while waiting := [number for number in numbers if number not in known][:_TESTS_IN_A_PROCESS]:
        output = run(waiting, f"--gtest_filter={_GROUP}*")
        results = list(_results(records, category, output))
        assert results, f"the suite ran none of the tests {waiting}:\n{output}"
        known |= {result.number: result for result in results}
        if journal:
            with journal.open("a") as file:
                file.writelines(json.dumps(result) + "\n" for result in results)
    return Results(known[number] for number in numbers)


def _passed_before(journal):
    lines = journal.read_text().splitlines() if journal and journal.exists() else ()
    results = (Result(*json.loads(line)) for line in lines)
    return {result.number: result for result in results if result.outcome == PASSED}


def _results(records, category, output):
    """A test that the suite started and never finished has failed."""
    for section in output.split(f"[ RUN      ] {_GROUP}{category}_")[1:]:
        name, _, text = section.partition("\n")
        number, printed = int(name.partition("_")[0]), text.partition("[  FAILED  ]")[0]
        lacks_amax = records.uses_amax_operation(number) and _NO_AMAX_OPERATION in printed
        if f"[       OK ] {_GROUP}{category}_{name} " in text:
            yield Result(number, name, PASSED)
        elif (lacks_amax or "NO solution found" in printed) and printed.count(": Failure") == 1:
            yield Result(number, name, NO_KERNEL)
        else:
            yield Result(number, name, FAILED, printed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target")
    parser.add_argument("category", choices=("smoke", "quick", "pre_checkin", "nightly"))
    parser.add_argument("--kernels", type=Path, metavar="FOLDER", help="(default: the stock ones)")
    parser.add_argument("--match", default="", metavar="REGEX", help="only tests with this in their name")
    parser.add_argument("--sample", type=int, metavar="N")
    parser.add_argument("--unchecked", action="append", default=[], metavar="CHECK")
    parser.add_argument(
        "--journal", type=Path, metavar="FILE", help="keeps results, for a later run to resume"
    )
    parser.add_argument("--tests-of", metavar="TARGET", help="take the tests that this target would run")
    parser.add_argument("--by-heuristic", action="store_true", help="never search for kernels by index")
    given, hipblaslt = parser.parse_args(), installation()
    results = run_suite(
        *(hipblaslt, given.target, (given.kernels or hipblaslt.stock_kernels).absolute(), given.category),
        pattern=given.match,
        sample=given.sample,
        unchecked=given.unchecked,
        journal=given.journal,
        tests_of=given.tests_of,
        by_heuristic=given.by_heuristic,
    )
    for result in results.having(NO_KERNEL, FAILED, TOO_LARGE):
        print(f"{result.outcome}: {result.name}", *result.printed.splitlines(), sep="\n    ")
    print(", ".join(f"{results.counts[outcome]:,} {outcome}" for outcome in OUTCOMES))
    return int(bool(results.having(FAILED)))


if __name__ == "__main__":
    sys.exit(main())
