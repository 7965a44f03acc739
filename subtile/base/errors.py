"""The errors that a user can cause, and so must read without a traceback."""


class SubtileError(Exception):
    """A mistake in input or set-up. Its message is complete without a traceback."""


class Unsupported(SubtileError):
    """No kernel in the library can compute the problem; the message says why."""
