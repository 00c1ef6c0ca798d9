"""The callbacks, in real jobs of transformers and Lightning."""

import copy
import pickle
import time

import lightning
import peft
import pytest
import torch
import transformers
from jobs import InParts, batches, lightning_trainer, llama, logged, transformers_trainer
from launch import launch
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers.trainer_utils import default_compute_objective

import cuda_event.torch
import manual
from cuda_event.torch import _steps
from cuda_event.torch._job import Job
from helpers import run_script
from models import BACKEND, DEVICE, counts, drain, phases, sgd, shortest, tree

pytestmark = pytest.mark.filterwarnings("ignore")


def ours(callbacks):
    (callback,) = [it for it in callbacks if type(it).__name__ == "ProfilerCallback"]
    return callback


def profile_of(callbacks):
    return ours(callbacks).profile


def tensorboard_tags(folder):
    (file,) = folder.rglob("events.out.*")
    return EventAccumulator(str(file)).Reload().Tags()["scalars"]


class Logger(transformers.TrainerCallback):
    def __init__(self):
        self.logs = []

    def on_log(self, *_, logs, **_given):
        self.logs.append(dict(logs))


def with_lora(model):
    return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))


@pytest.mark.parametrize("adapt", [lambda model: model, with_lora])
def test_trainer_has_its_steps_and_evaluations_in_its_logs(adapt, tmp_path, capsys):
    trainer = transformers_trainer(
        adapt(llama(0.01)),
        tmp_path,
        max_steps=4,
        logging_steps=2,
        gradient_accumulation_steps=3,
        eval_strategy="steps",
        report_to=["tensorboard"],
    )
    trainer.add_callback(logger := Logger())
    trainer.train()
    profile, logs = profile_of(trainer.callback_handler.callbacks), trainer.state.log_history
    found = counts(profile)
    # The first step is left out, and the third ends an epoch of eight batches.
    assert [found[it] for it in ("step", "optimizer", "forward", "backward")] == [3, 3, 8, 8]
    assert (found["evaluation"], found["between steps"], profile.missed) == (8, 2, {})
    blocks = {name.partition("/")[0]: it for name, it in found.items() if name.endswith("layers.1")}
    assert blocks == {"forward": 8, "backward": 8, "evaluation": 8}
    assert "backward/" in capsys.readouterr().out

    forward, steps = (logged(logs, f"cuda_event/{it}_ms") for it in ("forward", "step"))
    assert len(steps) == 2 and 29.9 < forward[0] < steps[0]
    assert [it > 9.9 for it in logged(logger.logs, "eval_cuda_event/evaluation_ms")] == [True, True]
    tags = {"train/cuda_event/step_ms", "train/loss", "eval/cuda_event/evaluation_ms"}
    assert tags <= set(tensorboard_tags(tmp_path))
    assert not any(
        it._forward_hooks for it in trainer.model.modules() if "MLP" not in str(type(it))
    )


def test_each_log_of_a_long_run_covers_its_own_steps(tmp_path):
    model = llama()
    trainer = transformers_trainer(model, tmp_path, max_steps=105, logging_steps=35)
    trainer.train()
    profile = profile_of(trainer.callback_handler.callbacks)
    (step,) = [it for it in profile.summary if it.name == "step"]
    times = logged(trainer.state.log_history, "cuda_event/step_ms")
    assert (len(times), step.count) == (3, 35)
    assert times[-1] == pytest.approx(1e3 * step.mean, abs=1e-3)
    assert "forward/model.layers.1" in counts(profile)


@pytest.mark.parametrize("logging_steps", [1, 3])
def test_the_first_step_is_left_out_of_a_log_that_has_others(logging_steps, tmp_path):
    model = llama()
    slow = [3.0]
    model.register_forward_hook(lambda *_: time.sleep(slow.pop() if slow else 0))
    trainer = transformers_trainer(model, tmp_path, max_steps=3, logging_steps=logging_steps)
    trainer.train()
    times = logged(trainer.state.log_history, "cuda_event/step_ms")
    assert [it > 999 for it in times] == ([True, False, False] if logging_steps == 1 else [False])


