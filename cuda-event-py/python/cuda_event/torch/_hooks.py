"""The hooks on a timed module, which its copies and saved forms do not get."""

import copy
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import torch
from torch import nn

from .. import _pytorch
from . import _in_graph
from ._in_graph import Place, Stamped

Args: TypeAlias = tuple[object, ...]
Kwargs: TypeAlias = dict[str, object]


class ModuleHooks:
    """They lie inside any other hooks, so a span leaves out FSDP's waits for its parameters."""

    def __init__(self, module: nn.Module, place: Place, *, in_compiled_code: bool) -> None:
        self._place, self._in_compiled_code = place, in_compiled_code
        self._is_model = not place.part.path
        # A strong reference would keep a deleted model's memory until the next collection.
        self._module = weakref.ref(module)
        self._install(module)

    def _install(self, module: nn.Module) -> None:
        _pytorch.add_hooks(module, self._before, self._after)
        vars(module)["__getstate__"] = functools.partial(_state_without_hooks, self._module)
        # A parametrised module copies itself without asking for its state.
        if hasattr(type(module), "__deepcopy__"):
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
            del vars(module)["__getstate__"]
            vars(module).pop("__deepcopy__", None)
            _pytorch.remove_hooks(module)

    def _before(self, _module: nn.Module, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if torch.compiler.is_compiling():
            return self._before_when_traced(args, kwargs)
        self._place.recorder.start_forward(self._place.part)
        # The model's backward scope lasts until the end of the pass.
        if not self._is_model and torch.is_grad_enabled():
            self._when_reached((args, kwargs), self._place.recorder.end_backward)
        return None

    def _after(self, _module: nn.Module, args: Args, kwargs: Kwargs, output: object) -> object:
        if torch.compiler.is_compiling():
            return self._after_when_traced(args, kwargs, output)
        self._place.recorder.end_forward(self._place.part)
        if torch.is_grad_enabled():
            self._when_reached(output, self._place.recorder.start_backward)
        return None

    def _when_reached(self, value: object, action: Callable[[Any], None]) -> None:
        """Call `action` when a backward pass comes to the operator that made `value`."""
        part = self._place.part
        for node in {tensor.grad_fn for tensor in _tensors(value)}:
            if node is not None:
                # A module's inner modules end first, but their scopes must start last.
                _move_first(node.register_prehook(lambda _grads: action(part)))

    def _before_when_traced(self, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
        if _is_exporting():
            return None
        if not self._in_compiled_code:
            if self._is_model:
                _refuse_traced_model()
            return None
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
    _pytorch.untraced(_hook)


def _move_first(handle: torch.utils.hooks.RemovableHandle) -> None:
    hooks = handle.hooks_dict_ref()
    for key in list(hooks)[:-1]:
        hooks[key] = hooks.pop(key)


def _items(value: object) -> list[tuple[Any, object]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, (tuple, list)) else []


def _tensors(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    for _, item in _items(value):
        yield from _tensors(item)


@torch.compiler.assume_constant_result
def _is_exporting() -> bool:
    """When PyTorch 2.11 traces this question itself, it always answers yes."""
    return bool(torch.compiler.is_exporting())


@torch.compiler.assume_constant_result
def _refuse_traced_model() -> None:
    raise RuntimeError(
        "the instrumented model is called inside compiled code, where it would give no spans; "
        "give instrument the result of torch.compile(model), or pass depth=0 to put its scopes "
        "in the compiled code"
    )


def _state_without_hooks(module: "weakref.ref[Any]") -> dict[str, object]:
    original: Any = module()
    state: dict[str, Any] = dict(original.__class__.__getstate__(original))
    del state["__getstate__"]
    state.pop("__deepcopy__", None)
    return _pytorch.without_hooks(state)
