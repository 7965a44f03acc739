"""The C runtime: its sources, and the tables that an index carries for it. See docs/c-runtime.md.

C knows no spec key, schedule or argument. `rules` runs Python's own rules on the traced values of `formula`,
`tables` stores what they did, and C repeats it.
"""
