"""One self-contained HTML page about a project's kernels. See docs/tuning.md."""

from subtile.report.page import Row, render, sample
from subtile.report.studies import study

__all__ = ["Row", "render", "sample", "study"]
