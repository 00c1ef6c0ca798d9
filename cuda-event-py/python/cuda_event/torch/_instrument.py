"""Puts a profiler on a model."""

import itertools
from collections.abc import Callable
from datetime import timedelta

import torch
from torch import nn

from .. import _pytorch
from .._errors import Error
from .._native import Profiler
from . import _device
from ._hooks import ModuleHooks
from ._in_graph import Place
from ._recorder import Part, Recorder
from ._selection import Select, choose, has_parameters


class ModelProfiler(Profiler):
    """The `Profiler` that `instrument` has put on a model."""

    _undo: list[Callable[[], None]]

    def remove(self) -> None:
        """Take it off the model and the optimiser, and stop watching. Its spans can still be read."""
        while self._undo:
            self._undo.pop()()


def instrument(
    model: nn.Module,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    depth: int | None = None,
    select: Select | None = None,
    stall: float | timedelta | None = 120.0,
    watch_host: bool = False,
) -> ModelProfiler:
    """Time each step of `model` on the device, and report a hang on standard error.

    The model's repeated blocks get spans, as do the modules with parameters that lie beside them.
    A compiled region is timed whole. `depth` adds that many levels below the blocks, and
    `select(path, module)` adds each module for which it is true. With either, even `depth=0`,
    modules are timed inside compiled regions too, which can keep kernels from being fused.

    A hang is a device that has been stuck for `stall` seconds. With `watch_host`, so is a host that
    has given it no work for that long. With `stall=None`, nothing is watched.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"instrument takes a torch.nn.Module, not {type(model)}")
    if not isinstance(optimizer, torch.optim.Optimizer | None):
        raise TypeError(f"optimizer must be a torch.optim.Optimizer, not {type(optimizer)}")
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth is a number of levels, 0 or more, not {depth!r}")
    if any(isinstance(it, nn.DataParallel) for it in model.modules()):
        raise _refusal("DataParallel copies the model for each step; use DistributedDataParallel")
    device = _device_of(model)
    if device is None:
        raise _refusal("none of the model's parameters is on a GPU; call model.cuda() first")
    modules = choose(model, depth or 0, select)
    if any(map(_pytorch.has_our_hooks, model.modules())):
        raise _refusal("the model is instrumented already; call remove() on that profiler first")

    profiler = ModelProfiler()
    recorder = Recorder(profiler, device, has_optimizer=optimizer is not None)
    profiler._undo = [recorder.close]
    if stall is not None:
        profiler._undo.append(profiler.on_stall(stall, host=watch_host, silence=watch_host).close)
    if optimizer is not None:
        profiler._undo += _hook_optimizer(optimizer, recorder)
    goes_inside = depth is not None or select is not None
    for path, module in modules.items():
        own_device = _device_of(module)
        place = Place(recorder, Part(path, device if own_device is None else own_device))
        # A stamp replaces a module's input, and those with no parameters often work in place.
        hooks = ModuleHooks(module, place, in_compiled_code=goes_inside and has_parameters(module))
        profiler._undo.append(hooks.remove)
    if goes_inside:
        _pytorch.recompile_with_hooks()
    return profiler


def _hook_optimizer(
    optimizer: torch.optim.Optimizer, recorder: Recorder
) -> list[Callable[[], None]]:
    # A compiled optimiser's graph begins and ends at these places anyway.
    start = torch.compiler.disable(lambda *_: recorder.start_optimizer())
    end = torch.compiler.disable(lambda *_: recorder.end_optimizer())
    handles = optimizer.register_step_pre_hook(start), optimizer.register_step_post_hook(end)
    return [handle.remove for handle in handles]


def _device_of(module: nn.Module) -> int | None:
    indices = map(_device.index_of, itertools.chain(module.parameters(), module.buffers()))
    return next((index for index in indices if index is not None), None)


def _refusal(advice: str) -> Error:
    return Error(f"instrument failed: {advice}", "InvalidArgument", "instrument", None)
