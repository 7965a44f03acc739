"""The subclass of a module's class whose methods are rewritten. It has the same name, and is made once."""

import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType, MethodType
from typing import Any, NamedTuple

from torch import nn

from subtile.base.errors import Unsupported
from subtile.torch.layers import Linear
from subtile.torch.rewriting import calls
from subtile.torch.rewriting.gates import Gate, rewrite_gates
from subtile.torch.rewriting.products import Product, rewrite_products
from subtile.torch.rewriting.sharing import rewrite_sharing
from subtile.torch.rewriting.source import contents, parse, with_tree


class Rewritten(NamedTuple):
    """What a class's methods have, with those of its bases."""

    kind: Any
    products: list[Product]
    gates: list[tuple[Gate, dict[str, Any]]]  # each with the globals of its method
    runs: list[tuple[str, ...]]
    unread: list[str]  # the methods that have no source


class Adapted(nn.Module):
    """Keeps fused layers' weights side by side wherever PyTorch gives them new memory."""

    _original: type
    _subtile = calls.Plan()

    def _apply(self, *arguments: Any, **keywords: Any) -> Any:
        super()._apply(*arguments, **keywords)
        self._subtile.lay_out(self)
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _blank, (self._original,), *super().__reduce_ex__(2)[2:]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._subtile.lay_out(self)


def original_class(module: nn.Module) -> Any:
    return nn.Linear if type(module) is Linear else vars(type(module)).get("_original", type(module))


@cache
def adapted(kind: Any) -> Any:
    if kind in (nn.Linear, Linear) or issubclass(kind, Adapted):
        return Linear if kind is nn.Linear else kind
    # `Adapted` goes first, without putting `nn.Module` before the class's other bases.
    return _subclass(kind, (Adapted, rewritten(kind).kind), {"_original": kind})


@cache
def rewritten(kind: Any) -> Rewritten:
    if kind is nn.Linear or "_original" in vars(kind):
        return (
            Rewritten(Linear, [], [], [], [])
            if kind is nn.Linear
            else rewritten(kind._original)._replace(kind=kind)
        )
    bases: list[Any] = [rewritten(base) for base in kind.__bases__ if issubclass(base, nn.Module)]
    found = Rewritten(kind, *([x for base in bases for x in base[field]] for field in range(1, 5)))
    changed = {}
    names = () if kind.__module__.startswith(("torch.", "subtile.")) else (name for name, _ in methods(kind))
    for name in dict.fromkeys(name for name in names if inspect.isfunction(vars(kind).get(name))):
        function = inspect.unwrap(vars(kind)[name])
        if not inspect.isfunction(function) or (tree := parse(function)) is None:
            found.unread.append(f"{kind.__name__}.{name}")
            continue
        products, gates, runs = (
            rewrite_products(tree, function.__globals__),
            rewrite_gates(tree),
            rewrite_sharing(tree),
        )
        if (products or gates or runs) and (new := with_tree(vars(kind)[name], tree, calls)):
            changed[name] = new
            found.products.extend(products)
            found.gates.extend((gate, function.__globals__) for gate in gates)
            found.runs.extend(runs)
    new_bases = [base.kind for base in bases if not issubclass(kind, base.kind)]
    return (
        found._replace(kind=_subclass(kind, (kind, *new_bases), changed)) if changed or new_bases else found
    )


def methods(kind: Any) -> Iterator[tuple[str, CodeType]]:
    """Give the code of `forward`, and of each method that it may reach, by the method's name."""
    names, seen = ["forward"], set()
    while names:
        if (name := names.pop()) not in seen:
            seen.add(name)
            functions = (inspect.unwrap(vars(base)[name]) for base in kind.__mro__ if name in vars(base))
            codes = [each.__code__ for each in functions if inspect.isfunction(each)]
            for code in codes:
                codes += (each for each in code.co_consts if isinstance(each, CodeType))
                names += code.co_names
                yield name, code


def reaches_linear(module: nn.Module) -> bool:
    """Tell whether a module's `forward` is nn.Linear's, or leads there through `super()`."""
    for kind in type(module).__mro__:
        if kind in (nn.Linear, Linear):
            return True
        if "forward" in vars(kind):
            code = getattr(inspect.unwrap(vars(kind)["forward"]), "__code__", None)
            if not (code and {"super", "forward"} <= set(code.co_names)):
                break
    return False


def check_forward(module: nn.Module) -> None:
    """Raise if a module has been given a `forward` that does not lead to its class's."""
    if "forward" in vars(module) and not any(_holders(module)):
        raise Unsupported("its forward has been replaced")


def set_class(module: nn.Module, kind: Any) -> None:
    """Change a module's class, also for the wrappers that a device_map or tensor parallelism put on it."""
    if type(module) is kind:
        return
    holders = list(_holders(module))
    module.__class__ = kind
    for holder, name in holders:
        object.__setattr__(holder, name, MethodType(kind.forward, module))


def _holders(module: nn.Module) -> Iterator[tuple[object, str]]:
    """List the objects and attributes that hold the class's `forward`, bound to this module."""
    own, places = MethodType(type(module).forward, module), [(module, "forward"), (module, "_old_forward")]
    for holder, name in places:
        value = vars(module).get(name) if holder is module else contents(holder)
        if inspect.ismethod(value) and value == own:
            yield holder, name
        elif inspect.isfunction(value):
            cells = (cell for cell in value.__closure__ or () if all(cell is not x for x, _ in places))
            places += [(cell, "cell_contents") for cell in cells]


def _subclass(kind: Any, bases: tuple[Any, ...], members: dict[str, Any]) -> Any:
    names = {name: getattr(kind, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(kind)(kind.__name__, bases, names | members)


def _blank(kind: Any) -> nn.Module:
    return object.__new__(adapted(kind))
