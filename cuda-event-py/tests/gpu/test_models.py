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


@pytest.mark.parametrize("depth", [None, 0, 1])
def test_reduce_overhead_gives_spans_and_the_same_loss(model, depth):
    # The first block's input then needs no gradient, so no stamp ends its backward scope.
    model.model.embed_tokens.requires_grad_(depth != 1)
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
    paths += {None: [], 0: ["/model.embed_tokens"], 1: ["/model.layers.0.input_layernorm"]}[depth]
    assert {found[phase + path] for phase in ("forward", "backward") for path in paths} == {5}


def test_a_graph_from_before_gives_no_spans_and_the_table_says_why():
    model, x = torch.nn.Linear(8, 8).cuda(), torch.ones(8, device="cuda")
    model(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        model(x)
    profiler = cuda_event.torch.instrument(model)
    graph.replay()
    assert "captured before instrument" in str(profiler.drain())


@pytest.mark.parametrize("is_captured_after", [False, True])
def test_replays_that_keep_the_device_busy_are_no_hang(capfd, is_captured_after):
    model, x = torch.nn.Linear(8, 8).cuda(), torch.ones(8, device="cuda")
    model(x)
    graph = torch.cuda.CUDAGraph()

    def capture():
        with torch.cuda.graph(graph):
            torch.cuda._sleep(40_000_000)
            model(x)

    is_captured_after or capture()
    profiler = cuda_event.torch.instrument(model, stall=1.0)
    model(x)
    is_captured_after and capture()
    marker = cuda_event.mark(torch.cuda.current_stream())
    for _ in range(120):
        graph.replay()
        marker.wait()
        marker = cuda_event.mark(torch.cuda.current_stream())
    assert counts(profiler)["forward"] == (121 if is_captured_after else 1)
    profiler.remove()
    assert "stall" not in capfd.readouterr().err


def test_the_example_names_its_hang():
    example = Path(__file__).parents[2] / "examples/train.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "backward/model.layers." in done.stdout
    (report,) = [line for line in done.stderr.splitlines() if "] stall: " in line]
    assert "step=20" in report and "> backward/model.layers.1 " in report
