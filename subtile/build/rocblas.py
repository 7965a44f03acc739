"""Build and verify the kernels that rocBLAS gets, as a second library that `out/` keeps to itself."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from subtile.build.inputs import SpecFile
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.contract.keys import Shape
from subtile.contract.solution import Solution
from subtile.index import Index, read_index
from subtile.release.tensile.export import LeftOut
from subtile.release.tensile.rocblas import derive
from subtile.tune.tuned_spec import used_spec_text


@contextmanager
def built_for_rocblas(
    libraries: Iterable[Index],
    options: Options,
    build: Callable[[Session], None],
    *,
    has_project: bool = True,
) -> Iterator[tuple[list[Index], LeftOut]]:
    """Give the kernels that are derived from these libraries. Without a project, nothing of them is kept."""
    derived = [derive(library, has_project) for library in libraries]
    left_out = [row for each in derived for row in each.left_out]
    targets = sorted({solution.target for each in derived for solution in each.solutions})
    if not targets:
        yield [], left_out
        return
    # One code object for each type of problem: rocBLAS finds a solution by its index only in the first copy
    # of a shard that it loaded, and it loads a copy for each row that names one.
    specs: dict[str, dict[tuple[Solution, int], set[Shape]]] = defaultdict(lambda: defaultdict(set))
    for solution, sizes in (item for each in derived for item in each.solutions.items()):
        problem = solution.problem
        spec = specs["_".join((*problem[:4], "pointers" if problem.pointer_array else "strided"))]
        spec.setdefault((solution, 0), set())
        for size in sizes:
            spec[solution, sum(size[3:])].add(size[:3])
    with TemporaryDirectory(prefix="subtile-") as scratch:
        options = options if has_project else replace(options, project=Path(scratch), out=None)
        options = replace(options, kernels=(), sample=None, problem=None, junit=None, verify_sizes=())
        options = replace(options, out=options.state_folder / "rocblas", targets=tuple(targets))
        with Session(options) as session:
            session.specs = [
                SpecFile(name, f"rocBLAS's {name}", used_spec_text(specs[name]).encode())
                for name in sorted(specs)
            ]
            build(session)
            yield [read_index(options.out_folder / "lib" / x, x) for x in targets], left_out
