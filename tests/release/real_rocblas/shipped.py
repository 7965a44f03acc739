"""What `subtile package` gives rocBLAS of the shipped specs, without the minutes in which it verifies."""

from contextlib import contextmanager
from pathlib import Path

from subtile.build.goals import Build
from subtile.build.options import Options
from subtile.build.rocblas import built_for_rocblas
from subtile.build.session import Session
from subtile.index import read_index


@contextmanager
def shipped_for_rocblas(target, out, project=Path(__file__).parents[3]):
    """Gives the libraries, which stay in the folder `out`."""

    def build(session):
        Build(session).reach("build")

    options = Options(project, out, (target,))
    with Session(options) as session:
        build(session)
    with built_for_rocblas([read_index(out / "lib" / target)], options, build) as (libraries, _):
        yield libraries
