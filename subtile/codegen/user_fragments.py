"""Fragments that a project writes itself and names in a spec, as `path.py:function`."""

import sys
import types
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from subtile.codegen import scalars
from subtile.codegen.templating import TemplateError
from subtile.isa import Comment, Instruction, IsaError, Item, Label, Register
from subtile.isa.parser import Parser
from subtile.isa.registers import M0, SCALAR_FILE_MASK, VECTOR_MASK, names_in
from subtile.solution import Solution


@dataclass(frozen=True)
class FragmentContext:
    """What a fragment's function is called with. It may write these registers, VCC and SCC, and no others."""

    solution: Solution
    values: tuple[Register, ...]  # in the epilogue, this lane's next results as f32 (or i32)
    vgprs: Register = scalars.VECTOR_TEMPORARIES.part(1, 6)  # noqa: RUF009 - registers never change
    sgprs: Register = scalars.SCALAR_TEMPORARIES


class UserFragments:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._modules: dict[str, types.ModuleType] = {}

    def placer(self, solution: Solution) -> Callable[..., list[Item]]:
        """The `fragment(point, values)` that one kernel's templates call."""
        named, placed = dict(solution.fragments), list[str]()

        def place(point: str, values: Iterable[Register] = ()) -> list[Item]:
            if point not in named:
                return []
            placed.append(point)
            context = FragmentContext(solution, tuple(values))
            try:
                return self._run(named[point], context, f"{point}{len(placed)}_")
            except Exception as error:
                kind = "" if isinstance(error, IsaError) else f"{type(error).__name__}: "
                raise TemplateError(f"{named[point]}: {kind}{error}") from error

        return place

    def _run(self, reference: str, context: FragmentContext, label_prefix: str) -> list[Item]:
        path, _, name = reference.rpartition(":")
        function = getattr(self._module(path), name, None)
        if not callable(function):
            raise IsaError(f"the file has no function `{name}`")
        symbols = {"vgprTmp": context.vgprs.index, "sgprTmp": context.sgprs.index}
        if context.values:
            symbols["vgprValue"] = context.values[0].index
        items = _items(function(context), Parser(symbols, label_prefix))
        allowed = context.vgprs.mask | context.sgprs.mask | sum(value.mask for value in context.values)
        for item in items:
            if isinstance(item, Instruction) and (stray := item.writes & _KERNELS_OWN & ~allowed):
                raise IsaError(f"`{item}` writes {names_in(stray)}, which the kernel is using")
        return items

    def _module(self, path: str) -> types.ModuleType:
        if path not in self._modules:
            # Dataclasses and the like look their module up by name.
            module = sys.modules[f"subtile_fragment:{path}"] = types.ModuleType(f"subtile_fragment:{path}")
            exec(compile(self._sources[path], path, "exec"), module.__dict__)
            self._modules[path] = module
        return self._modules[path]


_KERNELS_OWN = VECTOR_MASK | SCALAR_FILE_MASK | M0.mask


def _items(result: Any, parser: Parser) -> list[Item]:
    """Text, instructions, anything that prints as assembly (a rocisa module does), or a list of these."""
    if result is None:
        raise IsaError("it returned nothing; return assembly text, instructions or a rocisa module")
    if isinstance(result, (Instruction, Label, Comment)):
        return parser.parse(result.text)
    if isinstance(result, (list, tuple, types.GeneratorType)):
        return [item for each in result for item in _items(each, parser)]
    return parser.parse(str(result))
