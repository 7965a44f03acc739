"""The errors that a user can cause, and so must read without a traceback."""


class SubtileError(Exception):
    """A mistake in input or set-up. Its message is complete without a traceback."""


class Unsupported(SubtileError):
    """No kernel in the library can compute the problem; the message says why."""


def lacking(what: str, module: str) -> SubtileError:
    """Make the error for a module that an installation without our dependencies lacks."""
    return SubtileError(
        f"{what} needs `{module}`, which is not installed; install subtile with its dependencies"
    )
