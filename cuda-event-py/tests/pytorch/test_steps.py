"""Steps, the gaps between them, and optimisers."""

import time

import pytest
import torch
from torch import nn

from cuda_event.torch import instrument, scope
from models import (
    Model,
    counts,
    current_stream,
    decode,
    drain,
    phases,
    row,
    sgd,
    shortest,
    tokens,
    train,
)

STEP = ["step", "forward", "backward", "optimizer"]
TWO_STEPS = [*STEP, "between steps", *STEP]


def test_a_slow_loader_has_a_row_that_is_bound_by_the_host():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    for _ in range(4):
        with scope(profiler, "make a batch"):
            time.sleep(0.05)
        train(model, optimizer)
        assert profiler.wait_for_stream_scopes()
    profile = drain(profiler)
    assert shortest(profile, "between steps") > 0.049
    for name in ("between steps", "make a batch"):
        assert row(profile, name).host_bound > 0.5 * row(profile, name).total


def test_a_hidden_wait_is_told_from_a_slow_kernel():
    model = Model()
    model.layers[0].mlp.register_forward_hook(lambda *_: time.sleep(0.1))
    model.layers[2].mlp.seconds = 0.3
    profiler = instrument(model)
    decode(model, 1)
    profile = drain(profiler)
    assert row(profile, "forward/layers.0").host_bound > 0.05
    assert (
        row(profile, "forward/layers.2").host_bound < 0.15 < shortest(profile, "forward/layers.2")
    )


def test_the_gap_after_the_last_step_gives_no_span():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    train(model, optimizer, steps=2)
    profiler.remove()
    assert phases(drain(profiler, missed={})) == TWO_STEPS
    assert not profiler.running()


def test_with_no_optimiser_the_gap_follows_the_last_pass():
    model = Model()
    profiler = instrument(model)
    train(model, steps=2)
    decode(model, 2)
    expected = ["forward", "backward", "between steps"] * 2 + [
        "forward",
        "between steps",
        "forward",
    ]
    assert phases(drain(profiler)) == expected


def test_loading_between_accumulated_batches_has_a_row():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    for _ in range(2):
        train(model, steps=2)
        optimizer.step()
    last = ["step", *["forward", "backward", "between batches"] * 2, "optimizer"]
    assert phases(drain(profiler))[-len(last) :] == last


class Wrapper(torch.optim.Optimizer):
    """As accelerate's is: an `Optimizer` that never calls that class's `__init__`."""

    def __init__(self, *inner):
        self.inner = list(inner)

    def step(self):
        for it in self.inner:
            it.step()

    def zero_grad(self):
        for it in self.inner:
            it.zero_grad()


@pytest.mark.parametrize("given", [list, tuple, lambda two: Wrapper(Wrapper(*two)), reversed])
def test_a_step_ends_when_all_optimisers_have_updated(given):
    model = Model()
    two = [sgd(model.layers), sgd(model.head)]
    profiler = instrument(model, given(two))
    train(model, Wrapper(*two), steps=2)
    assert phases(drain(profiler)) == [*STEP, "optimizer", "between steps", *STEP, "optimizer"]


def test_optimisers_that_take_turns_share_a_step():
    model = Model()
    two = [sgd(model.layers), sgd(model.head)]
    profiler = instrument(model, two)
    for optimizer in two * 3:
        train(model, optimizer)
    found = counts(drain(profiler))
    assert (found["step"], found["forward"], found["optimizer"]) == (3, 6, 6)


def test_an_optimiser_that_never_updates_does_not_hold_up_the_steps():
    model = Model()
    used = sgd(model.layers)
    profiler = instrument(model, [used, sgd(model.head)])
    train(model, used, steps=5)
    assert phases(drain(profiler))[-len(TWO_STEPS) :] == TWO_STEPS


class Subclass(torch.optim.SGD):
    fails = False

    def step(self, closure=None):
        if self.fails:
            raise ZeroDivisionError
        super().step(closure)
        current_stream().spin(0.002)


@pytest.mark.parametrize("how", ["no closure", "by position", "by name"])
def test_an_update_holds_its_own_work_and_no_pass(how):
    model = Model()
    sgd(model)  # From now on the base class runs the hooks too.
    optimizer = Subclass(model.parameters())
    profiler = instrument(model, optimizer)
    for _ in range(2):
        if how == "no closure":
            train(model, optimizer)
        elif how == "by name":
            optimizer.step(closure=lambda: train(model))
        else:
            optimizer.step(lambda: train(model))
    profile = drain(profiler, missed={})
    assert phases(profile) == TWO_STEPS
    steps = {it.id for it in profile.spans if it.name == "step"}
    assert {it.parent for it in profile.spans if it.name in STEP[1:]} == steps
    assert shortest(profile, "optimizer") > 0.0019


def test_steps_go_on_after_an_update_has_failed():
    model = Model()
    optimizer = Subclass(model.parameters())
    profiler = instrument(model, optimizer)
    optimizer.fails = True
    with pytest.raises(ZeroDivisionError):
        train(model, optimizer)
    optimizer.fails = False
    train(model, optimizer, steps=4)
    assert phases(drain(profiler))[-len(TWO_STEPS) :] == TWO_STEPS


def test_a_closure_may_be_called_many_times():
    model, losses = Model(), []
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

    def closure():
        optimizer.zero_grad()
        losses.append(model(tokens())["logits"].square().mean())
        losses[-1].backward()
        return losses[-1]

    profiler = instrument(model, optimizer)
    assert optimizer.step(closure) is losses[0]
    found = counts(drain(profiler))
    assert found["step"] == 1 and found["forward"] == found["optimizer"] == len(losses) > 1


def test_a_model_that_is_called_in_parts_still_has_its_phases():
    model = nn.ModuleDict({"encoder": Model(), "decoder": type("Decoder", (Model,), {})()})
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    for _ in range(2):
        sum(it(tokens())["logits"].sum() for it in model.values()).backward()
        optimizer.step()
    profile = drain(profiler, missed={})
    assert phases(profile) == TWO_STEPS
    assert counts(profile)["backward/encoder.layers.1"] == 2


def test_a_step_that_calls_no_module_is_counted_as_missed():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    optimizer.step()
    ((name, reason),) = drain(profiler).missed
    assert name == "forward" and "replay" in reason