def test_trainer_can_evaluate_alone_and_train_again_after_an_exception(tmp_path):
    class Fails(transformers.TrainerCallback):
        def on_step_end(self, *_, **_given):
            raise KeyboardInterrupt

    model = llama(0.002)
    with pytest.raises(KeyboardInterrupt):
        transformers_trainer(model, tmp_path, [Fails()], max_steps=2).train()
    trainer = transformers_trainer(model, tmp_path, max_steps=2)
    trainer.train()
    assert len(logged(trainer.state.log_history, "cuda_event/step_ms")) == 1
    trainer.add_callback(logger := Logger())
    metrics = trainer.evaluate()
    assert logged(logger.logs, "eval_cuda_event/evaluation_ms")[0] > 1.9
    assert default_compute_objective(metrics) == metrics["eval_loss"]
    assert not logged(trainer.state.log_history, "eval_cuda_event/evaluation_ms")
    callback = ours(trainer.callback_handler.callbacks)
    assert "step" in counts(callback.profile) and "evaluation" not in counts(callback.profile)
    assert "evaluation" in counts(callback.evaluation_profile)


@pytest.mark.parametrize("moment", ["on_pre_optimizer_step", "on_step_end"])
def test_an_evaluation_after_ctrl_c_has_its_figures_and_takes_the_hooks_off(moment, tmp_path):
    def interrupt(*_, **_given):
        raise KeyboardInterrupt

    model, interrupts, logger = llama(0.002), transformers.TrainerCallback(), Logger()
    setattr(interrupts, moment, interrupt)
    trainer = transformers_trainer(model, tmp_path, [interrupts, logger], max_steps=2)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    trainer.evaluate()
    assert logged(logger.logs, "eval_cuda_event/evaluation_ms")[0] > 1.9
    assert not model._forward_hooks


def test_instrument_takes_the_optimiser_of_accelerate(tmp_path):
    model = llama()
    optimizer = transformers_trainer(model, tmp_path).accelerator.prepare(sgd(model))
    profiler = cuda_event.torch.instrument(model, optimizer)
    tokens = torch.arange(8, device=DEVICE)[None]
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    assert phases(drain(profiler, missed={})) == ["step", "forward", "backward", "optimizer"]


def test_generating_through_peft_has_a_pass_for_each_token():
    model = with_lora(llama())
    profiler = cuda_event.torch.instrument(model)
    tokens = torch.arange(8, device=DEVICE)[None]
    model.generate(input_ids=tokens, min_new_tokens=5, max_new_tokens=5)
    profile = drain(profiler, missed={})
    assert (counts(profile)["forward"], counts(profile)["between steps"]) == (5, 4)
    assert {parent for name, parent in tree(profile) if "/" in name} == {"forward"}


def test_many_alike_blocks_fit_a_screen():
    config = transformers.MixtralConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=12,
        num_attention_heads=8,
    )
    model = transformers.MixtralForCausalLM(config).to(DEVICE)
    profiler = cuda_event.torch.instrument(model, depth=1)
    tokens = torch.arange(8, device=DEVICE)[None]
    for _ in range(3):
        model(tokens, labels=tokens).loss.backward()
    profile = drain(profiler, missed={})
    assert len(profile.summary) > 120 and "forward/model.layers.{" in str(profile)


@pytest.mark.parametrize("accumulated", [1, 4])
def test_lightning_has_its_steps_and_validation_in_its_logs(accumulated, tmp_path):
    trainer, logs = lightning_trainer(
        max_steps=4,
        log_every_n_steps=2,
        accumulate_grad_batches=accumulated,
        loggers=[TensorBoardLogger(tmp_path)],
    )
    trainer.fit(InParts(0.01), batches(4 * accumulated), batches(3))
    profile = profile_of(trainer.callbacks)
    found = counts(profile)
    assert (found["step"], found["optimizer"], found["evaluation"]) == (3, 3, 3)
    assert found["forward"] == found["backward"] == 3 * accumulated and not profile.missed
    in_steps = {parent for name, parent in tree(profile) if name in ("forward", "optimizer")}
    assert in_steps == {"step"} and shortest(profile, "optimizer") > 0.0009
    assert shortest(profile, "step") > 0.03 * accumulated

    assert [it["step"] for it in logs if "cuda_event/step_ms" in it] == [2, 4]
    assert min(logged(logs, "cuda_event/backward_ms")) > 19.9 * accumulated
    assert len(logged(logs, "cuda_event/evaluation_ms")) == 1
    assert {"cuda_event/step_ms", "cuda_event/evaluation_ms"} <= set(tensorboard_tags(tmp_path))


