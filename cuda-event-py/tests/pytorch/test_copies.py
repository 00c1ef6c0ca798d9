"""An instrumented model can be copied, saved, scripted, traced and exported."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

from cuda_event.torch import instrument
from models import DEVICE, WIDTH, Model, counts, drain, sgd, tokens, train, tree

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")


def test_the_model_computes_copies_and_saves_as_before():
    model = Model()
    plain = copy.deepcopy(model)
    profiler = instrument(model)
    train(model), train(plain)
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)
    assert list(model.state_dict()) == list(plain.state_dict())
    drain(profiler)

    saved = io.BytesIO()
    torch.save(model, saved)
    assert b"cuda_event" not in saved.getvalue()
    saved.seek(0)
    for other in (copy.deepcopy(model), torch.load(saved, weights_only=False)):
        assert torch.equal(other(tokens())["logits"], plain(tokens())["logits"])
        assert vars(other).keys() == vars(plain).keys()
    assert not drain(profiler).spans


def test_a_parametrised_module_is_copied_without_its_hooks():
    model = Model()
    nn.utils.parametrizations.weight_norm(model.head)
    profiler = instrument(model)
    train(copy.deepcopy(model))
    assert not drain(profiler).spans
    train(model)
    assert "forward/head" in dict(tree(drain(profiler)))


def through_a_file(model, _x):
    saved = io.BytesIO()
    torch.save(model, saved)
    return torch.load(io.BytesIO(saved.getvalue()), weights_only=False)


FORMS = {
    "script": lambda model, _x: torch.jit.script(model),
    "script of its owner": lambda model, _x: torch.jit.script(nn.Sequential(model)),
    "trace": lambda model, x: torch.jit.trace(model, x),
    "fx": lambda model, _x: torch.fx.symbolic_trace(model),
    "export": lambda model, x: torch.export.export(model, (x,), strict=False).module(),
    "strict export": lambda model, x: torch.export.export(model, (x,), strict=True).module(),
    "deep copy": lambda model, _x: copy.deepcopy(model),
    "saved": through_a_file,
}


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(3)))

    def forward(self, x):
        return self.body(x).relu()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("depth", "steps"), [(None, 0), (None, 12), (0, 0)])
def test_another_form_has_nothing_of_ours(form, depth, steps, bound_by_the_host):
    model, x = Plain().to(DEVICE), torch.ones(2, WIDTH, device=DEVICE)
    expected = model(x)
    profiler = instrument(model, depth=depth)
    with torch.no_grad():
        for _ in range(steps):
            model(x)
    drain(profiler)
    other = FORMS[form](model, x)
    # These may call the model's own hooks as a run does.
    assert form in ("trace", "strict export") or not tree(drain(profiler))
    drain(profiler)
    torch.testing.assert_close(other(x), expected)
    assert "cuda_event" not in getattr(other, "code", "")
    # That one calls the model's own modules.
    assert bool(drain(profiler).spans) == (form == "fx")

    model(x).sum().backward()
    found = counts(drain(profiler, missed={}))
    assert found["forward/body.1"] == found["backward/body.1"] == 1


@pytest.mark.parametrize("form", ["saved", "deep copy"])
def test_a_graph_of_fx_is_copied_and_saved_without_its_hooks(form):
    model, x = torch.fx.symbolic_trace(Plain().to(DEVICE)), torch.ones(2, WIDTH, device=DEVICE)
    expected, profiler = model(x), instrument(model)
    torch.testing.assert_close(FORMS[form](model, x)(x), expected)
    assert not drain(profiler).spans
    model(x)
    assert counts(drain(profiler))["forward"] == 1


def test_the_users_own_hooks_are_still_scripted():
    def double(_module, _inputs: tuple[torch.Tensor], output: torch.Tensor):
        return 2 * output

    model, x = Plain().to(DEVICE), torch.ones(2, WIDTH, device=DEVICE)
    model.register_forward_hook(double)
    instrument(model)
    torch.testing.assert_close(torch.jit.script(model)(x), model(x))


def test_a_scripted_model_or_block_is_timed_from_outside():
    model, x = Plain().to(DEVICE), torch.ones(2, WIDTH, device=DEVICE)
    whole = torch.jit.script(model)
    model.body = nn.Sequential(*map(torch.jit.script, model.body))
    for it, name in ((whole, "backward"), (model, "backward/body.1")):
        profiler = instrument(it)
        it(x).sum().backward()
        profile = drain(profiler)
        profiler.remove()
        assert counts(profile)[name] == 1 and bool(profile.missed) == (it is whole)


class WithOwnState(Model):
    def __getstate__(self):
        return {"weights": self.state_dict()}

    def __setstate__(self, state):
        self.__init__()
        self.load_state_dict(state["weights"])


def test_a_model_with_its_own_state_or_a_later_parametrisation_is_copied():
    own, later = WithOwnState(), Model()
    profilers = [instrument(own), instrument(later)]
    nn.utils.parametrizations.weight_norm(later.head)
    assert torch.equal(copy.deepcopy(later).head.weight, later.head.weight)
    assert torch.equal(pickle.loads(pickle.dumps(own)).head.weight, own.head.weight)
    for profiler in profilers:
        profiler.remove()


@pytest.mark.usefixtures("bound_by_the_host")
def test_a_replica_runs_its_own_weights_in_untimed_steps():
    model = Model()
    optimizer = sgd(model)
    profiler = instrument(model, optimizer)
    train(model, optimizer, 14)
    replica = model.head._replicate_for_data_parallel()
    replica.weight, replica.bias = map(torch.zeros_like, model.head.parameters())
    assert "_call_impl" in vars(model.head) and not replica(torch.ones(WIDTH, device=DEVICE)).any()
    profiler.remove()
