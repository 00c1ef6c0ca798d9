"""`instrument` beside `torch.compile`."""

import copy

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

from cuda_event.torch import instrument, scope
from models import (
    BACKEND,
    DEVICE,
    HAS_STAMPS,
    PATHS,
    WIDTH,
    Model,
    Spinning,
    counts,
    decode,
    drain,
    sgd,
    shortest,
    tokens,
    train,
    tree,
)

PHASES = [("step", None), ("forward", "step"), ("backward", "step"), ("optimizer", "step")]


@pytest.fixture
def counter():
    torch.compiler.reset()
    return CompileCounterWithBackend(BACKEND)


def compile_whole(model, backend):
    return torch.compile(model, backend=backend, fullgraph=True)


def compile_in_place(model, backend):
    model.compile(backend=backend, fullgraph=True)
    return model


def compile_forward(model, backend):
    model.forward = torch.compile(model.forward, backend=backend, fullgraph=True)
    return model


def instrument_and_compile(model, optimizer, compile, backend, order, **options):
    if order == "instrument first":
        profiler = instrument(model, optimizer, **options)
        return compile(model, backend), profiler
    compiled = compile(model, backend)
    return compiled, instrument(compiled, optimizer, **options)


STAMPS = pytest.mark.skipif(not HAS_STAMPS, reason="this version is tested for its refusal")
ORDERS = pytest.mark.parametrize("order", ["instrument first", "compile first"])


@ORDERS
@pytest.mark.parametrize("compile", [compile_whole, compile_in_place, compile_forward])
def test_a_compiled_model_is_timed_whole_in_one_graph(counter, compile, order):
    model = Model(0.001)
    optimizer = sgd(model)
    compiled, profiler = instrument_and_compile(model, optimizer, compile, counter, order)
    train(compiled, optimizer, steps=3)
    profile = drain(profiler)
    assert (tree(profile), counter.frame_count) == (PHASES * 3, 1)
    assert shortest(profile, "forward") > 0.0059 and shortest(profile, "backward") > 0.0119


@ORDERS
@pytest.mark.parametrize("compile", [compile_whole, compile_in_place])
@pytest.mark.parametrize("depth", [None, pytest.param(1, marks=STAMPS)])
def test_blocks_that_are_compiled_singly_share_their_code(counter, compile, order, depth):
    def compile_blocks(model, backend):
        for index, layer in enumerate(model.layers):
            model.layers[index] = compile(layer, backend)
        return model

    model = Model(layers=10)
    _, profiler = instrument_and_compile(model, None, compile_blocks, counter, order, depth=depth)
    train(model, steps=2)
    found = counts(drain(profiler))
    assert found["forward/layers.9"] == found["backward/layers.9"] == 2
    assert found.get("backward/layers.9.mlp") == (depth and 2)
    assert counter.frame_count <= (2 if depth else 1)


@STAMPS
@ORDERS
def test_a_depth_times_blocks_inside_the_graph(counter, order):
    model = Model(0.001)
    plain = copy.deepcopy(model)
    compiled, profiler = instrument_and_compile(model, None, compile_whole, counter, order, depth=0)
    train(compiled, steps=2), train(plain, steps=2)
    profile = drain(profiler)
    assert [name for name, parent in tree(profile) if parent == "forward"] == [
        f"forward/{it}" for it in PATHS
    ] * 2
    for layer in range(3):
        assert shortest(profile, f"forward/layers.{layer}") > 0.0019
        assert shortest(profile, f"backward/layers.{layer}") > 0.0039
    assert counter.frame_count == 1
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)

    profiler.remove()
    train(compiled)
    assert not drain(profiler).spans


@STAMPS
def test_a_model_that_has_run_compiled_can_still_be_instrumented(counter):
    compiled = compile_whole(Model(), counter)
    train(compiled)
    for depth, name in ((None, "backward"), (0, "backward/layers.1")):
        profiler = instrument(compiled, depth=depth)
        train(compiled)
        assert name in dict(tree(drain(profiler)))
        profiler.remove()


@STAMPS
def test_a_copys_compiled_code_is_not_taken_for_the_models(counter):
    model = Model()
    profiler = instrument(model, depth=0)
    train(compile_whole(copy.deepcopy(model), counter))
    train(compile_whole(model, counter))
    assert "backward/layers.1" in dict(tree(drain(profiler)))


def test_a_model_inside_compiled_code_is_refused_unless_a_depth_is_given(counter):
    model = nn.Sequential(Spinning(0.001), Spinning(0.001)).to(DEVICE)
    x = torch.ones(WIDTH, device=DEVICE)
    profiler = instrument(model)
    with pytest.raises(Exception, match="depth=0"):
        torch.compile(lambda x: model(x).sum(), backend=counter)(x)
    profiler.remove()

    profiler = instrument(model, depth=0)
    compiled = torch.compile(lambda x: model(x).sum(), backend=counter, fullgraph=True)
    if not HAS_STAMPS:
        with pytest.raises(Exception, match=r"needs PyTorch 2\.10 or later"):
            compiled(x)
        return
    compiled(x).backward()
    profile = drain(profiler)
    assert shortest(profile, "forward") > 0.0019 and shortest(profile, "backward") > 0.0019


def test_a_compiled_optimiser_still_ends_each_step(counter):
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    step = torch.compile(optimizer.step, backend=counter)
    for _ in range(3):
        train(model)
        step()
    assert [it for it in tree(drain(profiler)) if "/" not in it[0]] == PHASES * 3
    assert counter.frame_count == 1


def test_a_model_that_is_compiled_whole_says_why_it_has_no_blocks(counter):
    compiled = compile_whole(Model(), counter)
    profiler = instrument(compiled)
    train(compiled)
    ((name, reason),) = drain(profiler).missed
    assert name == "forward/*" and "depth=0" in reason


class CalledThroughSuper(Spinning):
    """As the layers of transformers are."""

    def __call__(self, x):
        return super().__call__(x)


def test_a_model_whose_steps_are_sampled_can_be_compiled_later(counter, bound_by_the_host):
    model = Model()
    model.layers = nn.ModuleList(CalledThroughSuper(0) for _ in range(3)).to(DEVICE)
    profiler = instrument(model)
    with torch.no_grad():
        decode(model, 15)
        assert counts(drain(profiler))["forward/layers.1"] == 10
        compiled = compile_whole(model, counter)
        for _ in range(20):
            torch.testing.assert_close(compiled(tokens()), model(tokens()))
    assert (counts(drain(profiler))["forward"], counter.frame_count) == (40, 1)


def test_a_scope_by_hand_in_compiled_code_gives_its_span(counter):
    model = Spinning(0.002).to(DEVICE)
    profiler = instrument(Model())

    @torch.compile(backend=counter)
    def step(x):
        with scope(profiler, "inside"):
            return model(x)

    for _ in range(2):
        step(torch.ones(WIDTH, device=DEVICE))
    profile = drain(profiler)
    assert len(profile.spans) == 2 and shortest(profile, "inside") > 0.0019
