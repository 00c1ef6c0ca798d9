"""`instrument` for transformers' `Trainer`.

Trainer(..., callbacks=[cuda_event.torch.transformers.ProfilerCallback()])
"""

import sys
import traceback

from torch import nn
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_callback import CallbackHandler, DefaultFlowCallback

from ._instrument import refusal
from ._job import CallbackBase
from ._optimizers import Optimizers

__all__ = ["ProfilerCallback"]


class ProfilerCallback(CallbackBase, TrainerCallback):
    """Times each step on the device, reports a hang, and adds its figures to each of the logs."""

    _is_training = False
    _straggler: dict[str, float] | None = None

    def on_train_begin(
        self,
        args: TrainingArguments,
        _state: TrainerState,
        _control: TrainerControl,
        model: nn.Module,
        optimizer: Optimizers,
        **_: object,
    ) -> None:
        self._begin(args, model, optimizer)
        self._is_training = True

    def _begin(self, args: TrainingArguments, model: nn.Module, optimizer: Optimizers) -> None:
        if args.n_gpu > 1:
            raise refusal("Trainer uses DataParallel on several GPUs; start it with torchrun")
        self._start(model, optimizer)
        self._go_before_the_loggers()

    def _go_before_the_loggers(self) -> None:
        """A callback can add to a log only for those that follow it, and is not given the list."""
        callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe()))
        handler = next((it for it in callers if isinstance(it, CallbackHandler)), None)
        if handler is None or self not in handler.callbacks:
            return
        others = [it for it in handler.callbacks if it is not self]
        # That one decides when to log. The handler is reading the old list, so this is a new one.
        first = [it for it in others if isinstance(it, DefaultFlowCallback)]
        handler.callbacks = [*first, self, *(it for it in others if it not in first)]

    def on_step_begin(
        self, _args: TrainingArguments, state: TrainerState, _control: TrainerControl, **_: object
    ) -> None:
        if self._job is not None:
            self._job.start_step(state.global_step)

    def on_step_end(
        self, args: TrainingArguments, _state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if self._job is not None:
            is_last = self._job.recorder.steps.is_open and control.should_training_stop
            self._job.end_step()
            # One rank may log alone, so `on_log` is no place for a collective.
            if control.should_log or is_last:
                self._straggler = self._job.straggler_figures(args.world_size)

    on_epoch_end = on_step_end

    def on_prediction_step(
        self,
        args: TrainingArguments,
        _state: TrainerState,
        _control: TrainerControl,
        model: nn.Module,
        **_: object,
    ) -> None:
        """Nothing announces an evaluation with no training, so its first batch is not timed."""
        # Callbacks are not told when an exception, such as Ctrl-C, ends training.
        if self._is_training and not _is_inside_train():
            self._is_training = False
            self._finish_training(may_print=False)
        if self._job is None:
            self._begin(args, model, None)

    def on_log(
        self,
        _args: TrainingArguments,
        state: TrainerState,
        _control: TrainerControl,
        logs: dict[str, float],
        **_: object,
    ) -> None:
        if self._job is None:
            return
        if "loss" in logs or "train_runtime" in logs:
            figures = self._job.training_figures() | (self._straggler or {})
            self._straggler = None
            if state.log_history:
                state.log_history[-1].update(figures)
        else:
            ending = "samples_per_second"
            prefix = next((it.removesuffix(ending) for it in logs if it.endswith(ending)), None)
            if prefix is None:
                return
            figures = {prefix + key: it for key, it in self._job.evaluation_figures().items()}
        logs.update(figures)

    def on_evaluate(
        self, *_: object, metrics: dict[str, float] | None = None, **_given: object
    ) -> None:
        # The loggers have had our figures. As metrics, they would enter a search's objective.
        for key in [it for it in metrics or () if "cuda_event/" in it]:
            del (metrics or {})[key]
        if not self._is_training:
            self._finish_evaluation()

    on_predict = on_evaluate

    def on_train_end(
        self, _args: TrainingArguments, state: TrainerState, _control: TrainerControl, **_: object
    ) -> None:
        self._is_training = False
        self._finish_training(may_print=state.is_world_process_zero)


def _is_inside_train() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    named = (frame for frame in frames if frame.f_code.co_name == "train")
    return any(isinstance(frame.f_locals.get("self"), Trainer) for frame in named)
