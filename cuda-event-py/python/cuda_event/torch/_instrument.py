"""Puts a profiler on a model."""

import itertools
from datetime import timedelta

from torch import nn

from .. import _pytorch
from .._errors import Error
from . import _device
from ._calls import Part
from ._hooks import ModuleHooks
from ._in_graph import Place
from ._model_profiler import ModelProfiler
from ._optimizers import OptimizerHooks, Optimizers, unwrap
from ._recorder import Recorder
from ._selection import Select, choose, containers, has_parameters
from ._steps import Pace

STALL = 120.0
_WHY_EMPTY = (
    "the model has not run since it was instrumented or drained, or the device has yet to finish. "
    "A CUDA graph that was captured before instrument gives no spans: instrument first."
)


def instrument(
    model: nn.Module,
    optimizer: Optimizers = None,
    *,
    depth: int | None = None,
    select: Select | None = None,
    stall: float | timedelta | None = STALL,
    watch_host: bool = False,
) -> ModelProfiler:
    """Time each step of `model` on the device, and report a hang on standard error.

    `optimizer` may be wrapped, as accelerate's is, or be a list. A step ends when all have updated.

    The model's repeated blocks get spans, as do the modules with parameters that lie beside them.
    A compiled region is timed whole. `depth` adds that many levels below the blocks, and
    `select(path, module)` adds each module for which it is true. With either, even `depth=0`,
    modules are timed inside compiled regions too, which can keep kernels from being fused.

    A hang is a device that has been stuck for `stall` seconds. With `watch_host`, so is a host that
    has given it no work for that long. With `stall=None`, nothing is watched.
    """
    return attach(model, optimizer, depth, select, stall, watch_host)[0]


def attach(
    model: nn.Module,
    optimizer: Optimizers,
    depth: int | None,
    select: Select | None,
    stall: float | timedelta | None,
    watch_host: bool,
    *,
    in_framework: bool = False,
) -> tuple[ModelProfiler, Recorder]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"instrument takes a torch.nn.Module, not {type(model)}")
    optimizers = unwrap(optimizer)
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth is a number of levels, 0 or more, not {depth!r}")
    if any(isinstance(it, nn.DataParallel) for it in model.modules()):
        raise refusal("DataParallel copies the model for each step; use DistributedDataParallel")
    device = _device_of(model)
    if device is None:
        raise refusal("none of the model's parameters is on a GPU; call model.cuda() first")
    modules = choose(model, depth or 0, select)
    if any(map(_pytorch.has_our_hooks, model.modules())):
        raise refusal("the model is instrumented already; call remove() on that profiler first")

    profiler = ModelProfiler()
    profiler.explain_if_empty(_WHY_EMPTY)
    pace = Pace.FRAMEWORK if in_framework else Pace.OPTIMIZERS if optimizers else Pace.CALLS
    goes_inside = depth is not None or select is not None
    recorder = Recorder(profiler, device, pace)
    profiler._undo, profiler._devices = [recorder.close], [device]
    # Each profile should have rows for the blocks, however few steps it covers.
    profiler._after_drain = [recorder.time_next_step]
    if stall is not None:
        profiler._undo.append(profiler.on_stall(stall, host=watch_host, silence=watch_host).close)
    profiler._undo.append(OptimizerHooks(optimizers, recorder).remove)
    for path, module in (modules | containers(model, modules)).items():
        own_device = _device_of(module)
        part = Part(
            path, device if own_device is None else own_device, bool(path in modules and path)
        )
        hooks = ModuleHooks(
            module,
            Place(recorder, part),
            # A stamp replaces a module's input, and those with no parameters often work in place.
            in_compiled_code=goes_inside and path in modules and has_parameters(module),
            # A framework tells of its steps, whatever is compiled.
            may_be_traced=bool(path) or in_framework,
        )
        profiler._undo.append(hooks.remove)
        profiler._devices.append(part.device)
        if part.is_block:
            recorder.expect(part, module)
    if goes_inside:
        _pytorch.recompile_with_hooks()
    return profiler, recorder


def _device_of(module: nn.Module) -> int | None:
    indices = map(_device.index_of, itertools.chain(module.parameters(), module.buffers()))
    return next((index for index in indices if index is not None), None)


def refusal(advice: str) -> Error:
    return Error(f"instrument failed: {advice}", "InvalidArgument", "instrument", None)
