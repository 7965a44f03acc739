"""vLLM's linear layers: plain ones and the head; fp8 by tensor, channel or block; int4 and int8."""

from typing import Any

import torch
from torch import Tensor, nn
from vllm import envs
from vllm.model_executor.kernels import linear as kernels
from vllm.model_executor.kernels.linear.fp8.block_base import Fp8BlockLinearKernel
from vllm.model_executor.layers.linear import UnquantizedLinearMethod
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod
from vllm.platforms import current_platform
from vllm.scalar_type import scalar_types

from subtile.base.errors import SubtileError, Unsupported
from subtile.contract.formats import BLOCK_SIDE
from subtile.torch import checkpoints, functional, operators
from subtile.torch.checkpoints.stored import StoredLayer
from subtile.torch.weights import SIXTEEN_BITS, on_the_host
from subtile.vllm import setting
from subtile.vllm.fp8 import fp8_element, fp8_weight

Verdict = tuple[bool, str | None]  # whether a kernel serves, or why not


def register() -> None:
    """Go before vLLM's own kernels, which keep the layers that ours refuse."""
    _Kernel.library = setting.library()
    for method in (UnquantizedLinearMethod, UnquantizedEmbeddingMethod):
        method.apply = _apply
    if current_platform.is_cpu():  # there, vLLM would move the weight into a kernel of its own
        UnquantizedLinearMethod.process_weights_after_loading = lambda self, layer: None
    for table, kernel in (
        (kernels._POSSIBLE_FP8_KERNELS, SubtileFp8LinearKernel),
        (kernels._POSSIBLE_FP8_BLOCK_KERNELS, SubtileFp8BlockLinearKernel),
        (kernels._POSSIBLE_KERNELS, SubtileIntegerLinearKernel),
    ):
        table.setdefault(current_platform._enum, []).insert(0, kernel)


def _apply(self: object, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(x, layer.weight, bias, _Kernel.library)


class _Kernel:
    library: str  # a constant to the compiler

    @classmethod
    def is_supported(cls, compute_capability: int | None = None) -> Verdict:
        return True, None

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True

    def _multiply_fp8(
        self,
        x: Tensor,
        scale_x: Tensor,
        w: Tensor,
        scale: Tensor,
        bias: Tensor | None,
        dtype: torch.dtype,
        has_blocks: bool,
    ) -> Tensor:
        format, scale = fp8_weight(w, scale, has_blocks)
        like = x.new_empty((x.shape[0], 0), dtype=dtype)
        return operators.linear(like, w, scale, bias, x, scale_x, format, self.library)


class SubtileFp8LinearKernel(_Kernel, kernels.Fp8LinearKernel):
    """vLLM quantizes the input, so that its compiler can fuse that with a norm."""

    @classmethod
    def can_implement(cls, config: Any) -> Verdict:
        of_x = config.activation_quant_key.scale
        if envs.VLLM_BATCH_INVARIANT and of_x.group_shape.is_per_tensor() and not of_x.static:
            return False, "has one scale that all tokens decide, which is not batch invariant"
        return _takes_fp8(config)

    def apply_scaled_mm(
        self,
        *,
        A: Tensor,
        B: Tensor,
        out_dtype: torch.dtype,
        As: Tensor,
        Bs: Tensor,
        bias: Tensor | None,
        output_shape: list[int],
    ) -> Tensor:
        return self._multiply_fp8(A, As.reshape(-1), B.T, Bs, bias, out_dtype, False).view(output_shape)


class SubtileFp8BlockLinearKernel(_Kernel, Fp8BlockLinearKernel):
    @classmethod
    def can_implement(cls, config: Any) -> Verdict:
        of_w, of_x = config.weight_quant_key.scale, config.activation_quant_key.scale
        shapes = tuple(of_w.group_shape), tuple(of_x.group_shape)
        if (
            of_x.static
            or shapes != ((BLOCK_SIDE, BLOCK_SIDE), (1, BLOCK_SIDE))
            or config.weight_shape[1] % BLOCK_SIDE
        ):
            return False, f"takes only whole blocks of {BLOCK_SIDE}, with dynamic scales of the input"
        return _takes_fp8(config)

    def apply_block_scaled_mm(self, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Tensor:
        return self._multiply_fp8(A, As, B, Bs, None, self.config.out_dtype, True)


def _takes_fp8(config: Any) -> Verdict:
    if config.out_dtype not in SIXTEEN_BITS:
        return False, "gives only 16-bit results"
    return (True, None) if fp8_element() else (False, "has no fp8 instructions on this GPU")


class SubtileIntegerLinearKernel(_Kernel, kernels.MPLinearKernel):
    """GPTQ, AWQ and compressed-tensors, which vLLM brings to one layout but for the order of its axes."""

    _format = ""

    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @classmethod
    def can_implement(cls, config: Any) -> Verdict:
        types = (scalar_types.uint4, scalar_types.uint4b8, scalar_types.uint8, scalar_types.uint8b128)
        if config.weight_type not in types or config.act_type not in SIXTEEN_BITS:
            return False, "takes only integers of 4 or 8 bits, with 16-bit inputs"
        if not (config.zero_points or config.weight_type.has_bias()):
            return False, "needs the zero points of unsigned integers"
        try:
            checkpoints.scheme_of(_settings(config)).problem(
                config.partition_weight_shape[0], "bf16", setting.target()
            )
        except Unsupported as error:
            return False, f"cannot take it, because {error}"
        return True, None

    def process_weights_after_loading(self, layer: nn.Module) -> None:
        config, (w, scale, zero) = self.config, self._get_weight_params(layer)
        tensors = {"weight_packed": _by_rows(w), "weight_scale": _by_rows(scale)}
        tensors |= {"weight_zero_point": _by_rows(zero)} if _has_zero_points(config) else {}
        with on_the_host():
            stored = StoredLayer(tensors, _settings(config), config.partition_weight_shape[::-1])
            packed = checkpoints.pack(stored, config.act_type, setting.target())
        format = operators.format_name(packed.format)
        if self._format not in ("", format):
            raise SubtileError(
                "the new weights' scales have another range, which a compiled graph cannot follow"
            )
        setting.FORMATS.extend([format] * (not self._format))
        self._format = format
        self._transform_param(layer, self.w_q_name, lambda old: packed.elements.to(old.device))
        self._transform_param(layer, self.w_s_name, lambda old: packed.scales.to(old.device))
        self._retire_unused_zp(layer)

    def apply_weights(self, layer: nn.Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        w, scale, _ = self._get_weight_params(layer)
        return operators.linear(x, w, scale, bias, None, None, self._format, self.library)


def _has_zero_points(config: Any) -> bool:
    return bool(config.zero_points and not config.weight_type.has_bias())


def _settings(config: Any) -> dict[str, Any]:
    """Describe a layer as compressed-tensors does."""
    is_grouped = 0 < config.group_size < config.partition_weight_shape[0]
    weights = {
        "type": "int",
        "num_bits": config.weight_type.size_bits,
        "symmetric": not _has_zero_points(config),
    }
    weights |= (
        {"strategy": "group", "group_size": config.group_size} if is_grouped else {"strategy": "channel"}
    )
    return {"quant_method": "compressed-tensors", "weights": weights}


def _by_rows(parameter: Any) -> Tensor:
    """Give a parameter on the host, with its outputs along the first axis."""
    return (parameter.data.T if getattr(parameter, "output_dim", 0) else parameter.data).contiguous().cpu()
