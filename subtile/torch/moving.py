"""What becomes of each of a model's layers, or why it stays."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from subtile.base.errors import SubtileError, Unsupported
from subtile.runtime.library import Library
from subtile.runtime.problem import InvalidArgument
from subtile.torch.adjacent import is_ordinary
from subtile.torch.checkpoints import loaded
from subtile.torch.checkpoints.files import Checkpoint
from subtile.torch.experts import Experts
from subtile.torch.finding import bypasses, count_weights, is_experts, is_layer
from subtile.torch.functional import batched_linear, check_kernel, is_distributed
from subtile.torch.layers import Linear, QuantizedLinear
from subtile.torch.libraries import library_name
from subtile.torch.quantized import Quantized, Source, Tensors
from subtile.torch.rewriting import classes, plan
from subtile.torch.weights import SIXTEEN_BITS, PackedWeight

_SAMPLED_LAYERS = 8  # that are asked whether the model was loaded from the checkpoint
_DEVIATIONS = 6  # standard ones, of a correlation by chance


class Move(NamedTuple):
    """A layer's change, which is sure to work and has not yet been made."""

    outcome: str  # what the layer becomes
    apply: Callable[[], None]
    users: tuple[nn.Module, ...] = ()  # the modules whose own products with its weight move too


class Mover:
    def __init__(self, model: nn.Module, lib: Library, checkpoint: Checkpoint | None) -> None:
        self._library, self._target, self._checkpoint = library_name(lib), lib.target, checkpoint
        self._in_files = checkpoint.places if checkpoint else {}
        modules = dict(model.named_modules(remove_duplicate=False))
        if missing := sorted(self._in_files.keys() - modules.keys()):
            raise InvalidArgument(
                f"checkpoint has {len(missing)} layers that the model lacks: {missing[0]}, ..."
            )
        self._uses: dict[nn.Module, list[plan.Use]] = defaultdict(list)  # by the owner of the weight
        for use in (use for module in model.modules() for use in plan.uses(module)):
            self._uses[use.owner].append(use)
        self.layers = {
            name: x
            for name, x in model.named_modules()
            if name in self._in_files or x in self._uses or is_layer(x)
        }
        self._bypasses, self._dtype = bypasses(model), _activation_type(model)
        config = getattr(model, "config", None)
        self._saves_dense = config is not None and not getattr(config, "quantization_config", None)
        names = [name for name in self.layers if name in self._in_files]
        sample = names[:: len(names) // _SAMPLED_LAYERS + 1]
        # A quantizer of transformers leaves that attribute on each model that it loads, even dequantized.
        self._was_loaded = "is_quantized" in vars(model) or any(map(self._comes_from_files, sample))

    def weights(self, name: str) -> int:
        module = self.layers[name]
        used = {id(use.weight): use.weight.numel() for use in self._uses.get(module, ())}
        return count_weights(module) if is_layer(module) or not used else sum(used.values())

    def prepare(self, name: str) -> Move:
        """Work out a layer's change, or raise the reason why it has none."""
        module = self.layers[name]
        move, (parent, is_always) = self._prepare(name, module), self._bypasses.get(module, (None, False))
        if parent is None or parent in move.users:
            return move
        kind = type(parent).__name__
        if is_always:
            raise Unsupported(f"its {kind} multiplies by its weight without calling it")
        outcome = f"{move.outcome}, but only where its {kind} calls it and does not take its weight"
        return move._replace(outcome=outcome)

    def _prepare(self, name: str, module: nn.Module) -> Move:
        if isinstance(module, Quantized):
            return self._replace(module, module.source)
        settings = loaded.settings_of(module)
        if not settings and name not in self._in_files:
            return self._plain(module)
        own = loaded.own_tensors(module)
        if getattr(getattr(module, "_hf_hook", None), "offload", False) or any(
            map(is_distributed, own.values())
        ):
            raise Unsupported("it is quantized, and its weights are offloaded or sharded")
        is_quarks = settings and settings["quant_method"] == "quark"  # whose children only hold scales
        if not (is_experts(module) or is_quarks) and next(module.children(), None) is not None:
            raise Unsupported(f"this {type(module).__name__} has modules of its own")
        prefers_files = is_quarks and name in self._in_files  # transformers does not load second stages
        if settings and not prefers_files and not any(tensor.is_meta for tensor in own.values()):
            return self._replace(module, Source(kind := _kind(module), kind.split_biases(own)[0], settings))
        if name not in self._in_files:
            raise Unsupported("its weights are not loaded")
        if settings or loaded.is_repacked(module):
            return self._replace(module, *self._read(name))
        if obstacle := self._in_files[name].obstacle:
            return self._plain(module, f", because transformers loads its weight through a {obstacle}")
        return self._dequantized(module, own, *self._read(name))

    def _plain(self, module: Any, remark: str = "") -> Move:
        kind, uses = type(module).__name__, self._uses.get(module, [])
        if loaded.is_repacked(module):
            raise Unsupported(f"a {kind} may have repacked its weights; pass checkpoint=")
        if hasattr(module, "quantization_scheme"):
            raise Unsupported("compressed-tensors has not packed it, or has unpacked it for a forward pass")
        if torch.nn.utils.parametrize.is_parametrized(module):
            raise Unsupported("its weight is parametrized")
        steps, weights = [self._product(use) for use in uses], [use.weight for use in uses]
        if is_experts(module) and hasattr(module, "is_concatenated"):
            from subtile.torch import experts_interface

            weights.append(_checked(module.down_proj))
            steps.append(experts_interface.prepare(module, self._library))
        elif classes.reaches_linear(module):
            classes.check_forward(module)
            weights.append(_checked(module.weight))
            check_kernel(module.weight, module.bias, self._library)
            steps.append(partial(_become_linear, module, self._library))
        elif not uses:
            unread = classes.rewritten(module.__class__).unread
            why = (
                f"the source of {unread[0]} cannot be read"
                if unread
                else "it calls no linear, matmul, addmm or bmm with a matrix of its own"
            )
            raise Unsupported(f"it is not known how this {kind} multiplies: {why}")

        def apply() -> None:
            for step in steps:
                step()

        outcome = str(weights[-1].dtype).removeprefix("torch.") + remark
        return Move(outcome, apply, tuple(use.user for use in uses))

    def _product(self, use: plan.Use) -> Callable[[], None]:
        """Prepare a module's own product. Only a call shows which side is K, and what type a cast gives."""
        classes.check_forward(use.user)
        w, bias = _checked(use.weight), getattr(use.owner, "bias", None)
        if use.product.is_batched and is_distributed(w):
            raise Unsupported("its batch of weights is sharded")
        for dtype in (w.dtype, *[torch.float32] * use.product.is_cast):
            for shape in (w.shape[-2:], w.shape[:-3:-1]):
                like = torch.empty(shape, dtype=dtype)
                if use.product.is_batched:
                    batched_linear(like[None, :0], like[None], self._library)
                else:
                    check_kernel(like, like[:, 0] if isinstance(bias, Tensor) else None, self._library)
        return lambda: plan.update_plan(
            use.user, products={**plan.plan_of(use.user).products, use.product.path: self._library}
        )

    def _dequantized(self, module: nn.Module, own: Tensors, source: Source, biases: Tensors) -> Move:
        """Give a dense module the checkpoint's weights, unless its own have been edited since loading."""
        kind = source.kind
        if kind is QuantizedLinear:
            _check_is_linear(module)
        packed = self._pack(module, source)
        pairs, names = (
            _with_dense(module, kind, packed),
            [x for name in packed for x in (name, kind.NAMES[name][1])],
        )
        beside = {name: x.cpu() for name, x in own.items() if name not in names}
        if pairs and all(_is_same(*each) for each in pairs):
            return self._replace(module, source._replace(beside_dense=beside), None, packed)
        pairs = [each for each in pairs if not loaded.holds_codes(each[0], source.settings)]
        if not (pairs and self._was_loaded) and not any(_is_related(*each) for each in pairs):
            source = source._replace(beside_dense=beside if self._saves_dense or source.parts else None)
            move = self._replace(module, source, biases, packed)
            return move._replace(outcome=f"{move.outcome}, in place of weights that were not loaded")
        if hasattr(module, "quantization_scheme"):
            raise Unsupported("its weights differ from the checkpoint's")
        return self._plain(module, ", because its weights differ from the checkpoint's")

    def _comes_from_files(self, name: str) -> bool:
        with suppress(SubtileError):
            module, (source, _) = self.layers[name], self._read(name)
            if _dense_weights(module, source.kind):
                pairs = _with_dense(module, source.kind, self._pack(module, source))
                return any(_is_related(*each) for each in pairs)
        return False

    def _read(self, name: str) -> tuple[Source, Tensors]:
        assert self._checkpoint
        kind, (tensors, settings, parts) = _kind(self.layers[name]), self._checkpoint.read(name)
        tensors, biases = kind.split_biases(tensors)
        for weight, experts in parts.items():
            if all(f"{layer}.bias" in tensors for layers in experts for layer in layers):
                rows = [torch.cat([tensors.pop(f"{layer}.bias") for layer in layers]) for layers in experts]
                biases[kind.NAMES[weight][1]] = torch.stack(rows) if kind is Experts else rows[0]
        return Source(kind, tensors, settings, None, parts), biases

    def _pack(self, module: nn.Module, source: Source) -> dict[str, PackedWeight]:
        """Pack for the type of the module's dense weights, or else the model's, or else the scales'."""
        packed = (each.like for each in module.children() if isinstance(each, PackedWeight))
        types = [x.dtype for x in (*packed, *_dense_weights(module, source.kind))]
        types += self._dtype, *(x.dtype for x in source.tensors.values() if x.dtype in SIXTEEN_BITS)
        dtype = next((each for each in types if each), torch.bfloat16)
        return source.pack(module, dtype, self._library, self._target)

    def _replace(
        self,
        module: nn.Module,
        source: Source,
        biases: Tensors | None = None,
        packed: dict[str, PackedWeight] | None = None,
    ) -> Move:
        """`biases` are the checkpoint's, if they are to take the place of the module's own."""
        packed = packed or self._pack(module, source)
        new = source.kind.replacement(module, source, packed, biases)
        return Move(next(iter(packed.values())).extra_repr(), partial(new.take_place_of, module))


def _kind(module: nn.Module) -> type[Quantized]:
    return Experts if is_experts(module) else QuantizedLinear


def _become_linear(module: nn.Module, library: str) -> None:
    classes.set_class(module, classes.adapted(module.__class__))
    vars(module)["_library"] = library


def _checked(weight: Tensor) -> Tensor:
    if not (is_ordinary(weight) or is_distributed(weight)):
        raise Unsupported(f"its weight is a {type(weight).__name__}")
    return weight


def _check_is_linear(module: nn.Module) -> None:
    """Raise unless all of a module's `forward` is nn.Linear's, which a quantized layer's is to replace."""
    is_patched = "forward" in vars(module) and not any(
        hasattr(module, x) for x in ("quantization_scheme", "_hf_hook")
    )
    if type(module).forward not in (nn.Linear.forward, Linear.forward) or is_patched:
        raise Unsupported(f"this {type(module).__name__} may not compute what torch.nn.Linear does")
    _checked(module.weight)


def _activation_type(model: nn.Module) -> torch.dtype | None:
    """Give the float type of most of the parameters that no quantized layer holds."""
    types = Counter[torch.dtype]()
    for module in model.modules():
        if not is_layer(module) or (type(module) in (nn.Linear, Linear) and not loaded.is_compressed(module)):
            for parameter in module.parameters(recurse=False):
                types[parameter.dtype] += parameter.numel()
    return next(
        (dtype for dtype, _ in types.most_common() if dtype.is_floating_point and dtype.itemsize > 1), None
    )


def _dense_weights(module: nn.Module, kind: type[Quantized]) -> list[Tensor]:
    """Give the module's own weights, or none if it has them quantized."""
    weights: list[Any] = [getattr(module, name, None) for name in kind.shapes(module)]
    is_dense = all(
        type(x) in (nn.Parameter, Tensor) and x.is_floating_point() and x.itemsize > 1 for x in weights
    )
    return weights if is_dense else []


def _with_dense(
    module: nn.Module, kind: type[Quantized], packed: dict[str, PackedWeight]
) -> list[tuple[Tensor, Tensor]]:
    """Pair each dense weight that has values with the checkpoint's."""
    pairs = zip(_dense_weights(module, kind), packed.values(), strict=False)
    return [(own.cpu(), kind.as_saved(module, each.dense())) for own, each in pairs if not own.is_meta]


def _is_same(own: Tensor, stored: Tensor) -> bool:
    """Tell whether two weights differ only as two ways of dequantizing would."""
    limits, own, stored = torch.finfo(own.dtype), own.float(), stored.float()
    if own.shape != stored.shape or not torch.allclose(own, stored, 2 * limits.eps, limits.eps * limits.tiny):
        return False
    return bool((own - stored).norm() <= 0.75 * limits.eps * stored.norm())


def _is_related(own: Tensor, stored: Tensor) -> bool:
    """Tell an edited weight from a newly initialised one, whose correlation with any other is mere chance."""
    if own.shape != stored.shape or not own.any():
        return True
    own, stored = own.flatten().float(), stored.flatten().float()
    pairs = (own, stored), (own - own.mean(), stored - stored.mean())
    return any(abs(x @ y) > _DEVIATIONS * x.norm() * y.norm() / len(own) ** 0.5 for x, y in pairs)
