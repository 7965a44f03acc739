import json
from argparse import ArgumentParser, Namespace

from subtile.build.explain import explain
from subtile.build.session import Session
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_project(parser)
    common.add_shared_cache(parser)
    common.add_json(parser)


def run(arguments: Namespace) -> None:
    with Session(common.options_from(arguments), read_only=True) as session:
        changes = explain(session)
    if arguments.json:
        print(json.dumps([change._asdict() for change in changes]))
    elif changes:
        common.print_table(changes)
    else:
        print("everything is up to date")
