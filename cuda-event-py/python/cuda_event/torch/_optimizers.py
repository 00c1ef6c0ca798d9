"""The hooks on optimisers, which time their updates and end steps."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch
from torch.optim import Optimizer

from .. import _pytorch
from ._recorder import Recorder
from ._scopes import OpenScope
from ._steps import OPTIMIZER, Pace

Optimizers: TypeAlias = Optimizer | Iterable[Optimizer] | None
Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]


def unwrap(given: object) -> list[Optimizer]:
    """Return PyTorch's own optimisers, from any wrappers and lists."""
    if given is None:
        return []
    if isinstance(given, dict):
        given = given.values()
    is_several = isinstance(given, Iterable) and not isinstance(given, (str, Optimizer))
    found = []
    for item in given if isinstance(given, Iterable) and is_several else [given]:
        inner = _inside(item, set())
        if not inner:
            raise TypeError(
                f"optimizer must be a torch.optim.Optimizer, a wrapper of one, or a list of them, "
                f"not {type(item)}"
            )
        found += inner
    return list(dict.fromkeys(found))


def _inside(wrapper: object, seen: set[int]) -> list[Optimizer]:
    if id(wrapper) in seen or not hasattr(wrapper, "zero_grad"):
        return []
    seen.add(id(wrapper))
    if isinstance(wrapper, Optimizer) and _pytorch.runs_step_hooks(wrapper):
        return [wrapper]
    values = getattr(wrapper, "__dict__", {}).values()
    held = (it for value in values for it in (value if isinstance(value, list) else [value]))
    return [found for it in held for found in _inside(it, seen)]


class OptimizerHooks:
    def __init__(self, optimizers: list[Optimizer], recorder: Recorder) -> None:
        self._recorder = recorder
        self._awaited, self._stepped = set(map(id, optimizers)), set[int]()
        self._scope: OpenScope | None = None
        # An optimiser's step may call that of its base class, which runs the hooks again.
        self._depth, self._passes = 0, 0
        # A compiled optimiser's graph begins and ends at these places anyway.
        before, after = torch.compiler.disable(self._before), torch.compiler.disable(self._after)
        self._handles = [it.register_step_pre_hook(before) for it in optimizers]
        self._handles += [it.register_step_post_hook(after) for it in optimizers]

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._end_scope()

    def _before(self, _optimizer: Optimizer, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs]:
        if self._passes != self._recorder.passes:
            # An update that raised an exception never came to its end.
            self._depth, self._passes = 0, self._recorder.passes
        self._depth += 1
        if self._depth > 1:
            return args, kwargs
        if callable(kwargs.get("closure")):
            return args, kwargs | {"closure": self._outside_update(kwargs["closure"])}
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._outside_update(args[1]), *args[2:]), kwargs
        self._start_scope()
        return args, kwargs

    def _outside_update(self, closure: Callable[..., object]) -> Callable[..., object]:
        """A closure runs the passes, so the update's scope starts when that returns."""
        end, start = map(torch.compiler.disable, (self._end_scope, self._start_scope))

        def run(*args: object, **kwargs: object) -> object:
            end()
            loss = closure(*args, **kwargs)
            start()
            return loss

        return run

    def _after(self, optimizer: Optimizer, _args: Args, _kwargs: Kwargs) -> None:
        self._depth = max(self._depth - 1, 0)
        if self._depth:
            return
        if self._scope is None:
            self._recorder.profiler.count_missed(OPTIMIZER, "it did not call its closure")
        self._end_scope()
        steps = self._recorder.steps
        if steps.pace is Pace.OPTIMIZERS and not steps.is_capturing():
            self._note_update(id(optimizer))

    def _note_update(self, optimizer: int) -> None:
        """A step ends when all have updated. If one comes round again, the rest are left behind."""
        if optimizer in self._stepped:
            self._awaited = set(self._stepped)
        self._stepped.add(optimizer)
        self._awaited.add(optimizer)
        if self._stepped == self._awaited:
            self._stepped.clear()
            self._recorder.end_step()

    def _start_scope(self) -> None:
        self._end_scope()
        recorder, steps = self._recorder, self._recorder.steps
        self._passes = recorder.passes
        recorder.release_forward()
        if steps.pace is Pace.OPTIMIZERS:
            steps.start()
        steps.before_optimizer()
        self._scope = steps.open_phase(OPTIMIZER)

    def _end_scope(self) -> None:
        scope, self._scope = self._scope, None
        if scope is not None:
            scope.end()
