"""Every witness."""

from tests.witnesses import gemms

WITNESSES = [*gemms.CORE]
