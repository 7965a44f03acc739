"""vLLM's experts, plain or fp8, as one of its modular kernels. vLLM sends tokens between GPUs around that."""

from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.fused_moe import modular_kernel, unquantized_fused_moe_method
from vllm.model_executor.layers.fused_moe.oracle.fp8 import Fp8MoeBackend, Fp8MoEKernelOracle
from vllm.model_executor.layers.fused_moe.oracle.unquantized import (
    UnquantizedMoeBackend,
    UnquantizedMoEKernelOracle,
)
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import TopKWeightAndReduceNoOP
from vllm.model_executor.layers.quantization.utils import quant_utils as keys

from subtile.contract.formats import BLOCK_SIDE
from subtile.torch import operators
from subtile.torch.checkpoints.scheme import Quantizer
from subtile.torch.experts import Projection, mix
from subtile.torch.small_operators import quantize
from subtile.vllm import setting
from subtile.vllm.fp8 import fp8_element, fp8_weight

_ACTIVATIONS = {"silu": "silu", "gelu": "gelu_erf", "gelu_tanh": "gelu", "relu2": "relu2"}  # by vLLM's names
_FP8_SCHEMES = [
    (keys.kFp8Static128BlockSym, keys.kFp8Dynamic128Sym),
    *(
        (of_w, of_x)
        for of_w in (keys.kFp8StaticChannelSym, keys.kFp8StaticTensorSym)
        for of_x in (keys.kFp8DynamicTokenSym, keys.kFp8DynamicTensorSym, keys.kFp8StaticTensorSym)
    ),
]
_FNUZ_LIMIT = 224  # to which vLLM quantizes there


def register() -> None:
    """Be asked before vLLM's own backends, unless --moe-backend names one."""
    select_plain, select_fp8 = (
        unquantized_fused_moe_method.select_unquantized_moe_backend,
        Fp8MoEKernelOracle.select_oot_backend,
    )

    def plain(moe_config: Any) -> Any:
        oracle = UnquantizedMoEKernelOracle(moe_config)
        # That backend leaves weights as they were loaded.
        return (
            oracle.maybe_skip_for_requantization_source()
            or _ours(oracle, UnquantizedMoeBackend.TRITON)
            or select_plain(moe_config)
        )

    unquantized_fused_moe_method.select_unquantized_moe_backend = plain
    Fp8MoEKernelOracle.select_oot_backend = lambda oracle: (
        _ours(oracle, Fp8MoeBackend.OOT) or select_fp8(oracle)
    )


def _ours(oracle: Any, backend: Any) -> Any:
    config = oracle.moe_config
    is_ragged = oracle.weight_key == keys.kFp8Static128BlockSym and (
        config.hidden_dim % BLOCK_SIDE or config.intermediate_size_per_partition % BLOCK_SIDE
    )
    if config.moe_backend != "auto" or is_ragged or not oracle.try_backend(backend, [SubtileExperts])[0]:
        return None
    return backend, SubtileExperts


class SubtileExperts(modular_kernel.FusedMoEExpertsModular):
    expects_unquantized_inputs = True

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        """Settle all that a compiler could not trace."""
        super().__init__(*arguments, **keywords)
        self._library, self._element = setting.library(), fp8_element()
        activation, config = self.moe_config.activation, self.activation_config
        name = _ACTIVATIONS.get(activation.value.removesuffix("_no_mul"))
        self._epilogue = ""  # vLLM's own function has the other activations, and limits and factors
        if name and config == type(config)():
            self._epilogue = operators.epilogue_name(
                **{"gate" if activation.is_gated else "activation": name}
            )

    @staticmethod
    def activation_format() -> Any:
        return modular_kernel.FusedMoEActivationFormat.Standard

    @staticmethod
    def _supports_quant_scheme(weight_key: Any, activation_key: Any) -> bool:
        scheme = weight_key, activation_key
        return scheme == (None, None) or (scheme in _FP8_SCHEMES and fp8_element() is not None)

    @staticmethod
    def _supports_parallel_config(config: Any) -> bool:
        return not config.use_moonep_kernels

    _supports_current_device = _supports_no_act_and_mul = staticmethod(lambda: True)
    _supports_expert_bias = _supports_batch_invariance = staticmethod(lambda: True)
    _supports_activation = staticmethod(lambda activation: True)

    def finalize_weight_and_reduce_impl(self) -> Any:
        return TopKWeightAndReduceNoOP()

    def workspace_shapes(self, M: int, N: int, K: int, *others: Any) -> tuple[tuple[int, ...], ...]:
        return (0,), (0,), (M, K)

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: Any,
        expert_map: Tensor | None,
        apply_router_weight_on_input: bool,
        **others: Any,
    ) -> None:
        assert self.post_gemm2_hook is None, "a model that sets it has experts of its own"
        choices = topk_ids.view(torch.int32) if topk_ids.dtype == torch.uint32 else topk_ids
        if expert_map is not None:  # another GPU's expert is -1
            choices = expert_map[choices].where(choices >= 0, -1)
        factors = torch.ones_like(topk_weights) if apply_router_weight_on_input else topk_weights
        up = self._projection(w1, self.w1_scale, self.a1_scale, self.w1_bias)
        down = self._projection(w2, self.w2_scale, self.a2_scale, self.w2_bias)

        def middle(rows: Tensor) -> Tensor:
            result = rows.new_empty(rows.shape[0], w2.shape[2])
            self.activation(activation, result, rows)
            return result

        epilogue = self._epilogue if activation is self.moe_config.activation else ""
        y = mix(hidden_states, choices, factors, len(w1), up, epilogue or middle, down, self._library)
        output.copy_(y)

    def _projection(
        self, w: Tensor, scale: Tensor | None, static: Tensor | None, bias: Tensor | None
    ) -> Projection:
        library, element = self._library, self._element
        if scale is None or element is None:
            return Projection.plain(w, bias, library)
        has_blocks = self.block_shape is not None
        format, scales = fp8_weight(w, scale, has_blocks)
        # Dynamic scales are each token's own, which is finer than one for all, and batch invariant.
        quantizer = Quantizer(
            element, BLOCK_SIDE if has_blocks else None, _FNUZ_LIMIT if "fnuz" in element else None
        )

        def multiply(x: Tensor, bias: Tensor | None, *routing: Any) -> Tensor:
            inputs = quantize(x, quantizer, static, library)
            return operators.grouped_linear(x, w, scales, bias, *inputs, *routing, format, library)

        return Projection(multiply, bias)
