"""Find where a module multiplies by a weight itself, as a router, `Conv1D` or a tied head does."""

import ast
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from subtile.torch.rewriting.source import CALLS, expression, in_order, replace

# PyTorch's functions: the name of each one's stand-in in `calls`, and the place of its weight.
_FUNCTIONS = [
    (functional.linear, "linear", 1),
    (torch.matmul, "matmul", 1),
    (torch.mm, "matmul", 1),
    (torch.bmm, "bmm", 1),
    (torch.addmm, "addmm", 2),
]
_CASTS = ("to", "type", "type_as", "float")


class Product(NamedTuple):
    path: str  # the attributes of self from which the weight comes, such as "wte.weight.T"
    is_cast: bool  # to some type, on the way
    is_indexed: bool  # it may be one matrix of a stack
    is_batched: bool


def rewrite_products(tree: ast.FunctionDef, namespace: dict[str, Any]) -> list[Product]:
    owner, found, replacements = tree.args.args[0].arg, [], {}
    paths: dict[str, str | None] = {owner: ""}
    for node in in_order(tree):
        match node:
            case ast.Assign([ast.Name(name)], value):
                paths[name] = _path(value, paths)
            case _ if (product := _product(node, namespace)) and (path := _path(product[2], paths)):
                stand_in, operands, _ = product
                new = expression(f"{CALLS}.{stand_in}({owner}, {path!r})", node)
                new.args += operands
                replacements[node] = new
                is_cast = any(cast in path.split(".") for cast in _CASTS)
                is_indexed = any(isinstance(each, ast.Subscript) for each in ast.walk(product[2]))
                found.append(Product(path, is_cast, is_indexed, stand_in == "bmm"))
    replace(tree, replacements)
    return found


def _product(node: ast.AST, namespace: dict[str, Any]) -> tuple[str, list[ast.expr], ast.expr] | None:
    """Give a product's stand-in, its operands and its weight."""
    match node:
        case ast.BinOp(x, ast.MatMult(), w):
            return "matmul", [x, w], w
        case ast.Call(function, given, keywords) if not any(isinstance(x, ast.Starred) for x in given):
            named = {each.arg: each.value for each in keywords}
            for known, stand_in, place in _FUNCTIONS:
                if resolve(function, namespace) is known:
                    names = ("input", "weight", "bias")[len(given) :] if stand_in == "linear" else ()
                    operands = [*given, *(named.pop(name) for name in names if name in named)]
                    is_plain = not named and len(operands) in (place + 1, 3 if place == 1 else None)
                    return (stand_in, operands, operands[place]) if is_plain else None
            if isinstance(function, ast.Attribute) and function.attr in ("matmul", "mm") and len(given) == 1:
                return (
                    None
                    if named
                    else (
                        "matmul",
                        [function.value, *given, ast.copy_location(ast.Constant(function.attr), node)],
                        given[0],
                    )
                )
    return None


def resolve(node: ast.expr, namespace: dict[str, Any]) -> Any:
    """Give what a dotted name means, or None."""
    match node:
        case ast.Name(name):
            return namespace.get(name)
        case ast.Attribute(value, attribute):
            return getattr(resolve(value, namespace), attribute, None)
    return None


def _path(node: ast.expr, paths: dict[str, str | None]) -> str | None:
    """Follow a value back through attributes, methods and first arguments, to self."""
    match node:
        case ast.Name(name):
            return paths.get(name)
        case ast.Attribute(value, attribute) if (path := _path(value, paths)) is not None:
            return f"{path}.{attribute}".lstrip(".")
        case ast.Subscript(value):
            return _path(value, paths)
        case ast.Call(function, given):
            return _path(function, paths) or (_path(given[0], paths) if given else None)
    return None
