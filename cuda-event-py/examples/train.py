"""Trains a small Llama, prints where each step's time goes, and stages a hang that ends by itself."""

import torch
import transformers

import cuda_event.torch

# About three seconds of `torch.cuda._sleep`.
HANG_CYCLES = 6_000_000_000


def main() -> None:
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=3, num_attention_heads=16
    )
    model = transformers.LlamaForCausalLM(config).to("cuda", torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    tokens = torch.randint(config.vocab_size, (8, 1024), device="cuda")

    def train(steps: int) -> None:
        for _ in range(steps):
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        cuda_event.mark(torch.cuda.current_stream()).wait()

    train(3)
    # The default limit is two minutes.
    profiler = cuda_event.torch.instrument(model, optimizer, stall=1.0)
    train(20)
    print(profiler.drain())

    weight = model.model.layers[1].mlp.up_proj.weight
    with weight.register_hook(lambda _grad: torch.cuda._sleep(HANG_CYCLES)):
        train(1)
    train(20)


if __name__ == "__main__":
    main()
