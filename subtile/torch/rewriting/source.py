"""A function's syntax tree, and a function from a changed tree."""

import __future__

import ast
import dis
import inspect
from collections.abc import Iterator
from functools import update_wrapper
from types import CellType, CodeType, FunctionType
from typing import Any

CALLS = "__subtile__"  # the name by which new code finds the module `calls`
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, *_COMPREHENSIONS
# Whether Python emits these depends on the imports around a function.
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP")


def parse(function: FunctionType) -> ast.FunctionDef | None:
    """Give None unless the function's source can be read, and is what the function now runs."""
    try:
        lines, first = inspect.getsourcelines(function.__code__)
        indent = "if True:\n" * lines[0][0].isspace()  # dedenting would change its strings
        tree: Any = ast.increment_lineno(ast.parse(indent + "".join(lines)), first - 1 - bool(indent)).body[0]
        tree = tree.body[0] if indent else tree
        if not (
            isinstance(tree, ast.FunctionDef) and tree.args.args and tree.name == function.__code__.co_name
        ):
            return None
        return tree if _steps(_compile(function, tree)) == _steps(function.__code__) else None
    except (OSError, SyntaxError):
        return None


def with_tree(outer: FunctionType, tree: ast.FunctionDef, calls: object) -> FunctionType | None:
    """Make a function like `outer`, with the same decorators, whose innermost body is `tree`.

    Give None if a decorator holds its function otherwise than in its closure.
    """
    cells = dict(zip(outer.__code__.co_freevars, outer.__closure__ or (), strict=True))
    if inner := getattr(outer, "__wrapped__", None):
        holders = [name for name, cell in cells.items() if contents(cell) is inner]
        if not (holders and inspect.isfunction(inner) and (inner := with_tree(inner, tree, calls))):
            return None
        code, cells = outer.__code__, cells | dict.fromkeys(holders, CellType(inner))
    else:
        code, cells = _compile(outer, tree), cells | {CALLS: CellType(calls)}
    closure = tuple(cells[name] for name in code.co_freevars)
    new = FunctionType(code, outer.__globals__, None, outer.__defaults__, closure)
    new.__kwdefaults__ = outer.__kwdefaults__
    vars(update_wrapper(new, outer)).pop("__wrapped__")  # which would lead to the old body
    vars(new).update({"__wrapped__": inner} if inner else {})
    return new


def contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def expression(text: str, like: ast.AST, **nodes: ast.AST) -> Any:
    """Parse an expression that stands where `like` did. Names among `nodes` are replaced by them."""

    class Filler(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.Name) and node.id in nodes:
                return nodes[node.id]
            return ast.copy_location(self.generic_visit(node), like)

    return Filler().visit(ast.parse(text, mode="eval").body)


def replace(tree: ast.AST, replacements: dict[ast.AST, ast.AST]) -> None:
    for node in [each for root in (tree, *replacements.values()) for each in ast.walk(root)]:
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                value[:] = (replacements.get(each, each) for each in value)
            elif isinstance(value, ast.AST) and value in replacements:
                setattr(node, field, replacements[value])


def in_order(node: ast.AST, is_root: bool = True) -> Iterator[ast.AST]:
    """Walk a tree in the order in which Python finishes its nodes, without entering inner scopes."""
    children = [] if isinstance(node, SCOPES) and not is_root else list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
        children.sort(key=lambda child: child is not node.value)
    for child in children:
        yield from in_order(child, False)
    yield node


def layer_call(node: ast.AST, owner: str) -> tuple[str, str] | None:
    """Match `self.layer(x)`, where `owner` is the name of self, and give the two names."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(name), layer), [ast.Name(x)], []) if name == owner:
            return layer, x
    return None


def _compile(function: FunctionType, tree: ast.FunctionDef) -> CodeType:
    """Compile a tree with the function's free variables, in a class of the same name for `self.__private`."""
    old = function.__code__
    owner = old.co_qualname.rpartition(".")[0].rpartition(".")[2]
    free = ", ".join({*old.co_freevars, CALLS})
    scaffold: Any = ast.parse(f"def scope({free}):\n class {owner if owner.isidentifier() else '_'}: pass")
    scaffold.body[0].body[0].body = [tree]
    code = compile(
        scaffold, old.co_filename, "exec", old.co_flags & __future__.annotations.compiler_flag, True
    )
    for name in ("scope", scaffold.body[0].body[0].name, tree.name):
        code = next((x for x in code.co_consts if isinstance(x, CodeType) and x.co_name == name), code)
    return code.replace(co_qualname=old.co_qualname)


def _steps(code: CodeType) -> list[object]:
    return [
        _steps(x.argval) if isinstance(x.argval, CodeType)
        else x.opname if x.arg is None or x.opcode in dis.hasjrel
        else code.co_consts[x.arg] if x.opcode in dis.hasconst
        else x.argval
        for x in dis.get_instructions(code)
        if x.opname not in _INCIDENTAL
    ]  # fmt: skip
