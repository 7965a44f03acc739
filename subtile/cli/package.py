from argparse import ArgumentParser, Namespace

from subtile.build.packaging import package_settings
from subtile.cli import common
from subtile.cli.build import open_graph


def configure(parser: ArgumentParser) -> None:
    common.add_verify(parser)
    parser.add_argument(
        "--package-name", metavar="NAME", help="packages are NAME-TARGET (default: from package.toml)"
    )
    parser.add_argument("--package-version", metavar="VERSION", help="of the packages (default: subtile's)")
    parser.add_argument("--package-prefix", metavar="DIR", help="where they install (default: /opt/NAME)")
    parser.add_argument("--package-libdir", metavar="DIR", help="the C runtime's folder, such as lib64")
    parser.add_argument("--package-maintainer", metavar="TEXT", help="as in 'Name <address>'")
    parser.add_argument("--package-licence", "--package-license", metavar="SPDX", help="(default: MIT)")


def run(arguments: Namespace) -> None:
    package_settings(common.options_from(arguments))  # a mistake need not wait for verification
    with open_graph(arguments) as graph:
        graph.run("package")
    print(*graph.notes, sep="\n")
