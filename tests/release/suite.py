"""Runs hipBLASLt's or rocBLAS's own tests of GEMMs on the emulated GPU.

python -m tests.release.suite LIBRARY TARGET CATEGORY [--kernels FOLDER] [--sample N] [--journal FILE]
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

from tests.release.debian import HIPBLASLT, ROCBLAS, installation
from tests.release.real_hipblaslt.records import Records as HipblasltRecords
from tests.release.real_rocblas.records import Records as RocblasRecords

OUTCOMES = PASSED, IDLE, NO_KERNEL, FAILED, TOO_LARGE = (
    *("passed", "passed with no launch from the folder"),
    *("no kernel", "failed", "too large"),
)
_RECORDS = {HIPBLASLT: HipblasltRecords, ROCBLAS: RocblasRecords}
_MOST_MULTIPLICATIONS = 1 << 32  # more would take many minutes
_TESTS_IN_A_PROCESS = 250


class Result(NamedTuple):
    number: int  # of the test's record
    name: str
    outcome: str
    printed: str = ""  # by a test that failed, the emulator's reports included
    kernels: tuple = ()  # that it launched from the folder, if the library says


class Results(list):
    @property
    def counts(self):
        return Counter(result.outcome for result in self)

    def having(self, *outcomes):
        return [result for result in self if result.outcome in outcomes]


def run_suite(
    installed,
    target,
    kernels,
    category,
    *,
    records=None,
    numbers=None,
    pattern="",
    sample=None,
    unchecked=(),
    journal=None,
):
    """`pattern` is searched for in the tests' names. `sample` draws so many of them, always the same.

    The file `journal` gets each result, and tests that it records as passed are not run again.
    `records` and their `numbers` are by default all that the library would run on this target.
    """
    records = records or _RECORDS[installed.library].of(installed)

    def run(numbers, *words):
        with tempfile.TemporaryDirectory() as scratch:
            (data := Path(scratch, "data")).write_bytes(records.file_with(numbers))
            command = [installed.program(records.program), "--data", data, *words]
            flags = ["--replay", *(f"--unchecked={check}" for check in unchecked)]
            done = installed.run(target, kernels, command, flags=flags, variables=records.variables)
            return done.stdout.decode(errors="replace")

    numbers = numbers or records.numbers(target, category)
    if sample and not pattern:  # with spares, since a suite passes over some records
        numbers = random.Random(0).sample(numbers, min(2 * sample, len(numbers)))
    listed = re.findall(rf"^  \w+/{category}_((\d+)\S+)", run(numbers, "--gtest_list_tests"), re.M)
    wanted = {int(number) for name, number in listed if re.search(pattern, name)}
    numbers = [number for number in numbers if number in wanted]
    if sample and pattern:
        random.Random(0).shuffle(numbers)
    numbers = sorted(numbers[:sample])
    known = _passed_before(journal)
    for number in numbers:
        if records.multiplications(number) > _MOST_MULTIPLICATIONS:
            known[number] = Result(number, f"{number}_{records.group(number)}", TOO_LARGE)
    while waiting := [number for number in numbers if number not in known][:_TESTS_IN_A_PROCESS]:
        output = run(waiting, f"--gtest_filter=_/*/{category}_*")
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
    return {result.number: result for result in results if result.outcome in (PASSED, IDLE)}


def _results(records, category, output):
    """A test that the suite started and never finished has failed."""
    for section in re.split(rf"\[ RUN      \] {records.test_names}{category}_", output)[1:]:
        name, _, text = section.partition("\n")
        number, printed = int(name.partition("_")[0]), text.partition("[  FAILED  ]")[0]
        kernels = records.kernels(printed)
        if re.search(rf"\[       OK \] \S+{re.escape(name)} ", text):
            yield Result(number, name, IDLE if kernels == [] else PASSED, "", tuple(kernels or ()))
        elif records.lacks_kernel(number, printed):
            yield Result(number, name, NO_KERNEL)
        else:
            yield Result(number, name, FAILED, printed, tuple(kernels or ()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    libraries = {each.name: each for each in _RECORDS}
    parser.add_argument("library", choices=libraries)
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
    parser.add_argument("--by-heuristic", action="store_true", help="hipBLASLt: never search by index")
    parser.add_argument("--complex", action="store_true", help="rocBLAS: complex types, and not real ones")
    given = parser.parse_args()
    installed = installation(libraries[given.library])
    records = _RECORDS[installed.library].of(installed, *[True] * given.by_heuristic)
    results = run_suite(
        *(installed, given.target, (given.kernels or installed.stock_kernels).absolute(), given.category),
        records=records,
        numbers=records.numbers(given.tests_of or given.target, given.category, *[True] * given.complex),
        pattern=given.match,
        sample=given.sample,
        unchecked=given.unchecked,
        journal=given.journal,
    )
    for result in results.having(NO_KERNEL, FAILED, TOO_LARGE):
        print(f"{result.outcome}: {result.name}", *result.printed.splitlines(), sep="\n    ")
    print(", ".join(f"{results.counts[outcome]:,} {outcome}" for outcome in OUTCOMES))
    if kernels := {kernel for result in results for kernel in result.kernels}:
        print(f"{len(kernels):,} kernels were launched")
    return int(bool(results.having(FAILED)))


if __name__ == "__main__":
    sys.exit(main())
