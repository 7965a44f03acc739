from argparse import Namespace

from subtile.cli.views import configure, write

__all__ = ["configure", "run"]


def run(arguments: Namespace) -> None:
    write(arguments, "geometry")
