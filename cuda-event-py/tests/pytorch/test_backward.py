"""Whatever a block returns, its backward span is right, or is counted as missed."""

import collections
import dataclasses
import types

import pytest
import torch
from torch import nn

from cuda_event.torch import _backward, instrument
from models import DEVICE, WIDTH, Model, Spinning, counts, drain, sgd, shortest, train


@dataclasses.dataclass(slots=True)
class Slots:
    value: object


def kept_by_the_block(block, y):
    block.result = y


# How a block hands its result over, and how its caller takes that.
WAYS = {
    "view changed in place": (lambda _, y: y.view(-1, WIDTH), lambda _, y: y.mul_(2)),
    "slice changed in place": (lambda _, y: y[:], lambda _, y: y.relu_()),
    "changed in place": (lambda _, y: y, lambda _, y: y.add_(1)),
    "one of two": (lambda _, y: (y.exp(), None, [y]), lambda _, it: it[2][0]),
    "dataclass": (lambda _, y: Slots({"y": y}), lambda _, it: it.value["y"]),
    "object": (lambda _, y: types.SimpleNamespace(y=y), lambda _, it: it.y),
    "mapping": (lambda _, y: collections.UserDict(y=y), lambda _, it: it["y"]),
    "deque": (lambda _, y: collections.deque([y]), lambda _, it: it[0]),
    "attribute": (kept_by_the_block, lambda block, _: block.result),
}


class Returning(Spinning):
    def __init__(self, give):
        super().__init__(0.001)
        self.give = give

    def forward(self, x):
        return self.give(self, super().forward(x))


class Chain(nn.Module):
    def __init__(self, give, take):
        super().__init__()
        self.layers, self.take = nn.ModuleList(Returning(give) for _ in range(3)), take
        self.to(DEVICE)

    def forward(self, x):
        for layer in self.layers:
            x = self.take(layer, layer(x))
        return x


def ones():
    return torch.ones(2, WIDTH, device=DEVICE, requires_grad=True)


@pytest.mark.parametrize("way", WAYS)
def test_each_block_has_its_backward_span(way):
    model = Chain(*WAYS[way])
    profiler = instrument(model)
    model(ones()).sum().backward()
    profile = drain(profiler, missed={})
    spans = sorted((it for it in profile.spans if "backward/" in it.name), key=lambda it: it.id)
    assert [it.name for it in spans] == [f"backward/layers.{index}" for index in (2, 1, 0)]
    assert all(it.duration > 0.0019 for it in spans) and len({it.parent for it in spans}) == 1


@pytest.mark.parametrize("has_optimizer", [False, True])
@pytest.mark.parametrize(("decoy", "words"), [(None, "was found"), (torch.exp, "reached")])
def test_a_result_that_leaves_by_another_way_is_counted_as_missed(has_optimizer, decoy, words):
    hidden = []

    def give(_block, y):
        hidden.append(y)
        return decoy and decoy(y)

    model = Chain(give, lambda *_: hidden.pop() + 1)
    optimizer = sgd(model) if has_optimizer else None
    profiler = instrument(model, optimizer)
    for _ in range(2):
        model(ones()).sum().backward()
        if optimizer:
            optimizer.step()
    profile = drain(profiler)
    missed = {name: count for (name, reason), count in profile.missed.items() if words in reason}
    assert missed == {f"backward/layers.{index}": 2 for index in range(3)}
    assert words in str(profile)


def test_a_frozen_block_and_a_second_backward_pass_miss_nothing():
    model = Chain(*WAYS["object"])
    model.layers[0].requires_grad_(False)
    profiler = instrument(model)
    loss = model(ones().detach()).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    found = counts(drain(profiler, missed={}))
    assert found["backward/layers.1"] == 2 and "backward/layers.0" not in found


def test_a_block_that_is_called_twice_has_two_spans():
    model = Chain(*WAYS["object"])
    model.layers[2] = model.layers[1]
    profiler = instrument(model)
    model(ones()).sum().backward()
    profile = drain(profiler, missed={})
    assert counts(profile)["backward/layers.1"] == 2
    assert shortest(profile, "backward/layers.1") > 0.0019


def test_an_input_that_many_steps_share_is_hooked_once(monkeypatch):
    reach, reached = _backward.Backward.reach, []
    monkeypatch.setattr(_backward.Backward, "reach", lambda *it: (reached.append(it), reach(*it)))
    model, shared = Chain(lambda _, y: (y, shared), lambda _, it: it[0]), ones() * 2
    profiler = instrument(model)
    hooks_run = []
    for _ in range(8):
        reached.clear()
        model(shared).sum().backward(retain_graph=True)
        hooks_run.append(len(reached) + sum(len(made_by) for _, _, made_by in reached))
    assert len(set(hooks_run)) == 1
    assert counts(drain(profiler, missed={}))["backward/layers.0"] == 8


def test_a_block_whose_hooks_are_passed_by_is_counted_as_missed():
    model = Model(call=lambda layer, x: layer.forward(x))
    model.unused = nn.Linear(1, 1)
    profiler = instrument(model)
    train(model, steps=2)
    missed = {name: count for (name, _), count in drain(profiler).missed.items()}
    names = [f"{phase}/layers.{index}" for phase in ("forward", "backward") for index in range(3)]
    assert missed == dict.fromkeys(names, 2)


def test_an_unused_view_that_autograd_refuses_raises_nothing():
    class Block(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            half, _ = y.chunk(2, -1)
            return y.relu_(), half

    model = torch.nn.ModuleList([Block(8, 8), Block(8, 8)]).to(DEVICE)
    profiler = instrument(model)
    model[1](model[0](torch.ones(2, 8, device=DEVICE))[0])[0].sum().backward()
    assert counts(drain(profiler))["backward/1"] == 1
