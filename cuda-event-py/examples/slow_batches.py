"""Makes each batch on the host, while the GPU has nothing to do."""

import time

import torch

weights = torch.randn(4096, 4096, device="cuda")


def make_batch() -> torch.Tensor:
    batch = torch.randn(256, 4096)
    return batch.cuda()


def step(batch: torch.Tensor) -> float:
    for _ in range(12):
        batch = torch.tanh(batch @ weights)
    return float(batch.mean())


step(make_batch())
began = time.perf_counter()
while time.perf_counter() - began < 2:
    step(make_batch())
