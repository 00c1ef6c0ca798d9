"""Waits for each step's result, as a server does, and says how much CPU that took."""

import time

import torch

STEPS = 300

weights = torch.randn(4096, 4096, device="cuda")
(weights @ weights).argmax().item()  # The first step loads the kernels.

began, cpu_before = time.perf_counter(), time.process_time()
for _ in range(STEPS):
    (weights @ weights).argmax().item()
took, cpu = time.perf_counter() - began, time.process_time() - cpu_before
print(f"{STEPS / took:.0f} steps a second, on {cpu / took:.0%} of a core")
