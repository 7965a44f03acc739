"""Find layers that a function calls with the same input, as attention does for Q, K and V.

The first call computes the others' results too, and keeps them in a local variable until they are asked for.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from subtile.torch.rewriting.source import CALLS, SCOPES, expression, in_order, layer_call, replace

_KEPT = "__kept__"
_BRANCHING = ast.If, ast.IfExp, ast.BoolOp, ast.For, ast.While, ast.Try, ast.match_case
_FACTS = ("shape", "size", "dim", "ndim", "dtype", "device")  # of a tensor: reading them changes nothing
_RESHAPING = ("view", "reshape", "unflatten")
_ANY_STRIDES = ("transpose", "permute", "contiguous")  # code that follows these cannot count on dense rows


class _Site(NamedTuple):
    node: ast.AST
    layer: str
    x: str
    position: int


def rewrite_sharing(tree: ast.FunctionDef) -> list[tuple[str, ...]]:
    """Give each run of layers that may share a launch, in the order of their calls."""
    code, owner = _Code(tree), tree.args.args[0].arg
    followers = {site: dict(code.followers(site)) for site in code.sites}
    runs = [(site.layer, *later) for site, later in followers.items() if later]
    replacements: dict[ast.AST, ast.AST] = {}
    for site in (each for each in code.sites if any(each.layer in run for run in runs)):
        later = followers[site]
        names = "".join(f"{name!r} if {condition} else None, " for name, condition in later.items())
        results = [each.node for each in code.sites if each is site or each.layer in later]
        is_strided = bool(later) and all(map(code.takes_any_strides, results))
        call = f"{CALLS}.shared({owner}, {_KEPT}, {site.layer!r}, {site.x}, ({names}), {is_strided})"
        replacements[site.node] = expression(call, site.node)
    if runs:
        replace(tree, replacements)
        start = ast.Assign([ast.Name(_KEPT, ast.Store())], ast.Dict([], []))
        tree.body.insert(0, ast.fix_missing_locations(ast.copy_location(start, tree.body[0])))
    return runs


class _Code:
    def __init__(self, tree: ast.FunctionDef) -> None:
        self._nodes, owner = list(in_order(tree)), tree.args.args[0].arg
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._parameters = {each.arg for each in (*tree.args.args, *tree.args.kwonlyargs)}
        calls = ((at, node, layer_call(node, owner)) for at, node in enumerate(self._nodes))
        self.sites = [_Site(node, *names, at) for at, node, names in calls if names]
        # The variables whose tensor each variable may hold. Its own name stands for a new tensor.
        self._sources = defaultdict(set, {name: {name} for name in self._parameters})
        for node in self._nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                parent = self._parents[node]
                values = (
                    [parent.value, *(x for x in parent.targets if x is not node)]
                    if isinstance(parent, ast.Assign)
                    else [parent]
                )
                self._sources[node.id] |= {name for value in values for name in _choices(value, node.id)}

    def followers(self, first: _Site) -> Iterator[tuple[str, str]]:
        """List the layers that will get the first one's input, each with the condition for that."""
        end = self._end_of_input(first)
        later = [x for x in self.sites if first.position < x.position < end and x.layer != first.layer]
        later = [site for site in later if self._contexts(site.node) == self._contexts(first.node)]
        for layer in dict.fromkeys(site.layer for site in later):
            sites = [site for site in later if site.layer == layer]
            sources = {name for x in sites for name in ({x.x} if x.x == first.x else self._sources[x.x])}
            others = sources - {first.x}
            if sites[0].x == first.x and self._branches(sites[0].node) <= self._branches(first.node):
                yield layer, "True"
            elif first.x in sources and others and others <= self._parameters:  # as in cross-attention
                yield layer, " and ".join(f"{name} is None" for name in sorted(others))

    def takes_any_strides(self, node: ast.AST) -> bool:
        """Tell whether a result may be some columns of a wider one. Its `view` then becomes `reshape`."""
        match parent := self._parents[node]:
            case ast.BinOp():
                return True
            case ast.Attribute(_, method) if method in _RESHAPING:
                is_safe = self.takes_any_strides(self._parents[parent])
                parent.attr = "reshape" if is_safe and method == "view" else method
                return is_safe
            case ast.Attribute(_, method):
                return method in (*_ANY_STRIDES, *_FACTS)
            case ast.Assign([ast.Name(name)]):
                return all(map(self.takes_any_strides, self._reads(name, parent)))
        return False

    def _reads(self, name: str, assignment: ast.AST) -> Iterator[ast.AST]:
        """List the uses of a variable until it is sure to have been assigned again."""
        for node in self._nodes[self._nodes.index(assignment) :]:
            if isinstance(node, ast.Name) and node.id == name:
                if not isinstance(node.ctx, ast.Store) or isinstance(self._parents[node], ast.AugAssign):
                    yield node
                elif self._branches(node) <= self._branches(assignment):
                    return

    def _end_of_input(self, site: _Site) -> int:
        """Find the first place after a call where its input may be another tensor, or have changed."""
        aliases = self._sources[site.x] | {site.x} | {x for x, of in self._sources.items() if site.x in of}
        new = set()  # variables assigned since the call
        for position, node in enumerate(self._nodes[site.position + 1 :], site.position + 1):
            if isinstance(node, SCOPES):
                return position
            if not isinstance(node, ast.Name):
                continue
            parent = self._parents[node]
            if (isinstance(parent, ast.AugAssign) and parent.target is node) or _is_written(parent):
                may_change = node.id in aliases or node.id not in new  # any older tensor may be a view of it
            elif not isinstance(node.ctx, ast.Load):
                may_change = node.id == site.x
                new.add(node.id)
            else:
                may_change = node.id in aliases and not self._only_reads(parent)
            if may_change:
                return position
        return len(self._nodes)

    def _only_reads(self, use: ast.AST) -> bool:
        if isinstance(use, ast.Attribute):
            return use.attr in _FACTS
        is_input = any(site.node is use for site in self.sites)
        return is_input or isinstance(use, ast.Assign | ast.BinOp | ast.Compare | ast.IfExp)

    def _contexts(self, node: ast.AST) -> list[ast.AST]:
        """List the `with` statements around a node, which may change its stream, type or gradients."""
        parent = self._parents.get(node)
        return [parent] * isinstance(parent, ast.With) + self._contexts(parent) if parent else []

    def _branches(self, node: ast.AST) -> set[tuple[ast.AST, str]]:
        """Give the branches and loops that must be entered to reach a node."""
        found: set[tuple[ast.AST, str]] = set()
        while parent := self._parents.get(node):
            if isinstance(parent, _BRANCHING):
                field = next(
                    name
                    for name, x in ast.iter_fields(parent)
                    if x is node or (isinstance(x, list) and node in x)
                )
                found |= set() if field in ("test", "iter") else {(parent, field)}
            node = parent
        return found


def _is_written(use: ast.AST) -> bool:
    """Tell `x.mul_` and `x[...] =` from other uses of x."""
    if isinstance(use, ast.Attribute):
        return use.attr.endswith("_")
    return isinstance(use, ast.Subscript) and isinstance(use.ctx, ast.Store)


def _choices(value: ast.AST, otherwise: str) -> Iterator[str]:
    match value:
        case ast.Name(name):
            yield name
        case ast.IfExp(_, first, second):
            yield from (*_choices(first, otherwise), *_choices(second, otherwise))
        case _:
            yield otherwise
