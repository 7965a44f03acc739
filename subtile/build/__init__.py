"""From a project's specs to its `out/` folder, doing only what changed. See docs/building.md.

Only `graph`, `request` and `progress` know of doit. A build with nothing to do must start fast, so nothing
here imports pydantic, Jinja or NumPy before it has work for them.
"""
