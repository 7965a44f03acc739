"""Fragments that a project writes itself and names in a spec, as `path.py:function`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from numbers import Number
from types import SimpleNamespace
from typing import Any

from subtile.base.errors import SubtileError
from subtile.base.user_code import UserCode
from subtile.codegen import scalars
from subtile.codegen.templating import TemplateError
from subtile.contract.solution import FRAGMENT_POINTS, Solution
from subtile.isa import EXEC, VCC, Comment, Instruction, IsaError, Item, Label, Register, Trait, op
from subtile.isa.directives import MOST_STATEMENTS
from subtile.isa.instruction import Clobber, clobber_marks, with_origin
from subtile.isa.parser import ParseError, Parser
from subtile.isa.registers import SCC, names_in

_SCRATCH_VGPRS = scalars.VECTOR_TEMPORARIES.part(1, 6)  # from an even register, so that pairs work
_SCRATCH_SGPRS = scalars.SCALAR_TEMPORARIES
_WHAT_TO_RETURN = "return assembly text, instructions, a rocisa module or a list of these"


@dataclass(frozen=True)
class FragmentContext:
    """What a fragment's function is called with. It may write these registers, VCC, SCC and EXEC."""

    solution: SimpleNamespace  # the spec's keys, `target` and `name`
    values: tuple[Register, ...]  # in the epilogue, this lane's next results as f32 (or i32)
    vgprs: Register = _SCRATCH_VGPRS
    sgprs: Register = _SCRATCH_SGPRS
    # Only for an operation, which may read these and not write them.
    arguments: Mapping[str, Register | tuple[Register, ...]] = field(default_factory=dict)
    rows: tuple[Register, ...] = ()  # of D, for each value
    column: Register | None = None
    outputs: Mapping[str, tuple[Register, ...]] = field(default_factory=dict)  # it must write all these


def keys_for_users(solution: Solution) -> SimpleNamespace:
    """Give a solution as fragments and templates see it, with its keys as flat as a spec's."""
    return SimpleNamespace(**solution.spec_keys, name=solution.name)


class UserFragments:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._code = UserCode(sources)

    def placer(self, solution: Solution) -> Callable[..., list[Item]]:
        """Make the `fragment(point, values)` that one kernel's templates call."""
        named, placed = dict(solution.fragments), list[str]()

        def place(point: str, values: Iterable[Register] = (), **more: Any) -> list[Item]:
            if point not in FRAGMENT_POINTS:
                raise IsaError(
                    f"there is no fragment point {point!r}; there are {', '.join(FRAGMENT_POINTS)}"
                )
            if point not in named:
                return []
            placed.append(point)
            reference = named[point]
            context = FragmentContext(keys_for_users(solution), tuple(values), **more)
            parser = Parser(_symbols(context), label_prefix=f"{point}{len(placed)}_", note=reference)
            try:
                return _fenced(self._items(parser, reference, context), context, reference)
            except ParseError as error:
                where = f"{reference}, line {error.statement.line} of what it returned"
                raise TemplateError(f"{where}: {error}") from error
            except IsaError as error:
                raise TemplateError(f"{reference}: {error}") from error

        return place

    def _items(self, parser: Parser, reference: str, context: FragmentContext) -> list[Item]:
        return parser.parse(self._text(reference, context))

    def _text(self, reference: str, context: FragmentContext) -> str:
        """Print a fragment's result, instructions too, so that what is checked is what gets assembled."""
        try:
            with self._code.using(reference) as function:
                pieces = list(islice(_pieces(function(context)), MOST_STATEMENTS + 1))
        except SubtileError as error:
            raise TemplateError(str(error)) from error
        if len(pieces) > MOST_STATEMENTS:
            raise IsaError(f"it returned more than {MOST_STATEMENTS} lines")
        return "\n".join(piece.removesuffix("\n") for piece in pieces)


def _symbols(context: FragmentContext) -> dict[str, int]:
    """Name the context's registers as rocisa's `vgpr("Tmp")` and the like spell them."""
    symbols = {"vgprTmp": context.vgprs.index, "sgprTmp": context.sgprs.index}
    return symbols | {"vgprValue": context.values[0].index} if context.values else symbols


def _pieces(result: object) -> Iterator[str]:
    if isinstance(result, (Instruction, Label, Comment)):
        yield result.text
    elif isinstance(result, (list, tuple, Iterator)):
        for each in result:
            yield from _pieces(each)
    elif isinstance(result, (bytes, Number)) or type(result).__str__ is object.__str__:
        what = "None" if result is None else f"a value of type {type(result).__name__}"
        raise IsaError(f"it returned {what}; {_WHAT_TO_RETURN}")
    else:
        yield str(result)


def _fenced(items: list[Item], context: FragmentContext, reference: str) -> list[Item]:
    """Check that the items leave the kernel alone, and mark the registers that they clobber."""
    values = sum(value.mask for each in (context.values, *context.outputs.values()) for value in each)
    scratch = context.vgprs.mask | context.sgprs.mask | VCC.mask | SCC.mask
    labels = {item for item in items if isinstance(item, Label)}
    written = 0
    for item in items:
        if isinstance(item, Instruction):
            if offence := _offence(item, values | scratch | EXEC.mask, labels):
                raise IsaError(f"`{item}` {offence}")
            written |= item.writes
    for name, registers in context.outputs.items():
        if unwritten := [at for at, register in enumerate(registers) if not register.mask & written]:
            raise IsaError(f"it never writes outputs[{name!r}][{unwritten[0]}]; each value needs its own")
    items = [with_origin(each, Trait.FROM_FRAGMENT) if type(each) is Instruction else each for each in items]
    if written & EXEC.mask:
        items = [*items, op.s_mov_b64(EXEC, -1, note="the kernel goes on with every lane")]
    if not written & scratch:
        return items
    begin, end = clobber_marks(Clobber(reference, written & scratch))
    return [begin, *items, end]


def _offence(instruction: Instruction, writable: int, labels: set[Label]) -> str | None:
    if stray := instruction.writes & ~writable:
        return (
            f"writes {names_in(stray)}; a fragment may write only its context's registers, VCC, SCC and EXEC"
        )
    if instruction.traits & (Trait.STORE | Trait.ATOMIC | Trait.TO_LDS | Trait.LDS_WRITE):
        return "writes to memory or LDS, none of which is the fragment's; an operation can declare `outputs`"
    if instruction.traits & Trait.BARRIER or instruction.mnemonic == "s_endpgm":
        return "would put this wave out of step with its workgroup"
    if instruction.traits & Trait.BRANCH and instruction.operands[0] not in labels:
        return "branches to a label that the fragment does not define"
    return None
