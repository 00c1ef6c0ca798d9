"""`instrument` and `scope` in eager mode."""

import functools
import gc
import re
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import cuda_event
from cuda_event.torch import _device, instrument, scope
from helpers import raises
from models import (
    DEVICE,
    PATHS,
    WIDTH,
    Model,
    Spinning,
    drain,
    on_a_new_stream,
    real_index_of,
    sgd,
    shortest,
    spin,
    tokens,
    train,
    tree,
)

STEP = [
    ("step", None),
    ("forward", "step"),
    *[(f"forward/{path}", "forward") for path in PATHS],
    ("backward", "step"),
    *[(f"backward/{path}", "backward") for path in reversed(PATHS)],
    ("optimizer", "step"),
]


def test_each_step_has_its_phases_and_blocks():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    assert isinstance(profiler, cuda_event.Profiler)
    train(model, optimizer, steps=2)
    profile = drain(profiler)
    assert tree(profile) == STEP * 2
    steps = [row["step"] for row in profile.records() if row["name"] == "backward/layers.1"]
    assert steps == ["0", "1"]


def test_a_span_holds_its_modules_work_on_any_stream():
    model = Model(seconds=0.002)
    profiler = instrument(model)
    train(model)
    with on_a_new_stream():
        train(model)
        profile = drain(profiler)
    assert len({span.track for span in profile.spans}) == 2
    for layer in range(3):
        assert shortest(profile, f"forward/layers.{layer}") > 0.0039
        assert shortest(profile, f"backward/layers.{layer}") > 0.0079


def test_a_depth_or_a_filter_goes_finer():
    model = Model(layers=2)
    profiler = instrument(model, depth=1)
    train(model)
    inner = [name for name, parent in tree(drain(profiler)) if parent == "backward/layers.1"]
    assert inner == [f"backward/layers.1.{name}" for name in ("mlp", "relu", "attention")]
    profiler.remove()

    profiler = instrument(model, select=lambda path, _module: path.endswith("0.mlp"))
    model(tokens())
    names = [name for name, parent in tree(drain(profiler)) if parent not in (None, "forward")]
    assert names == ["forward/layers.0.mlp"]


def test_blocks_are_found_in_stages_of_their_own():
    def stage():
        return nn.Sequential(Spinning(0), nn.ReLU(), Spinning(0))

    model = nn.Sequential(Spinning(0), nn.Tanh(), stage()).to(DEVICE)
    profiler = instrument(model)
    model(torch.ones(WIDTH, device=DEVICE))
    names = [name for name, _ in tree(drain(profiler))]
    assert names == ["forward", "forward/0", "forward/2.0", "forward/2.2"]


def test_accumulated_gradients_and_autocast_make_one_step():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    with torch.autocast(DEVICE, torch.bfloat16):
        train(model, steps=2)
    optimizer.step()
    with torch.no_grad():
        model(tokens())
    phases = [it for it in tree(drain(profiler)) if "/" not in it[0]]
    in_step = [(name, "step") for name in ["forward", "backward"] * 2 + ["optimizer"]]
    assert phases == [("step", None), *in_step, ("forward", None)]


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_shows_what_is_computed_again(reentrant):
    model = Model(0.001, call=functools.partial(checkpoint, use_reentrant=reentrant))
    profiler = instrument(model)
    train(model)
    profile = drain(profiler)
    counts = {row.name: row.count for row in profile.summary}
    for layer in range(3):
        assert [counts[f"{it}/layers.{layer}"] for it in ("forward", "recompute", "backward")] == [
            1,
            1,
            1,
        ]
        assert shortest(profile, f"backward/layers.{layer}") > 0.0039
    assert {it.name for it in profiler.running()} <= {"between steps"}


@pytest.mark.parametrize("phase", ["forward", "backward"])
def test_an_exception_leaves_no_scope_open(phase):
    def fail(*_):
        raise ZeroDivisionError

    model = Model()
    profiler = instrument(model)
    mlp = model.layers[1].mlp
    hook = mlp.register_forward_hook(fail) if phase == "forward" else mlp.weight.register_hook(fail)
    with pytest.raises(ZeroDivisionError):
        train(model)
    hook.remove()
    drain(profiler)
    train(model)
    assert ("backward", None) in tree(drain(profiler))
    assert {it.name for it in profiler.running()} <= {"between steps"}


def test_it_can_be_taken_off_in_the_middle_of_a_step():
    model = Model()
    optimizer = sgd(model)
    before = [set(vars(module)) for module in model.modules()]
    profiler = instrument(model, optimizer)
    with raises("InvalidArgument", "already"):
        instrument(model.layers[0])
    loss = model(tokens())["logits"].sum()
    profiler.remove()
    profiler.remove()
    assert ("step", None) in tree(drain(profiler))
    loss.backward()
    train(model, optimizer)
    assert not drain(profiler).spans
    assert [set(vars(module)) for module in model.modules()] == before


def test_a_deleted_model_is_freed_at_once():
    model = Model()
    profiler = instrument(model)
    train(model)
    weight = weakref.ref(model.head.weight)
    gc.disable()
    try:
        del model
        assert weight() is None
    finally:
        gc.enable()
    profiler.remove()


def test_what_cannot_be_instrumented_is_refused(monkeypatch):
    with pytest.raises(TypeError, match="torch.nn.Module"):
        instrument(lambda x: x)
    with pytest.raises(ValueError, match="depth"):
        instrument(Model(), depth=-1)
    with pytest.raises(TypeError, match="optimizer"):
        instrument(Model(), "adam")
    with raises("InvalidArgument", "DataParallel"):
        instrument(nn.DataParallel(Model()))
    monkeypatch.setattr(_device, "index_of", real_index_of)
    with raises("InvalidArgument", "model.cuda()"):
        instrument(nn.Linear(2, 2))


def test_a_scope_by_hand_follows_the_current_stream():
    profiler = cuda_event.Profiler()
    with on_a_new_stream():
        with scope(profiler, "sampling", name="top-k"):
            spin(tokens(), 0.003)
        (span,) = drain(profiler).spans
    assert (span.name, span.args) == ("sampling", {"name": "top-k"})
    assert span.duration > 0.0029


def test_a_model_on_another_device_than_the_current_one_is_followed_there(monkeypatch):
    model, asked = Model(), []
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    monkeypatch.setattr(_device, "current_index", lambda: 7)
    monkeypatch.setattr(_device, "is_capturing", asked.append)
    with scope(profiler, "mine"):
        train(model, optimizer)
    assert {span.track for span in drain(profiler).spans} == {"cuda:0"}
    assert set(asked) == {0}


def test_an_empty_table_says_why():
    assert "captured before instrument" in str(instrument(Model()).drain())


def test_only_one_file_uses_pytorchs_private_names():
    package = Path(cuda_event.__file__).parent
    sources = {it.name: it.read_text() for it in package.rglob("*.py")}
    theirs = set(dir(nn.Linear(1, 1))) | set(dir(torch.Tensor)) | {"_sequence_nr", "_orig_mod"}
    private = "|".join(it for it in theirs if re.fullmatch(r"_[a-z]\w+", it))
    use = re.compile(rf"(?<![\w.])torch(\.\w+)*\._[A-Za-z]|(?<!self)\.({private})\b")
    assert [name for name, text in sources.items() if use.search(text)] == ["_pytorch.py"]
