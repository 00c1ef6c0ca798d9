"""When the host is the limit, blocks are timed in only some steps."""

import functools
import gc
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from cuda_event.torch import instrument
from models import (
    PATHS,
    Model,
    counts,
    current_stream,
    decode,
    drain,
    plainly,
    row,
    sgd,
    tokens,
    train,
)

CHECKPOINTS = [functools.partial(checkpoint, use_reentrant=it) for it in (False, True)]


@pytest.mark.parametrize("call", [plainly, *CHECKPOINTS])
def test_phases_are_timed_in_every_step_and_the_table_says_which_rows_are_not(
    call, bound_by_the_host
):
    model = Model(call=call)
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    train(model, optimizer, steps=50)
    profile = drain(profiler, missed={})
    found = counts(profile)
    assert {found[name] for name in ("step", "forward", "backward", "optimizer")} == {50}
    assert {found[f"{it}/{path}"] for it in ("forward", "backward") for path in PATHS} == {11}
    assert row(profile, "backward/head").is_sampled and not row(profile, "backward").is_sampled
    assert "timed in only 11 of the 50" in str(profile)


def test_a_device_that_is_behind_has_every_step_timed():
    model = Model()
    decode(model, 1)
    profiler = instrument(model)
    with current_stream().held():
        decode(model, 14)
    profile = drain(profiler)
    assert counts(profile)["forward/layers.1"] == 14 and "timed in" not in str(profile)


def test_the_step_after_a_drain_is_timed(bound_by_the_host):
    model = Model()
    profiler = instrument(model)
    decode(model, 12)
    drain(profiler)
    decode(model, 3)
    assert counts(drain(profiler))["forward/layers.1"] == 1


def test_steps_that_are_not_timed_give_the_same_result_and_run_other_hooks(bound_by_the_host):
    model, called = Model(), []
    expected = model(tokens())["logits"].detach()
    before = [set(vars(module)) for module in model.modules()]
    profiler = instrument(model)
    decode(model, 13)
    layer = model.layers[1]
    for register in (
        layer.register_forward_hook,
        layer.register_forward_pre_hook,
        torch.nn.modules.module.register_module_forward_hook,
    ):
        with register(lambda module, *_: called.append(module)), torch.no_grad():
            assert torch.equal(model(tokens())["logits"], expected)
    assert called.count(layer) == 3
    assert counts(drain(profiler))["forward/layers.1"] == 10
    profiler.remove()
    assert [set(vars(module)) for module in model.modules()] == before


def test_nothing_is_kept_of_steps_that_are_over(bound_by_the_host):
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)

    def objects_after(steps):
        train(model, optimizer, steps)
        decode(model, steps)
        drain(profiler)
        gc.collect()
        return len(gc.get_objects())

    assert -objects_after(40) + objects_after(200) < 50
    weight = weakref.ref(model.layers[1].mlp.weight)
    profiler.remove()
    model.layers = optimizer = None
    gc.collect()
    assert weight() is None
