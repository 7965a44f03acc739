"""CPU time to verify a shipped kernel, this checkout's against the last release's, in one run.

    python benchmarks/verify_time.py [EVERY]

Both build the release's specs, and verify the same kernels, each on its own problems: one in 40, or in EVERY.
They take turns after each kernel, so that a busy machine slows both alike.
It exits with 1 if the ratio is worse than `BASELINES`.
"""

import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from build_against_revision import HERE, RELEASE, check_out
from build_harness import ENVIRONMENT, build, judge

BASELINES = {"verifying a shipped kernel": 0.39}

# For each line of a target and a name, prints the CPU seconds and the instructions that verifying it takes.
_VERIFIER = """
import gc, pathlib, sys, time
from subtile.build import workers
from subtile.index import read_index
from subtile.verify import verify_kernel
(getattr(workers, "free_memory_rarely", None) or workers.collect_garbage_rarely)()  # as `subtile verify` does
indexes = {folder.name: read_index(folder) for folder in pathlib.Path(sys.argv[1]).glob("gfx*")}
entries = {(target, each.name): each for target, index in indexes.items() for each in index}
gc.freeze()  # so that neither side is charged for this list
for target, name in map(str.split, sys.stdin):
    entry = entries[target, name]
    info, code_object = entry.info, indexes[target].load_code_object(entry.code_object)
    start = time.process_time()
    verdict = verify_kernel(info, code_object)
    assert verdict.passed, verdict
    print(time.process_time() - start, verdict.instructions, flush=True)
"""
_LISTER = """
import pathlib, sys
from subtile.index import read_index
for folder in sorted(pathlib.Path(sys.argv[1]).glob("gfx*")):
    print(*(f"{folder.name} {each.name}" for each in read_index(folder)), sep="\\n")
"""


def start(program, checkout, library):
    command, pipes = (
        [sys.executable, "-c", program, library],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    environment = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}  # as the workers of `subtile verify` have
    return subprocess.Popen(command, cwd=checkout, env=environment, text=True, **pipes)


def measure(verifier, kernel):
    print(kernel, file=verifier.stdin, flush=True)
    seconds, instructions = verifier.stdout.readline().split()
    return float(seconds), int(instructions)


def main(every):
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        release, verifiers = Path(name, "release"), []
        check_out(RELEASE, release)
        for number, checkout in enumerate((release, HERE)):
            project = Path(name, f"project{number}")
            shutil.copytree(release / "specs", project / "specs")
            build(project, checkout=checkout)
            verifiers.append(stack.enter_context(start(_VERIFIER, checkout, project / "out/lib")))
        first, *kernels = (
            start(_LISTER, release, Path(name, "project0/out/lib")).communicate()[0].splitlines()
        )
        for verifier in verifiers:
            measure(verifier, first)  # which loads LLVM, and compiles the core if need be
        rows = [[measure(verifier, kernel) for verifier in verifiers] for kernel in kernels[::every]]
    (old, old_work), (new, new_work) = (map(sum, zip(*side, strict=True)) for side in zip(*rows, strict=True))
    for title, seconds, work in ((RELEASE, old, old_work), ("here", new, new_work)):
        print(f"{title:<8}{seconds / len(rows):6.2f} CPU s and {work // len(rows):>9,} instructions a kernel")
    judge({"verifying a shipped kernel": new / old}, BASELINES)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
