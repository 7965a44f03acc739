"""Find `act(gate(x)) * up(x)`, in one statement or several, from two layers or the halves of one."""

import ast
import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

from subtile.torch.rewriting.source import CALLS, SCOPES, expression, in_order, layer_call

_MOST_STEPS = 4  # statements before the product
_RESULT = "__gated__"
_CONDITIONAL = (*SCOPES, ast.IfExp, ast.BoolOp)


class Gate(NamedTuple):
    layers: tuple[str, ...]  # the gate's and the other, or the one that gives both halves
    owner: str  # the name of self
    function: str  # the activation, such as "self.act_fn" or "F.gelu"
    keywords: tuple[tuple[str, Any], ...]  # its constant arguments

    @property
    def key(self) -> str:
        return repr(tuple(self))


class _Value(NamedTuple):
    """What a layer gave for a variable, perhaps halved, and perhaps then activated."""

    layer: str
    x: str
    steps: frozenset[ast.stmt] = frozenset()  # that computed it
    half: int | None = None
    activation: ast.Call | None = None


def rewrite_gates(tree: ast.FunctionDef) -> list[Gate]:
    """Put each gate's statements in the `else` of an `if` that tries the kernel."""
    nodes = [node for node in in_order(tree) if node is tree or not isinstance(node, SCOPES)]
    blocks = [getattr(node, field, None) for node in nodes for field in ("body", "orelse")]
    found = []
    for block in (each for each in blocks if isinstance(each, list)):
        for last in list(block):
            end = block.index(last)
            for start in range(end, max(end - _MOST_STEPS, 0) - 1, -1):
                if match := _match(tree, block[start:end], last):
                    found.append(match[0])
                    block[start : end + 1] = [match[1]]
                    break
    return found


def _match(tree: ast.FunctionDef, steps: list[ast.stmt], last: ast.stmt) -> tuple[Gate, ast.If] | None:
    owner, values = tree.args.args[0].arg, dict[str, _Value]()
    if not isinstance(last, ast.Assign | ast.Return) or not all(_assign(x, owner, values) for x in steps):
        return None
    for product in _products(last):
        factors = [_value(each, owner, values) for each in (product.left, product.right)]
        gate, up = sorted(factors, key=lambda each: not (each and each.activation))
        if not (gate and up and gate.activation) or up.activation or gate.x != up.x:
            continue
        halves = (0, 1) if gate.layer == up.layer else (None, None)
        if (gate.half, up.half) != halves or gate.steps | up.steps != set(steps):
            continue
        if any(_is_needed(name, tree, steps, last, product) for name in values):
            continue
        call = gate.activation
        keywords = tuple((each.arg or "", ast.literal_eval(each.value)) for each in call.keywords)
        site = Gate(tuple(dict.fromkeys([gate.layer, up.layer])), owner, ast.unparse(call.func), keywords)
        result = expression(_RESULT, product)
        fused = copy.deepcopy(last, {id(product): result})
        test = f"({_RESULT} := {CALLS}.gated({owner}, {site.key!r}, {site.function}, {gate.x})) is not None"
        return site, ast.copy_location(ast.If(expression(test, product), [fused], [*steps, last]), last)
    return None


def _products(node: ast.AST) -> Iterator[ast.BinOp]:
    """List the multiplications that are sure to run if the statement does."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        yield node
    if not isinstance(node, _CONDITIONAL):
        for child in ast.iter_child_nodes(node):
            yield from _products(child)


def _assign(step: ast.stmt, owner: str, values: dict[str, _Value]) -> bool:
    """Note what a statement assigns, and tell whether that could be part of a gate."""
    match step:
        case ast.Assign([ast.Name(name)], source) if value := _value(source, owner, values):
            values[name] = value._replace(steps=value.steps | {step})
            return True
        case ast.Assign(
            [ast.Tuple([ast.Name(first), ast.Name(second)])], ast.Call(ast.Attribute(whole, "chunk")) as call
        ):
            given = [*call.args, *(each.value for each in call.keywords)]
            whole = given.pop(0) if ast.unparse(whole) == "torch" and given else whole
            value = _value(whole, owner, values)
            if (
                value
                and (value.half, value.activation) == (None, None)
                and list(map(ast.unparse, given)) == ["2", "-1"]
            ):
                for half, name in enumerate((first, second)):
                    values[name] = value._replace(steps=value.steps | {step}, half=half)
                return True
    return False


def _value(node: ast.expr, owner: str, values: dict[str, _Value]) -> _Value | None:
    if (names := layer_call(node, owner)) and names[1] not in values:
        return _Value(*names)
    match node:
        case ast.Name(name):
            return values.get(name)
        case ast.Call(function, [argument], keywords) if inner := _value(argument, owner, values):
            is_named = all(part.isidentifier() for part in ast.unparse(function).split("."))
            is_constant = all(each.arg and isinstance(each.value, ast.Constant) for each in keywords)
            if is_named and is_constant and not inner.activation:
                return inner._replace(activation=node)
    return None


def _is_needed(name: str, tree: ast.AST, steps: list[ast.stmt], last: ast.stmt, product: ast.AST) -> bool:
    """Tell whether other code may read a variable that the kernel will not compute."""

    def uses(node: ast.AST, context: type) -> set[ast.AST]:
        names = (x for x in ast.walk(node) if isinstance(x, ast.Name) and x.id == name)
        return {x for x in names if isinstance(x.ctx, context)}

    reach = last if uses(last, ast.Store) else tree
    known = [uses(each, ast.Load) for each in (*steps, product)] + [
        uses(x, ast.Store) for x in (*steps, last)
    ]
    return bool(uses(reach, ast.expr_context).difference(*known))
