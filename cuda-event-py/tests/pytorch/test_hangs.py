"""A hang anywhere in the loop is reported, with its place."""

import io
import sys

import pytest
import torch

from cuda_event.torch import instrument
from helpers import eventually
from models import Model, counts, current_stream, decode, drain, sgd, stalls, tokens, train


def hang(*_):
    current_stream().spin(1.5)


def test_a_hang_is_reported_with_its_step_phase_and_layer(capfd):
    model = Model()
    optimizer = sgd(model)
    train(model, optimizer)
    profiler = instrument(model, optimizer, stall=0.3)
    train(model, optimizer, steps=2)
    model.layers[1].mlp.weight.register_hook(hang)
    train(model, optimizer)
    drain(profiler)
    profiler.remove()
    report = capfd.readouterr().err.splitlines()[0]
    assert "the device has been stuck" in report
    assert "step=2" in report and "> backward/layers.1 " in report


def test_the_host_is_watched_only_on_request(capfd, monkeypatch):
    stack, quiet, watched = io.StringIO(), Model(), Model()
    monkeypatch.setattr(sys, "stderr", stack)
    train(quiet)
    profilers = [
        instrument(quiet, sgd(quiet), stall=0.2),
        instrument(watched, sgd(watched), stall=1, watch_host=True),
    ]
    watched(tokens()), quiet(tokens())
    eventually(lambda: "is at:" in stack.getvalue())
    for profiler in profilers:
        profiler.remove()
    (report,) = [line for line in capfd.readouterr().err.splitlines() if "] stall: " in line]
    assert "the host is stuck" in report


@pytest.mark.parametrize("after", ["update", "evaluation", "inference", "backward"])
def test_a_hang_outside_the_model_is_reported(capfd, after):
    model = Model()
    optimizer = sgd(model) if after in ("update", "evaluation") else None
    train(model, optimizer)
    profiler = instrument(model, optimizer, stall=0.3)
    train(model, optimizer)
    decode(model, after in ("evaluation", "inference"))
    hang()
    drain(profiler)
    profiler.remove()
    (report,) = stalls(capfd)
    assert "the device has been stuck" in report
    assert ("between passes" if after == "evaluation" else "between steps") in report


@pytest.mark.parametrize("phase", ["inference", "forward", "backward"])
@pytest.mark.parametrize("has_other_hooks", [False, True])
def test_a_hang_is_placed_in_a_block_that_is_not_being_timed(
    capfd, phase, has_other_hooks, bound_by_the_host
):
    model = Model()
    if has_other_hooks:
        model.layers[1].register_forward_hook(lambda *_: None)
    optimizer = None if phase == "inference" else sgd(model)
    with torch.set_grad_enabled(optimizer is not None):
        run = (lambda n: train(model, optimizer, n)) if optimizer else (lambda n: decode(model, n))
        run(1)
        profiler = instrument(model, optimizer, stall=0.3)
        run(14)
        mlp = model.layers[1].mlp
        (mlp.weight.register_hook if phase == "backward" else mlp.register_forward_hook)(hang)
        run(1)
    assert counts(drain(profiler))["forward/layers.1"] == 10
    profiler.remove()
    (report,) = stalls(capfd)
    name = "backward" if phase == "backward" else "forward"
    assert f"{name} (step=14) > {name}/layers.1 " in report
