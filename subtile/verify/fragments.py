"""The references that users' fragments carry."""

import inspect
from collections.abc import Mapping

import numpy as np

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.contract.solution import Solution
from subtile.runtime.call import Array
from subtile.verify.reference import FragmentReference


def fragment_references(solution: Solution, sources: Mapping[str, str]) -> dict[str, FragmentReference]:
    """Load the references of the fragments that change results, by their points."""
    code = UserCode(sources)
    found = {
        point: _reference(code, at) for point, at in solution.fragments if point in ("epilogue", "operation")
    }
    return {point: reference for point, reference in found.items() if reference}


def _reference(code: UserCode, location: str) -> FragmentReference | None:
    with code.using(location) as function:
        reference, tolerance = getattr(function, "reference", None), float(getattr(function, "tolerance", 0))
    if reference is None:
        return None

    def guarded(values: Array, offered: Mapping[str, object]) -> Array:
        """Call the reference with the arguments that it names."""
        try:
            with code.using(location):
                named = inspect.signature(reference).parameters if offered else ()
                result = reference(
                    values.copy(), **{name: offered[name] for name in offered if name in named}
                )
                return np.asarray(result, values.dtype).reshape(values.shape)
        except SubtileError as error:
            raise SubtileError(f"the reference of {location} failed: {error}") from error

    return FragmentReference(guarded, tolerance)
