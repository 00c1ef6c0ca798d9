"""Profile and watch PyTorch models, and time their kernels.

    profiler = cuda_event.torch.instrument(model, optimizer)
    ...
    print(profiler.drain())

`cuda_event.torch.transformers` and `cuda_event.torch.lightning` each have a `ProfilerCallback`. This
is the only part of the package that imports PyTorch.
"""

import importlib
from types import ModuleType

from .. import _pytorch

_pytorch.check_version()

from ._do_bench import do_bench  # noqa: E402
from ._instrument import instrument  # noqa: E402
from ._model_profiler import ModelProfiler, scope  # noqa: E402
from ._ranks import Ranks, gather  # noqa: E402

__all__ = ["ModelProfiler", "Ranks", "do_bench", "gather", "instrument", "scope"]


def __getattr__(name: str) -> ModuleType:
    """Import a framework only when its callback is asked for."""
    if name not in ("lightning", "transformers"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
