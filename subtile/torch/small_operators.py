"""The operators around a GEMM. Where a built library has no kernel for one, PyTorch's operators stand in."""

import json
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from subtile.base.errors import Unsupported
from subtile.runtime.library import Library
from subtile.runtime.linear.tracking import is_transformed
from subtile.runtime.linear.utilities import Quantization
from subtile.target import ELEMENTS
from subtile.torch.checkpoints.scheme import Quantizer
from subtile.torch.libraries import on_device
from subtile.torch.operators import (
    EXPERTS,
    define,
    fake_grouped,
    flops,
    is_unobserved,
    needs_derivatives,
    run_grouped,
)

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
    run = _run_quantize if is_unobserved(x) else _quantize
    elements, scales = run(x, scale, *_arguments(quantizer), library)
    return elements, None if quantizer.fake else scales


def _arguments(quantizer: Quantizer) -> tuple[Any, ...]:
    return *quantizer[:3], "" if quantizer.rounding is None else str(quantizer.rounding), quantizer.fake


def _quantizer(element: str, group: int | None, limit: float | None, rounding: str, fake: bool) -> Quantizer:
    return Quantizer(
        element, group, limit, rounding if rounding.isalpha() else float(rounding or 0) or None, fake
    )


def _run_quantize(x: Tensor, scale: Tensor | None, *others: Any) -> tuple[Tensor, Tensor]:
    quantizer, library = _quantizer(*others[:-1]), others[-1]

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


def quantized_experts(quantizer: Quantizer, *arguments: Any) -> tuple[Tensor, Tensor]:
    """Do `grouped_linear` in bf16 and then `quantize`: in the GEMM's epilogue, where that is sooner."""
    run = _run_quantized_experts if is_unobserved(*arguments[:2]) else _quantized_experts
    return run(*arguments, *_arguments(quantizer))


def _run_quantized_experts(*arguments: Any) -> tuple[Tensor, Tensor]:
    gemm, options, library = arguments[:-5], arguments[-5:], arguments[-6]
    found = run_grouped(*gemm, quantization=_quantization(options, library))
    return found if isinstance(found, tuple) else _run_quantize(found, None, *options, library)


@cache
def _quantization(options: tuple[Any, ...], library: str) -> Quantization:
    return Quantization(**_quantizer(*options).keywords).checked(json.loads(library)["target"])


def _fake_quantized_experts(*arguments: Any) -> tuple[Tensor, Tensor]:
    return _fake_quantize(fake_grouped(*arguments[:-5]), None, *arguments[-5:])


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
_quantized_experts = define(
    "quantized_experts",
    f"(Tensor x, {EXPERTS}, str format, str library, {_QUANTIZER}) -> (Tensor, Tensor)",
    _run_quantized_experts,
    _fake_quantized_experts,
)
register_flop_formula(_quantized_experts.overloadpacket)(
    lambda *x, out_shape: flops(*x, out_shape=out_shape[0])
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
