"""`instrument` where it takes a real GPU: CUDA graphs, and a model from transformers."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers

import cuda_event.torch
from driver import PATIENCE

LAYERS = ["model.layers.0", "model.layers.1"]


@pytest.fixture
def model():
    torch.compiler.reset()
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config).cuda()


def counts(profiler):
    assert cuda_event.mark(torch.cuda.current_stream()).wait(PATIENCE)
    profile = profiler.drain()
    assert (profile.dropped, profile.error) == (0, None)
    return {row.name: row.count for row in profile.summary}


def test_a_whole_step_in_the_users_graph_gives_spans_at_each_replay(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    profiler = cuda_event.torch.instrument(model, optimizer)
    tokens = torch.randint(64, (2, 16), device="cuda")
    mask = torch.ones(2, 1, 16, 16, dtype=torch.bool, device="cuda").tril()

    def step():
        model(tokens, attention_mask=mask).logits.sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step()
        counts(profiler)
    with torch.cuda.graph(graph, stream=stream):
        step()
    for _ in range(5):
        graph.replay()
    found = counts(profiler)
    names = [f"{phase}/{layer}" for phase in ("forward", "backward") for layer in LAYERS]
    assert {found[name] for name in [*names, "forward", "backward", "optimizer"]} == {5}


@pytest.mark.parametrize("depth", [None, 0])
def test_reduce_overhead_gives_spans_and_the_same_loss(model, depth):
    tokens = torch.randint(64, (2, 16), device="cuda")
    expected = copy.deepcopy(model)(tokens, labels=tokens).loss.detach()
    profiler = cuda_event.torch.instrument(model, depth=depth)
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)

    def steps(count):
        for _ in range(count):
            loss = compiled(tokens, labels=tokens).loss
            torch.testing.assert_close(loss, expected, atol=1e-3, rtol=1e-3)
            loss.backward()
            model.zero_grad()
        return counts(profiler)

    steps(4)
    with torch.compiler.set_stance("fail_on_recompile"):
        found = steps(5)
    paths = [""] if depth is None else ["", *(f"/{layer}" for layer in LAYERS)]
    assert {found[phase + path] for phase in ("forward", "backward") for path in paths} == {5}


def test_the_example_names_its_hang():
    example = Path(__file__).parents[2] / "examples/train.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "backward/model.layers.2" in done.stdout
    (report,) = [line for line in done.stderr.splitlines() if "] stall: " in line]
    assert "step=20" in report and "> backward/model.layers.1 " in report
