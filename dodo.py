"""`doit build`, `doit verify`, `doit package`, `doit report` and more: see docs/commands.md."""

from subtile.build.graph import doit_tasks

globals().update(doit_tasks(__file__))
