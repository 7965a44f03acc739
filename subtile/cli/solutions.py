"""`subtile list`"""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from subtile.build.session import Session
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_project(parser)
    parser.add_argument(
        "--dropped", action="store_true", help="list the combinations that cannot run, and why"
    )
    common.add_json(parser)


def run(arguments: Namespace) -> None:
    with Session(common.options_from(arguments), read_only=True) as session:
        dropped = session.manifest.dropped
        rows = _dropped(session) if arguments.dropped else _solutions(session)
    if arguments.json:
        print(json.dumps(rows))
        return
    if rows:
        cells = [
            [", ".join(cell) if isinstance(cell, tuple) else cell for cell in row.values()] for row in rows
        ]
        common.print_table([list(rows[0]), *cells])
    if arguments.dropped and not rows:
        print("nothing was dropped")
    elif dropped and not arguments.dropped:
        print(f"dropped {common.count(dropped, 'combination')}; --dropped says why")


def _solutions(session: Session) -> list[dict[str, Any]]:
    return [
        {"name": kernel.name, "target": kernel.target}
        | kernel.info.resources._asdict()
        | {"libraries": kernel.libraries}
        for _, kernel in sorted(session.manifest.kernels.items())
    ]


def _dropped(session: Session) -> list[dict[str, Any]]:
    from subtile.spec import load_spec

    targets = session.options.targets
    return [
        {"name": dropped.name, "target": dropped.target, "reason": str(dropped.reason)}
        for spec in session.specs
        for dropped in load_spec(spec.data, spec.path, targets).dropped
        if not targets or dropped.target in targets
    ]
