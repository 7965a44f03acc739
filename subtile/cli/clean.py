from argparse import ArgumentParser, Namespace

from subtile.build.session import clean
from subtile.cli import common


def configure(parser: ArgumentParser) -> None:
    common.add_folders(parser)


def run(arguments: Namespace) -> None:
    clean(common.options_from(arguments))
