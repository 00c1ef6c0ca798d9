"""PyTorch's workloads, as ../../copies.py drives them, each in several ways.

An answer has the steps and the seconds, and for `traced` the path of CUPTI's trace.
"""

import sys
import time
from collections.abc import Callable

import torch
import transformers
from torch.profiler import ProfilerActivity, profile

Step = Callable[[], object]
torch.manual_seed(0)


class Model:
    def __init__(self, width: int, batch: int) -> None:
        config = transformers.LlamaConfig(
            vocab_size=8000,
            hidden_size=width,
            intermediate_size=3 * width,
            num_hidden_layers=2,
            num_attention_heads=8,
        )
        self.llama = transformers.LlamaForCausalLM(config).to("cuda")
        self.tokens = torch.randint(8000, (batch, 256), device="cuda")
        self.optimizer = torch.optim.SGD(self.llama.parameters(), lr=1e-4)

    def train(self) -> None:
        loss = self.llama(self.tokens, labels=self.tokens).loss
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        loss.item()


large, small = Model(1024, 16), Model(128, 1)


def large_training() -> None:
    large.train()


def slow_loader() -> None:
    time.sleep(0.008)
    large.train()


def small_training() -> None:
    small.train()


def generating() -> None:
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
    small.llama.generate(small.tokens[:, :16], **options).tolist()


def timed(step: Step, seconds: float) -> str:
    steps, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        step()
        steps += 1
    return f"{steps} {time.perf_counter() - began}"


def untraced(step: Step, seconds: float) -> str:
    """Its name tells its samples from those of other turns."""
    return timed(step, seconds)


def traced(step: Step, seconds: float) -> str:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        answer = timed(step, seconds)
    path = f"{sys.argv[1]}/{step.__name__}.json"
    profiler.export_chrome_trace(path)
    return f"{answer} {path}"


def under_torch_profiler(step: Step, seconds: float) -> str:
    with profile():
        return timed(step, seconds)


steps = [large_training, slow_loader, small_training, generating]
ways = [timed, untraced, traced, under_torch_profiler]
turns = [(way, step) for way in ways for step in steps]
for warming in 3 * steps:
    warming()
print(">", ";".join(f"{way.__name__} {step.__name__}" for way, step in turns), flush=True)
for line in sys.stdin:
    index, seconds = line.split()
    way, step = turns[int(index)]
    print(">", way(step, float(seconds)), flush=True)
