"""With many spec files, planning is spread over worker processes."""

import pytest

from subtile.spec import SpecError
from tests.build.projects import spec
from tests.support import run_graph, write_files

SPECS = {f"specs/s{number}.yaml": spec(f"tile: {16 * number}x16x32") for number in range(1, 9)}


def test_the_library_is_the_same_as_with_one_job(tmp_path):
    built = []
    for jobs in (1, 2):
        write_files(tmp_path / str(jobs), SPECS)
        run_graph(tmp_path / str(jobs), jobs=jobs)
        built.append(
            {path.name: path.read_bytes() for path in (tmp_path / f"{jobs}/out/lib/gfx950").iterdir()}
        )
    assert built[0] == built[1]
    assert len(built[0]) == len(SPECS) + 1


def test_all_files_problems_come_back_together(tmp_path):
    write_files(
        tmp_path, SPECS | {"specs/s2.yaml": spec("wavse: 1x1"), "specs/s7.yaml": spec("tile: 17x16x32")}
    )
    with pytest.raises(SpecError) as error:
        run_graph(tmp_path, jobs=2)
    assert [(problem.file, problem.key) for problem in error.value.problems] == [
        ("specs/s2.yaml", "wavse"),
        ("specs/s7.yaml", "tile"),
    ]
