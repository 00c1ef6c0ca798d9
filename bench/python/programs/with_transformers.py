"""The continuous batching of transformers, which launches from a thread of its own."""

import gc
import random

import serving
import torch
import transformers

NEW_TOKENS = 12

serving.set_blocking_flag_if_asked()
torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=1000,
    hidden_size=256,
    intermediate_size=768,
    num_hidden_layers=2,
    num_attention_heads=4,
    # With larger weights, the next token depends on the whole prompt.
    initializer_range=0.1,
)
model = transformers.LlamaForCausalLM(config).to("cuda").eval()
# Otherwise it may look for a flash attention kernel on the network.
model.set_attn_implementation("paged|sdpa")
chooser = random.Random(0)
prompts = [chooser.choices(range(1000), k=length) for length in range(5, 100, 8)]


def batching(is_asynchronous: bool) -> serving.Step:
    def generate() -> list[list[int]]:
        # The last call's graphs must not be collected in the middle of a capture.
        gc.collect()
        results = model.generate_batch(
            prompts,
            transformers.GenerationConfig(
                max_new_tokens=NEW_TOKENS, do_sample=False, eos_token_id=-1
            ),
            # The prompts need several batches, so some join while others are being answered.
            transformers.ContinuousBatchingConfig(
                block_size=32,
                num_blocks=128,
                max_batch_tokens=128,
                use_cuda_graph=is_asynchronous,
                use_async_batching=is_asynchronous,
            ),
        ).values()
        # It logs a failure and returns what it has, which every copy would agree on.
        tokens = [result.generated_tokens for result in results]
        errors = {result.error for result in results if result.error}
        assert not errors and [len(it) for it in tokens] == [NEW_TOKENS] * len(prompts), errors
        return tokens

    return lambda: generate


serving.serve(
    {
        "output: continuous batching": batching(False),
        "output: continuous batching, asynchronous and in graphs": batching(True),
    }
)
