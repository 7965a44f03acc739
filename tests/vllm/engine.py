"""Generate with the real vLLM from each folder's model and `prompts.json`, and write its `found.json`."""

import json
import sys
from pathlib import Path

from subtile import emulator

NEW_TOKENS = 3


def generate(engine, prompts):
    import vllm

    greedy = vllm.SamplingParams(
        temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=-1, detokenize=False
    )
    results = engine.generate([{"prompt_token_ids": each} for each in prompts], greedy, use_tqdm=False)
    answers = [each.outputs[0] for each in results]
    logprobs = [
        [[step[token].logprob for token in sorted(step)] for step in each.logprobs] for each in answers
    ]
    return {"tokens": [list(each.token_ids) for each in answers], "logprobs": logprobs}


def main(mode, *folders):
    import vllm
    from vllm.distributed import cleanup_dist_env_and_memory
    from vllm.v1.attention.backends.cpu_attn import CPUAttentionBackend

    CPUAttentionBackend.supports_batch_invariance = classmethod(lambda cls: True)  # as `host`'s attention is
    kernels, launch = [], emulator.launch
    emulator.launch = lambda *given, **keywords: kernels.append(given[1]) or launch(*given, **keywords)
    for folder in folders:
        engine = vllm.LLM(
            folder,
            skip_tokenizer_init=True,
            enforce_eager=mode == "eager",
            enable_prefix_caching=False,
            max_model_len=32,
            max_num_seqs=2,
            max_num_batched_tokens=32,
            max_logprobs=-1,
            kv_cache_memory_bytes=1 << 22,
            compilation_config={"custom_ops": ["none"], "backend": "eager"},  # neither needs the C++ compiler
            kernel_config={"enable_jit_warmup": False},
        )
        prompts = json.loads(Path(folder, "prompts.json").read_text())
        found = generate(engine, prompts)
        kernels.clear()  # of the verifier's too
        found |= {"alone": generate(engine, prompts[:1]), "kernels": kernels}
        found["cache key"] = vllm.envs.compile_factors().get("VLLM_SUBTILE")
        Path(folder, "found.json").write_text(json.dumps(found))
        del engine  # which would otherwise shut the next one down
        cleanup_dist_env_and_memory()  # a dense model's groups of processes do not suit experts


if __name__ == "__main__":
    main(*sys.argv[1:])
