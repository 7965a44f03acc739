"""Build a project's `out/` folder from its specs, doing only what changed. See docs/building.md.

Read from the top: `graph` offers the `goals` to a `dodo.py`; a goal runs `steps`; a step works on a shard of
the `manifest`, which `planning` derives from the `inputs`; its `jobs` go to `workers`.

A build with nothing to do must start fast, so nothing here imports doit, pydantic, Jinja or NumPy before it
has work for them.
"""
