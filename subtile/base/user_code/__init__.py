"""A project's own Python files: `survey` finds all that they can reach, and `UserCode` runs them on that.

The build's keys hold what the survey found, and the loader refuses anything else.
"""

from subtile.base.user_code.loader import UserCode
from subtile.base.user_code.reach import Reach, UserFiles

__all__ = ["Reach", "UserCode", "UserFiles"]
