"""Profile and watch PyTorch models, and time their kernels.

    profiler = cuda_event.torch.instrument(model, optimizer)
    ...
    print(profiler.drain())

`cuda_event.torch.transformers` and `cuda_event.torch.lightning` each have a `ProfilerCallback`. This
is the only part of the package that imports PyTorch.
"""

import importlib
from typing import TYPE_CHECKING

from .. import _pytorch

_pytorch.check_version()

if TYPE_CHECKING:
    from . import lightning as lightning
    from . import transformers as transformers
    from ._do_bench import do_bench
    from ._instrument import instrument
    from ._model_profiler import ModelProfiler, scope
    from ._ranks import Ranks, gather

__all__ = ["ModelProfiler", "Ranks", "do_bench", "gather", "instrument", "scope"]

_HOMES = {
    "ModelProfiler": "_model_profiler",
    "Ranks": "_ranks",
    "do_bench": "_do_bench",
    "gather": "_ranks",
    "instrument": "_instrument",
    "scope": "_model_profiler",
}


def __getattr__(name: str) -> object:
    """Import each part on its first use. Profiling needs PyTorch's compiler, which takes a second
    to import, and a callback needs its framework."""
    if name in ("lightning", "transformers"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
