"""An epilogue: a value for each key that an operation declares, and the operations that those turn on."""

from collections import namedtuple
from collections.abc import Container, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from subtile.contract.keys import ANY, SWITCH, spell
from subtile.contract.operation import Conflict, Operation, ProblemType
from subtile.contract.operations import OPERATIONS
from subtile.target import ELEMENTS
from subtile.target.elements import working_type

_OWNERS = {name: kind for kind in OPERATIONS for name in kind.keys}
EPILOGUE_KEYS = {name: kind.keys[name] for name, kind in _OWNERS.items()}
OPTIONS = {option: key for kind in OPERATIONS for option, key in kind.options.items()}

if TYPE_CHECKING:
    _Values = Any  # a type checker cannot know the fields
else:
    _Values = namedtuple("_Values", EPILOGUE_KEYS, defaults=[key.default for key in EPILOGUE_KEYS.values()])


class Epilogue(_Values):  # type: ignore[misc]
    __slots__ = ()

    @property
    def halves(self) -> int:
        """A has this many times D's rows."""
        return 2 if self.gate else 1

    @property
    def keys_in_use(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return {name: value for name, value in self._asdict().items() if value != self._field_defaults[name]}

    def settled(self, d: str, turn: int = 0) -> "Epilogue":
        """Give an epilogue that a call may ask of this one: each `any` takes one of its values, by turns."""
        choices = (each for kind in OPERATIONS for each in kind.run_time_choices(self, d).items())
        settled: Epilogue = self._replace(
            **{key: values[turn % len(values)] for key, values in choices if getattr(self, key) == ANY}
        )
        return settled

    def served_by(self, key: str) -> Container[object] | None:
        """List the values of a key with which a kernel computes this epilogue. None is all of them."""
        return _OWNERS[key].served_by(key, self)

    def codes(self) -> dict[str, int]:
        """Give the arguments that tell a kernel to compute this epilogue."""
        return {name: code for kind in OPERATIONS for name, code in kind.codes(self).items()}

    def transposed(self) -> "Epilogue | None":
        """Give the epilogue that does the same to D's transpose, or None if there is none."""
        return _transposed(self)


@cache
def operations_for(epilogue: Epilogue, d: str, with_own: bool = False) -> tuple[Operation, ...]:
    """List an epilogue's operations in the order of the arithmetic."""
    declared = filter(None, (kind.declare(epilogue, d) for kind in OPERATIONS))
    return tuple(each for each in declared if with_own or each.name != "own")


@cache
def number_options() -> set[str]:
    """List the options that are plain numbers, and so mean the same however a call lays D out."""
    switches = {key for key in OPTIONS.values() if EPILOGUE_KEYS[key].values == SWITCH}
    declared = (each for key in switches for each in operations_for(Epilogue(**{key: True}), "f32"))
    return {x.name for operation in declared for x in operation.arguments if x.test_values} & OPTIONS.keys()


def conflicts(problem: ProblemType) -> Iterator[Conflict]:
    """Find the keys of an epilogue that do not go together, or with the problem's types."""
    working = working_type(ELEMENTS[problem.d]).name
    for name in problem.epilogue.keys_in_use:
        if working not in _OWNERS[name].arithmetic:
            key, kind = EPILOGUE_KEYS[name], "integers" if working == "i32" else working
            rule = f"it works on f32 floats, and an {problem.d} result is computed in {kind}"
            yield Conflict(name, rule, spell(key.default)) if key.values else Conflict("fragments", rule)
    for operation in OPERATIONS:
        yield from operation.conflicts(problem)


@cache
def _transposed(epilogue: Epilogue) -> Epilogue | None:
    for kind in OPERATIONS:
        if (other := kind.transposed(epilogue)) is None:
            return None
        epilogue = other
    return epilogue
