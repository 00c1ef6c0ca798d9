"""Profile and watch PyTorch models, and time their kernels.

    profiler = cuda_event.torch.instrument(model, optimizer)
    ...
    print(profiler.drain())

This is the only part of the package that imports PyTorch.
"""

from ._do_bench import do_bench
from ._instrument import ModelProfiler, instrument
from ._ranks import Ranks, gather
from ._scopes import scope

__all__ = ["ModelProfiler", "Ranks", "do_bench", "gather", "instrument", "scope"]
