"""Looks up a token that is not in the vocabulary. PyTorch raises an error only at a later line."""

import torch

embedding = torch.nn.Embedding(1000, 1024, device="cuda")


def score(tokens: torch.Tensor) -> float:
    hidden = embedding(tokens)
    hidden = hidden.tanh()
    return float(hidden.detach().sum())


for last in [998, 999, 1000]:
    score(torch.arange(last - 63, last + 1, device="cuda"))
