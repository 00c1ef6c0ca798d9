"""`instrument` for Lightning's `Trainer`.

Trainer(callbacks=[cuda_event.torch.lightning.ProfilerCallback()])
"""

import importlib.util
import sys
from typing import TYPE_CHECKING

from ._job import CallbackBase

if TYPE_CHECKING:
    from lightning.pytorch import LightningModule, Trainer

__all__ = ["ProfilerCallback"]

# Lightning comes under two names, and each refuses the other's callbacks.
_NAMES: tuple[str, ...] = ("lightning.pytorch", "pytorch_lightning")
_IMPORTED = [it for it in _NAMES if it in sys.modules]
_INSTALLED = "lightning.pytorch" if importlib.util.find_spec("lightning") else "pytorch_lightning"
_BASES = [importlib.import_module(it).Callback for it in _IMPORTED or [_INSTALLED]]


class ProfilerCallback(CallbackBase, *_BASES):  # type: ignore[misc]
    """Times each step on the device, reports a hang, and sends its figures to the loggers."""

    _updates = _steps = 0

    def on_train_start(self, trainer: "Trainer", module: "LightningModule") -> None:
        self._start(module, trainer.optimizers)
        self._steps = 0

    def on_train_batch_start(self, trainer: "Trainer", *_: object) -> None:
        if self._job is not None:
            self._updates = trainer.global_step
            self._job.start_step(trainer.global_step)
            self._job.recorder.hold_forward()

    def on_before_backward(self, *_: object) -> None:
        if self._job is not None:
            self._job.recorder.backward.hold()

    def on_after_backward(self, *_: object) -> None:
        if self._job is not None:
            self._job.recorder.backward.release()

    def on_train_batch_end(self, trainer: "Trainer", *_: object) -> None:
        if self._job is None:
            return
        self._job.recorder.release_forward()
        # With accumulated gradients, most batches end with no update.
        if trainer.global_step != self._updates or not trainer.optimizers:
            self._job.end_step()
            self._steps += 1
            if trainer.log_every_n_steps and self._steps % trainer.log_every_n_steps == 0:
                self._log_training(trainer)

    def on_train_end(self, trainer: "Trainer", _module: object) -> None:
        if self._job is not None:
            self._job.end_step()
        self._log_training(trainer)
        self._finish_training(may_print=trainer.is_global_zero)

    def on_validation_start(self, trainer: "Trainer", module: "LightningModule") -> None:
        if self._job is not None:
            # It may come in the middle of an accumulation.
            self._job.interrupt_step()
        elif not trainer.sanity_checking:
            self._start(module, None)

    def on_validation_end(self, trainer: "Trainer", _module: object) -> None:
        if self._job is not None:
            _log(trainer, self._job.evaluation_figures())
            if trainer.state.fn != "fit":
                self._finish_evaluation()

    def on_validation_batch_start(self, *_: object, **_given: object) -> None:
        # A batch is one pass, even if it calls the model's parts one by one.
        if self._job is not None:
            self._job.recorder.hold_forward()

    def on_validation_batch_end(self, *_: object, **_given: object) -> None:
        if self._job is not None:
            self._job.recorder.release_forward()

    on_test_batch_start = on_predict_batch_start = on_validation_batch_start
    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end

    def on_exception(self, *_: object) -> None:
        # The device may be stuck, so nothing here waits for it.
        job, self._job = self._job, None
        if job is not None:
            job.profiler.remove()

    def _log_training(self, trainer: "Trainer") -> None:
        if self._job is not None:
            # Every rank must take part in this, whatever it has to log.
            straggler = self._job.straggler_figures(trainer.world_size)
            if figures := self._job.training_figures():
                _log(trainer, figures | straggler)


def _log(trainer: "Trainer", figures: dict[str, float]) -> None:
    for logger in trainer.loggers if figures else ():
        logger.log_metrics(figures, step=trainer.global_step)