@pytest.mark.parametrize("interval", [2, 6])
def test_lightning_counts_a_step_once_when_validation_interrupts_it(interval):
    options = {"accumulate_grad_batches": 4, "val_check_interval": interval}
    trainer, logs = lightning_trainer(max_steps=6, log_every_n_steps=3, **options)
    trainer.fit(InParts(0.01), batches(24), batches(1))
    figures = logged(logs, "cuda_event/backward_ms")
    assert len(figures) == 2 and min(figures) > 19.9 * 4


class Manual(InParts):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch):
        for optimizer in self.optimizers():
            self.manual_backward(super().training_step(batch))
            optimizer.step()

    def configure_optimizers(self):
        return sgd(self.body), sgd(self.probe)


def test_lightning_with_two_optimisers_has_a_step_for_each_batch():
    trainer, _ = lightning_trainer(max_epochs=1)
    trainer.fit(Manual(), batches(3))
    found = counts(profile_of(trainer.callbacks))
    assert [found[it] for it in ("step", "forward", "backward", "optimizer")] == [2, 4, 4, 4]


def test_a_compiled_lightning_module_has_its_phases():
    torch.compiler.reset()
    trainer, _ = lightning_trainer(max_steps=3)
    trainer.fit(torch.compile(InParts(0.002), backend=BACKEND), batches())
    profile = profile_of(trainer.callbacks)
    assert counts(profile)["forward"] == counts(profile)["backward"] == 2
    assert shortest(profile, "backward") > 0.0039


def test_lightning_can_validate_alone_and_leaves_no_hook_after_an_exception():
    model = InParts(0.002)
    trainer, logs = lightning_trainer(max_steps=1)
    trainer.validate(model, batches(2))
    assert logged(logs, "cuda_event/evaluation_ms")[0] > 1.9
    with pytest.raises(RuntimeError):
        trainer.fit(model, torch.utils.data.DataLoader(torch.ones(2, 10)))
    assert not any(it._forward_hooks for it in model.modules())
    callback = ours(pickle.loads(pickle.dumps(copy.copy(trainer.callbacks))))
    assert callback.evaluation_profile.spans and callback.profile is None
    assert isinstance(trainer.callbacks[0], lightning.Callback)


def test_neither_framework_is_imported_until_it_is_asked_for():
    script = """
        import sys, cuda_event.torch
        assert not {"lightning", "pytorch_lightning", "transformers"} & set(sys.modules)
    """
    assert run_script(script) == ""


def test_the_callback_may_be_imported_first_where_only_pytorch_lightning_is_installed():
    script = """
        import sys
        sys.modules["lightning"] = None
        from cuda_event.torch.lightning import ProfilerCallback
        import pytorch_lightning
        print(issubclass(ProfilerCallback, pytorch_lightning.Callback))
    """
    assert run_script(script, PYTHONWARNINGS="ignore") == "True"


def test_both_log_the_straggler(tmp_path):
    found = launch(tmp_path, "nccl" if DEVICE == "cuda" else "gloo", 2, "trainer", "lightning")
    assert found == {"trainer": [1], "lightning": [1]}


def test_a_trainer_on_one_rank_of_a_larger_job_makes_no_collective(monkeypatch):
    monkeypatch.setattr(_steps, "is_distributed", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "all_gather_object", lambda *_: pytest.fail("gathered"))
    assert Job(InParts().to(DEVICE), None, (None, None, None, False)).straggler_figures(1) == {}


def test_a_validation_batch_that_calls_several_parts_is_one_pass():
    class Twice(InParts):
        def validation_step(self, batch):
            super().validation_step(batch)
            super().validation_step(batch)

    trainer, _ = lightning_trainer()
    trainer.validate(Twice(), batches(3))
    assert counts(ours(trainer.callbacks).evaluation_profile)["evaluation"] == 3


def test_the_manuals_callbacks_profile_their_trainers(tmp_path):
    page = manual.run_python("docs/pytorch.md", defining="profile_transformers")
    first = transformers_trainer(llama(), tmp_path, max_steps=3)
    first.remove_callback(cuda_event.torch.transformers.ProfilerCallback)
    page["profile_transformers"](first)
    first.train()
    second = page["profiled_lightning"](
        accelerator=DEVICE, devices=1, max_steps=3, default_root_dir=tmp_path
    )
    second.fit(InParts(), batches())
    for callbacks in [first.callback_handler.callbacks, second.callbacks]:
        assert counts(profile_of(callbacks))["step"] == 2
