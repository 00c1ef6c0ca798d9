"""`generate` for one prompt at a time, and then for a batch."""

import time

import torch
import transformers

TOKENS = 32


def tokens_a_second(batch: int, seconds: float) -> float:
    prompts = torch.randint(8000, (batch, 16), device="cuda")
    times: list[float] = []
    while len(times) < 3 or times[-1] - times[0] < seconds:
        model.generate(prompts, min_new_tokens=TOKENS, max_new_tokens=TOKENS, pad_token_id=0)
        times.append(time.perf_counter())
    return batch * TOKENS * (len(times) - 1) / (times[-1] - times[0])


config = transformers.LlamaConfig(
    vocab_size=8000, hidden_size=1024, intermediate_size=3072, num_hidden_layers=4
)
model = transformers.LlamaForCausalLM(config).eval()
print("> ready", flush=True)
seconds = float(input().split()[1])
model.to("cuda")
print(">", tokens_a_second(1, seconds), tokens_a_second(16, seconds / 5), flush=True)
