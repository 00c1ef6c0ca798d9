"""Turns what a model does into scopes: steps, their phases, and each module's part in them."""

import os
import threading
import weakref
from dataclasses import dataclass

import torch
import torch.distributed

from .. import _pytorch
from .._native import Profiler, Track
from . import _device
from ._scopes import OpenScope, current_track


@dataclass(frozen=True)
class Part:
    """A module that is timed."""

    path: str
    """It is empty for the model itself."""
    device: int

    def name(self, phase: str) -> str:
        return f"{phase}/{self.path}" if self.path else phase

    def contains(self, other: "Part") -> bool:
        return not self.path or other.path.startswith(f"{self.path}.")


class _ThreadScopes(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, OpenScope] = {}


class _BackwardPass:
    """The open scopes of one call of `backward`.

    Only autograd's engine holds it, so its scopes end even if the pass raises an exception.
    """

    def __init__(self) -> None:
        self.open: list[tuple[Part, OpenScope]] = []
        # DDP and FSDP wait for their collectives in callbacks, and this must come after those.
        _pytorch.after_backward(lambda: _pytorch.after_backward(lambda: self.end_from(0)))

    def end_from(self, index: int) -> None:
        while len(self.open) > index:
            self.open.pop()[1].end()


class Recorder:
    def __init__(self, profiler: Profiler, device: int, *, has_optimizer: bool) -> None:
        self._profiler, self._device, self._has_optimizer = profiler, device, has_optimizer
        self._tracks: dict[tuple[int, int], Track] = {}
        self._on_thread = _ThreadScopes()
        self._passes: weakref.WeakValueDictionary[int | None, _BackwardPass]
        self._passes = weakref.WeakValueDictionary()
        self._step: OpenScope | None = None
        # Without an optimiser, each call of the model begins a step.
        self._step_number = 0 if has_optimizer else -1
        self._is_closed = False

    def close(self) -> None:
        """Compiled code and autograd's graphs may go on calling, so they are ignored from now."""
        self._is_closed = True
        self._end_step()

    def start_forward(self, part: Part) -> None:
        if self._is_closed:
            return
        phase = _forward_phase()
        if not part.path and phase == "forward":
            if not self._has_optimizer:
                self._step_number += 1
            elif torch.is_grad_enabled():
                self._start_step()
        self._start_on_thread(part, phase)

    def end_forward(self, part: Part) -> None:
        self._end_on_thread(part.name(_forward_phase()))

    def start_backward(self, part: Part) -> None:
        if self._is_closed:
            return
        task = _pytorch.backward_pass_id()
        current = self._passes.get(task)
        if current is None:
            current = self._passes[task] = _BackwardPass()
        # A module with several outputs is started by each.
        if any(it is part for it, _ in current.open):
            return
        current.end_from(sum(it.contains(part) for it, _ in current.open))
        current.open.append((part, self._open(part, "backward")))

    def end_backward(self, part: Part) -> None:
        current = self._passes.get(_pytorch.backward_pass_id())
        if current is not None:
            indices = (index for index, (it, _) in enumerate(current.open) if it is part)
            current.end_from(next(indices, len(current.open)))

    def start_optimizer(self) -> None:
        self._start_step()
        self._start_on_thread(Part("", self._device), "optimizer")

    def end_optimizer(self) -> None:
        self._end_on_thread("optimizer")
        if not _device.is_capturing():
            self._end_step()
            self._step_number += 1

    def _start_step(self) -> None:
        # A scope must end in the capture that it starts in, and a step may not.
        if self._step is None and not _device.is_capturing():
            self._step = self._open(Part("", self._device), "step")

    def _end_step(self) -> None:
        step, self._step = self._step, None
        if step is not None:
            step.end()

    def _start_on_thread(self, part: Part, phase: str) -> None:
        name = part.name(phase)
        # Ctrl-C leaves the last one open.
        self._end_on_thread(name)
        self._on_thread.by_name[name] = self._open(part, phase)

    def _end_on_thread(self, name: str) -> None:
        scope = self._on_thread.by_name.pop(name, None)
        if scope is not None:
            scope.end()

    def _open(self, part: Part, phase: str) -> OpenScope:
        key = part.device, _device.current_handle(part.device)
        track = self._tracks.get(key)
        if track is None:
            track = self._tracks[key] = current_track(self._profiler, part.device)
        return OpenScope(track, part.name(phase), {} if part.path else self._phase_args())

    def _phase_args(self) -> dict[str, object]:
        # A graph would repeat the number of the step that captured it.
        args: dict[str, object] = {} if _device.is_capturing() else {"step": self._step_number}
        # A report takes the rank from the environment, where `multiprocessing` does not put it.
        is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if is_distributed and "RANK" not in os.environ:
            args["rank"] = torch.distributed.get_rank()
        return args


def _forward_phase() -> str:
    """Activation checkpointing runs modules again during the backward pass."""
    return "forward" if _pytorch.backward_pass_id() is None else "recompute"
