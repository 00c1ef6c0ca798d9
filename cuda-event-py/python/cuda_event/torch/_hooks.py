"""The hooks on a timed module, which its copies and saved forms do not get."""

import copy
import functools
import weakref
from collections.abc import Iterator
from typing import Any, TypeAlias

import torch
from torch import nn

from .. import _pytorch
from . import _in_graph
from ._in_graph import Place, Stamped
from ._recorder import Recorder
from ._stand_in import StandIn

Args: TypeAlias = tuple[object, ...]
Kwargs: TypeAlias = dict[str, object]

_OVERRIDES = ("__getstate__", "__reduce_ex__", "__deepcopy__")


class ModuleHooks:
    """They lie inside any other hooks, so a span leaves out FSDP's waits for its parameters."""

    def __init__(
        self, module: nn.Module, place: Place, *, in_compiled_code: bool, may_be_traced: bool
    ) -> None:
        self._place, self._in_compiled_code = place, in_compiled_code
        self._may_be_traced, self._has_shortcut = may_be_traced, False
        # A strong reference would keep a deleted model's memory until the next collection.
        self._module = weakref.ref(module)
        self._install(module)

    def _install(self, module: nn.Module) -> None:
        _pytorch.add_hooks(module, self._before, self._after)
        self._has_shortcut = False
        vars(module)["__getstate__"] = functools.partial(_state_without_hooks, self._module)
        # Some, such as the graphs of `torch.fx`, save their attributes without asking for it.
        vars(module)["__reduce_ex__"] = functools.partial(_reduced_without_hooks, self._module)
        # A module that is parametrised, now or later, copies itself without asking for its state.
        vars(module)["__deepcopy__"] = self._copy_without_hooks

    def _copy_without_hooks(self, memo: dict[int, object]) -> object:
        module: Any = self._module()
        self.remove()
        try:
            return copy.deepcopy(module, memo)
        finally:
            self._install(module)

    def remove(self) -> None:
        if (module := self._module()) is not None:
            for name in _OVERRIDES:
                vars(module).pop(name, None)
            _pytorch.remove_hooks(module)

    def _before(self, module: nn.Module, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if torch.compiler.is_compiling():
            return self._before_when_traced(args, kwargs)
        self._start(module, args, kwargs)
        return None

    def _after(self, module: nn.Module, args: Args, kwargs: Kwargs, output: object) -> object:
        if torch.compiler.is_compiling():
            return self._after_when_traced(args, kwargs, output)
        _end(self._place.recorder, self._place.part, module, (args, kwargs), output)
        return None

    @_pytorch.uncompiled
    def _start(self, module: nn.Module, args: Args, kwargs: Kwargs) -> None:
        recorder, part = self._place.recorder, self._place.part
        if recorder.start(part, (args, kwargs)) and not self._has_shortcut:
            self._has_shortcut = True
            stand_in = StandIn(recorder, part)
            _pytorch.add_shortcut(module, stand_in.before, stand_in.after)

    def _before_when_traced(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if _is_exporting():
            return None
        if not self._in_compiled_code:
            if not self._may_be_traced:
                _refuse_traced_model()
            return None
        _check_stamps()
        edges = _in_graph.FORWARD_START, _in_graph.BACKWARD_END
        stamped: tuple[Args, Kwargs] | None = self._stamp_first((args, kwargs), edges)
        return stamped

    def _after_when_traced(self, args: Args, kwargs: Kwargs, output: object) -> object:
        if _is_exporting() or not self._in_compiled_code:
            return None
        inputs = list(_tensors((args, kwargs)))
        has_end = len(inputs) > 0 and inputs[0].requires_grad
        start = _in_graph.BACKWARD_START if has_end else _in_graph.BACKWARD_START_ALONE
        return self._stamp_first(output, (_in_graph.FORWARD_END, start))

    def _stamp_first(self, value: Any, edges: tuple[int, int]) -> Any:  # noqa: ANN401
        """Return `value` with its first tensor stamped, or `None` if it holds no tensor."""
        if isinstance(value, torch.Tensor):
            return Stamped.apply(value, self._place.number, *edges)
        for key, item in _items(value):
            stamped = self._stamp_first(item, edges)
            if stamped is None:
                continue
            if isinstance(value, dict):
                value[key] = stamped
                return value
            items = [*value[:key], stamped, *value[key + 1 :]]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return None


# A hook that is called from outside a compiled region runs as it is, and so times the region whole.
for _hook in (ModuleHooks._before, ModuleHooks._after):
    _pytorch.run_as_it_is(_hook)
_end = _pytorch.uncompiled(Recorder.end)


def _items(value: object) -> list[tuple[Any, object]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, (tuple, list)) else []


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    for _, item in _items(value):
        yield from _tensors(item)


def _is_exporting() -> bool:
    return not torch.compiler.is_dynamo_compiling() or _is_dynamo_exporting()


@torch.compiler.assume_constant_result
def _is_dynamo_exporting() -> bool:
    return _pytorch.is_dynamo_exporting()


@torch.compiler.assume_constant_result
def _check_stamps() -> None:
    if (reason := _pytorch.why_no_stamps()) is not None:
        raise RuntimeError(reason)


@torch.compiler.assume_constant_result
def _refuse_traced_model() -> None:
    raise RuntimeError(
        "the instrumented model is called inside compiled code, where it would give no spans; "
        "give instrument the result of torch.compile(model), or pass depth=0 to put its scopes "
        "in the compiled code"
    )


def _state_without_hooks(module: "weakref.ref[Any]") -> object:
    original: Any = module()
    return _without_hooks(original.__class__.__getstate__(original))


def _reduced_without_hooks(module: "weakref.ref[Any]", protocol: int) -> object:
    original: Any = module()
    reduced = original.__class__.__reduce_ex__(original, protocol)
    if isinstance(reduced, str):
        return reduced
    make, arguments, *rest = reduced
    return make, tuple(map(_without_hooks, arguments)), *map(_without_hooks, rest)


def _without_hooks(state: object) -> object:
    if not isinstance(state, dict) or not ("_forward_hooks" in state or "__getstate__" in state):
        return state
    return _pytorch.without_hooks({key: it for key, it in state.items() if key not in _OVERRIDES})
