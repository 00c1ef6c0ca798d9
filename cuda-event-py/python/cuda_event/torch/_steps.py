"""Where steps begin and end, and the scopes for the gaps between them.

A gap's scope stays open while the program does something else, so a hang there is seen too.
"""

import enum
import os

import torch

from . import _device
from ._scopes import OpenScope, Streams

STEP, FORWARD, BACKWARD, OPTIMIZER = "step", "forward", "backward", "optimizer"
EVALUATION, RECOMPUTE = "evaluation", "recompute"
BETWEEN_STEPS, BETWEEN_BATCHES = "between steps", "between batches"
BETWEEN_PASSES = "between passes"


def is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


class Pace(enum.Enum):
    """What tells one step from the next."""

    CALLS = enum.auto()
    """Each call of the model is a step, which has no span of its own."""
    OPTIMIZERS = enum.auto()
    FRAMEWORK = enum.auto()
    """A callback calls `start` and `end`, and any pass outside a step is evaluation."""


class Steps:
    def __init__(self, streams: Streams, device: int, pace: Pace) -> None:
        self._streams, self._device, self.pace = streams, device, pace
        self.number = -1 if pace is Pace.CALLS else 0
        self._step: OpenScope | None = None
        self._gap: OpenScope | None = None
        self._backward_passes = 0
        self._accumulates = False
        """Whether backward is likely to be followed by another batch, and not by the update."""
        self.has_been_captured = False

    @property
    def is_open(self) -> bool:
        return self._step is not None

    def start(self) -> None:
        # A scope must end in the capture that it starts in, and a step may not.
        if self._step is None and not self.is_capturing():
            self._end_gap(BETWEEN_STEPS)
            self._backward_passes = 0
            self._step = self.open_phase(STEP)

    def end(self) -> None:
        if self._step is not None and not self.is_capturing():
            self._end_gap(BETWEEN_BATCHES)
            step, self._step = self._step, None
            step.end()
            self.number += 1
            self._accumulates &= self._backward_passes > 1
            self._gap = self._streams.open_gap(BETWEEN_STEPS, self._device)

    def close(self) -> None:
        self._cancel_gap()
        step, self._step = self._step, None
        if step is not None:
            step.end()

    def before_forward(self) -> str:
        """Return the pass's name."""
        if self.is_capturing():
            return FORWARD
        if self._step is not None:
            self._accumulates |= self._backward_passes > 0
            self._end_gap(BETWEEN_BATCHES)
        elif self.pace is Pace.OPTIMIZERS and torch.is_grad_enabled():
            self.start()
        else:
            self._end_gap(BETWEEN_PASSES)
            if self.pace is Pace.FRAMEWORK:
                return EVALUATION
            self.number += self.pace is Pace.CALLS
        return FORWARD

    def before_backward(self) -> None:
        self._backward_passes += 1
        # A gap after a forward pass has turned out to hold only the loss.
        if self._step is None:
            self._cancel_gap()
        else:
            self.before_optimizer()

    def before_optimizer(self) -> None:
        if not self.is_capturing():
            self._end_gap(BETWEEN_BATCHES)

    def after_pass(self, phase: str) -> None:
        if self._step is None:
            name = BETWEEN_STEPS if self.pace is Pace.CALLS else BETWEEN_PASSES
        elif phase == BACKWARD and self._accumulates:
            name = BETWEEN_BATCHES
        else:
            return
        if self._gap is None and not self.is_capturing():
            self._gap = self._streams.open_gap(name, self._device)

    def open_phase(self, name: str, device: int | None = None) -> OpenScope:
        device = self._device if device is None else device
        # A graph would repeat the number of the step that captured it.
        args = {} if _device.is_capturing(device) else {"step": self.number}
        # A report takes the rank from the environment, where `multiprocessing` does not put it.
        if is_distributed() and "RANK" not in os.environ:
            args["rank"] = torch.distributed.get_rank()
        return self._streams.open(name, device, **args)

    def is_capturing(self) -> bool:
        """A gap would never end if all later steps were replays, so a capture cancels it."""
        is_capturing = _device.is_capturing(self._device)
        if is_capturing:
            self.has_been_captured = True
            self._cancel_gap()
        return is_capturing

    def _end_gap(self, expected: str) -> None:
        gap, self._gap = self._gap, None
        if gap is None:
            return
        # The way from training to evaluation, or back, is part of neither.
        if gap.name != expected and self.pace is Pace.FRAMEWORK:
            gap.native.cancel()
        else:
            gap.end()

    def _cancel_gap(self) -> None:
        gap, self._gap = self._gap, None
        if gap is not None:
            gap.native.cancel()
