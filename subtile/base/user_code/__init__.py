"""Run a project's own Python files, and record what they read, as Ninja's deps log does for a compiler.

A build's keys cover the inputs that earlier runs recorded. A job that reads any other raises `NewInputs`:
its result is dropped, and the build goes on with keys that cover those too.
"""

from subtile.base.user_code.inputs import Input, UserFiles
from subtile.base.user_code.loader import NewInputs, UserCode, only_known_inputs

__all__ = ["Input", "NewInputs", "UserCode", "UserFiles", "only_known_inputs"]
