"""The operators around a GEMM. Where a built library has no kernel for one, PyTorch's operators stand in."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from subtile.base.errors import Unsupported
from subtile.runtime.library import Library
from subtile.runtime.linear.tracking import is_transformed
from subtile.target import ELEMENTS
from subtile.torch.checkpoints.scheme import Quantizer
from subtile.torch.libraries import on_device
from subtile.torch.operators import define, is_unobserved, needs_derivatives

_LACKING: WeakKeyDictionary[Library, set[Hashable]] = WeakKeyDictionary()  # a refusal is slow to compose


def _run(
    library: str, kind: Hashable, kernel: Callable[..., Any], stand_in: Callable[..., Any], *given: Any
) -> Any:
    device = given[0].get_device()
    if given[0].is_cuda and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _run(library, kind, kernel, stand_in, *given)
    lib = on_device(library, device)
    if kind not in _LACKING.get(lib, ()):
        try:
            return kernel(lib, *given)
        except Unsupported:
            if lib._dispatcher.catalog.maker:
                raise
            _LACKING.setdefault(lib, set()).add(kind)
    return stand_in(*given)


def quantize(
    x: Tensor, quantizer: Quantizer, scale: Tensor | None, library: str
) -> tuple[Tensor, Tensor | None]:
    """Do as `Library.quantize`. The results have no derivatives."""
    x = x.detach() if x.requires_grad or is_transformed(torch) else x
    scale = quantizer.tensor_scale(x) if quantizer.is_per_tensor else scale
    element, group, limit, rounding, is_fake = quantizer[:5]
    options = element, group, limit, "" if rounding is None else str(rounding), is_fake
    elements, scales = (_run_quantize if is_unobserved(x) else _quantize)(x, scale, *options, library)
    return elements, None if is_fake else scales


def _run_quantize(x: Tensor, scale: Tensor | None, *options: Any) -> tuple[Tensor, Tensor]:
    element, group, limit, text, is_fake, library = options
    quantizer = Quantizer(
        element, group, limit, text if text.isalpha() else float(text) if text else None, is_fake
    )

    def kernel(lib: Library, x: Tensor, scale: Tensor | None) -> Any:
        return lib.quantize(x, scale=scale, **quantizer.keywords)

    elements, scales = _run(library, (quantizer, x.dtype), kernel, quantizer.quantize, x, scale)
    return elements, x.new_empty(0) if scales is None else scales


def _fake_quantize(
    x: Tensor, scale: Tensor | None, name: str, group: int | None, *others: Any
) -> tuple[Tensor, Tensor]:
    (*tokens, k), element, is_fake = x.shape, ELEMENTS[name], others[2]
    if is_fake:
        return x.new_empty(x.shape), x.new_empty(0)
    scaling, is_pairs = element.scaling, element.bits == 4
    elements = x.new_empty(
        (*tokens, k // (1 + is_pairs)), dtype=getattr(torch, element.numpy + "_x2" * is_pairs)
    )
    groups = -(-k // (scaling.block if scaling else group or k))
    return elements, x.new_empty(
        (*tokens, groups), dtype=getattr(torch, scaling.numpy if scaling else "float32")
    )


def sort_tokens(choices: Tensor, experts: int, library: str) -> tuple[Tensor, Tensor, Tensor]:
    """Give the end of each expert's rows, each row's token, and each choice's row."""
    return (_run_sort if is_unobserved(choices) else _sort_tokens)(choices, experts, library)


def _run_sort(choices: Tensor, experts: int, library: str) -> Any:
    return _run(library, "sort", Library.sort_tokens, _sorted, choices, experts)


def _sorted(choices: Tensor, experts: int) -> tuple[Tensor, ...]:
    is_known = (choices >= 0) & (choices < experts)
    chosen, order = choices.where(is_known, experts).flatten().sort(stable=True)
    offsets = torch.searchsorted(chosen, torch.arange(experts).to(chosen), right=True)
    return (
        offsets.int(),
        (order // choices.shape[1]).int(),
        order.argsort().view_as(choices).where(is_known, -1).int(),
    )


def _fake_sort(choices: Tensor, experts: int, library: str) -> tuple[Tensor, ...]:
    return tuple(
        choices.new_empty(x, dtype=torch.int32) for x in ((experts,), (choices.numel(),), choices.shape)
    )


def weighted_sum(rows: Tensor, factors: Tensor, places: Tensor, library: str) -> Tensor:
    if needs_derivatives(rows, factors) or is_transformed(torch):
        return _summed(rows, factors, places)
    return (_run_sum if is_unobserved(rows, factors) else _weighted_sum)(rows, factors, places, library)


def _run_sum(rows: Tensor, factors: Tensor, places: Tensor, library: str) -> Tensor:
    return _run(
        library, ("sum", rows.dtype, factors.dtype), Library.weighted_sum, _summed, rows, factors, places
    )


def _summed(rows: Tensor, factors: Tensor, places: Tensor) -> Tensor:
    chosen = rows[places.clamp(min=0)].where(places.unsqueeze(-1) >= 0, 0)
    return (chosen.float() * factors.float().unsqueeze(-1)).sum(1).to(rows.dtype)


def _fake_sum(rows: Tensor, factors: Tensor, places: Tensor, library: str) -> Tensor:
    return rows.new_empty(places.shape[0], rows.shape[1])


_QUANTIZER = "str element, int? group, float? limit, str rounding, bool fake"
_quantize = define(
    "quantize",
    f"(Tensor x, Tensor? scale, {_QUANTIZER}, str library) -> (Tensor, Tensor)",
    _run_quantize,
    _fake_quantize,
)
_sort_tokens = define(
    "sort_tokens",
    "(Tensor choices, int experts, str library) -> (Tensor, Tensor, Tensor)",
    _run_sort,
    _fake_sort,
)
_weighted_sum = define(
    "weighted_sum", "(Tensor rows, Tensor factors, Tensor places, str library) -> Tensor", _run_sum, _fake_sum
)
