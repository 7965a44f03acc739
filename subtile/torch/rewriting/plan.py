"""What one module uses of its class's rewriting: the weights that it multiplies by, and its fusions."""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from torch import Tensor, nn

from subtile.base.errors import Unsupported
from subtile.torch import joining
from subtile.torch.activations import activation_of, depends_on_mode, is_pure
from subtile.torch.rewriting.calls import FusedGate, Plan
from subtile.torch.rewriting.classes import Adapted, Rewritten, adapted, check_forward, rewritten, set_class
from subtile.torch.rewriting.gates import Gate
from subtile.torch.rewriting.products import Product, resolve

Outcome = tuple[tuple[str, ...], str]  # some layers' names, and what the report says of them


class Use(NamedTuple):
    """A module's own product with a matrix, which may be a parameter of one of its children."""

    user: nn.Module
    product: Product
    owner: nn.Module
    weight: Tensor


def uses(module: nn.Module) -> Iterator[Use]:
    for product in dict.fromkeys(rewritten(module.__class__).products):
        owner: Any = module
        axes = (2, 3) if product.is_indexed or product.is_batched else (2,)
        for name in product.path.split("."):
            if (weight := owner._parameters.get(name)) is not None and weight.ndim in axes:
                yield Use(module, product, owner, weight)
            if (owner := owner._modules.get(name)) is None:
                break


def update_plan(module: nn.Module, **changes: Any) -> None:
    set_class(module, adapted(module.__class__))
    vars(module)["_subtile"] = plan_of(module)._replace(**changes)


def plan_of(module: nn.Module) -> Plan:
    return vars(module).get("_subtile", Plan())


def fuse(module: nn.Module, pinned: set[int]) -> Iterator[Outcome]:
    """Fuse what can be of a module's moved layers. The memory at `pinned` addresses must stay there."""
    found, children = rewritten(module.__class__), module._modules
    gates, runs, refused = dict[str, FusedGate](), list[tuple[str, ...]](), list[tuple[str, ...]]()
    if found.unread and len(moved := [x for x in children if joining.is_moved(children[x])]) > 1:
        yield tuple(moved), f"not fused, because the source of {found.unread[0]} cannot be read"
    for names, gate, namespace in _candidates(found, children):
        layers, taken = [children[name] for name in names], set[str]().union(*runs, *refused)
        if taken.intersection(names) and not (gate and names in runs):
            continue
        try:
            check_forward(module)
            joining.check(layers, pinned)
        except Unsupported as error:
            refused.append(names)
            yield names, f"not fused, because {error}"
            continue
        runs += [names] * (names not in runs)
        if gate and (fused := _fused_gate(module, gate, namespace)):
            gates[gate.key] = fused
            yield names, f"fused, with {fused.name}"
        elif len(names) > 1:
            yield names, "fused"
    runs = [run for run in runs if len(run) > 1]
    if gates or runs or isinstance(module, Adapted):
        update_plan(module, gates=gates, runs=tuple(runs))
        plan_of(module).lay_out(module)


def _candidates(
    found: Rewritten, children: dict[str, Any]
) -> Iterator[tuple[tuple[str, ...], Gate | None, Any]]:
    """List the moved layers of each gate, and then of each run. A layer can lie in only one: the first."""

    def has_moved(name: str) -> bool:
        return joining.is_moved(children.get(name))

    for gate, namespace in found.gates:
        if all(map(has_moved, gate.layers)):
            yield gate.layers, gate, namespace
    for run in sorted(dict.fromkeys(found.runs), key=len, reverse=True):
        if len(names := tuple(takewhile(has_moved, run))) > 1:
            yield names, None, None


def _fused_gate(module: nn.Module, gate: Gate, namespace: dict[str, Any]) -> FusedGate | None:
    function = resolve(ast.parse(gate.function, mode="eval").body, namespace | {gate.owner: module})
    if not (callable(function) and is_pure(function)) or depends_on_mode(function):
        return None
    name = activation_of(partial(function, **dict(gate.keywords)))
    has_kernel = name and joining.has_gate_kernel([module._modules[each] for each in gate.layers], name)
    return FusedGate(gate.layers, function, name) if name and has_kernel else None
