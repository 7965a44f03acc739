"""A platform on which vLLM's CUDA wheel runs without a GPU: PyTorch stands in for its native CPU operators.

None of them is a GEMM. They cover greedy decoding with plain causal attention, and no more.
"""

from itertools import pairwise

import torch
from torch.nn.functional import scaled_dot_product_attention


def platform():
    """The entry point. vLLM is half imported here, so the class is made only when it is asked for."""
    return f"{__name__}.Host"


def __getattr__(name):
    if name != "Host":
        raise AttributeError(name)
    from vllm.platforms.cpu import CpuArchEnum, CpuPlatform

    class Host(CpuPlatform):
        simple_compile_backend = "eager"  # the C++ compiler would take most of the test's time

        @classmethod
        def get_cpu_architecture(cls):
            return CpuArchEnum.OTHER  # whose runner needs no Triton

        @classmethod
        def import_kernels(cls):
            for name, function in vars(Operators).items():
                if not name.startswith("_"):
                    setattr(torch.ops._C, name, function)

    globals()[name] = Host
    return Host


def _requests(slots, starts):
    """Give each request's place in the batch, its slot in the runner's tables, and its tokens."""
    bounds = pairwise(starts.tolist())
    return [(at, slot, slice(*next(bounds))) for at, slot in enumerate(slots.tolist())]


class Operators:
    def init_cpu_memory_env(*_):
        pass

    def get_scheduler_metadata(*_):
        pass

    def gumbel_sample_cpu(logits, *_):
        return logits.argmax(-1)

    def gather_block_table_cpu(blocks, gathered, slots, *_):
        gathered[: len(slots)] = blocks[slots]

    def compute_slot_mapping_cpu(blocks, cells, slots, starts, positions, block_size, _, padding):
        cells.fill_(padding)
        for _, slot, tokens in _requests(slots, starts):
            block, within = positions[tokens] // block_size, positions[tokens] % block_size
            cells[tokens] = blocks[slot, block] * block_size + within

    def prepare_prefill_inputs_cpu(inputs, _, slots, starts, history, prompt_lengths, computed):
        for _, slot, tokens in _requests(slots, starts):
            inputs[tokens] = history[slot, computed[slot] :][: len(inputs[tokens])]

    def prepare_pos_seq_lens_cpu(slots, starts, computed, positions, lengths):
        lengths.zero_()
        for at, slot, tokens in _requests(slots, starts):
            lengths[at] = computed[slot] + len(positions[tokens])
            positions[tokens] = torch.arange(computed[slot], lengths[at])

    def combine_sampled_and_draft_tokens_cpu(inputs, slots, latest, starts, lengths, prompt_lengths, *_):
        requests = _requests(slots, starts)
        for at, slot, tokens in requests:
            if lengths[at] > prompt_lengths[slot]:
                inputs[tokens.stop - 1] = latest[slot].item()
        return torch.tensor([tokens.stop - 1 for _, _, tokens in requests])

    def post_update_cpu(slots, computed, latest, _, sampled, counts, rejected, starts, history, lengths):
        for at, slot, tokens in _requests(slots, starts):
            computed[slot] += tokens.stop - tokens.start
            if counts[at]:
                latest[slot] = history[slot, lengths[slot]] = sampled[at, 0]
                lengths[slot] += 1

    def cpu_attn_reshape_and_cache(keys, values, key_cache, value_cache, cells, *_):
        for token, cell in enumerate(cells.tolist()):
            if cell >= 0:
                block, within = divmod(cell, key_cache.shape[2])
                key_cache[block, :, within], value_cache[block, :, within] = keys[token], values[token]

    def cpu_attention_with_kv_cache(queries, key_cache, value_cache, out, starts, lengths, scale, *others):
        """Attend with one token at a time, so that no token's bits depend on another request."""
        for at, length, tokens in _requests(lengths, starts):
            blocks = others[3][at]
            keys, values = (
                cache[blocks].transpose(0, 1).flatten(1, 2).float() for cache in (key_cache, value_cache)
            )
            for token in range(tokens.start, tokens.stop):
                seen, query = slice(length - (tokens.stop - 1 - token)), queries[token, :, None].float()
                out[token] = scaled_dot_product_attention(
                    query, keys[:, seen], values[:, seen], scale=scale, enable_gqa=True
                )[:, 0]
