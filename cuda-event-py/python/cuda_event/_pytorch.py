"""All that the package uses of PyTorch's private parts, and what differs between its versions.

Nothing imports this until PyTorch is in use.
"""

import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

Module: TypeAlias = "torch.nn.Module"
Hook: TypeAlias = Callable[..., Any]
Node: TypeAlias = "torch.autograd.graph.Node"

_VERSION = tuple(map(int, torch.__version__.split(".")[:2]))
_OLDEST = (2, 6)
_OLDEST_FOR_STAMPS = (2, 10)


def check_version() -> None:
    if _VERSION < _OLDEST:
        raise ImportError(_needs("cuda_event.torch", _OLDEST))


def why_no_stamps() -> str | None:
    """Say why this version cannot have scopes inside compiled code, if it cannot."""
    if _VERSION >= _OLDEST_FOR_STAMPS:
        return None
    return _needs("timing modules inside compiled code, by depth or select,", _OLDEST_FOR_STAMPS)


def _needs(what: str, version: tuple[int, int]) -> str:
    return f"{what} needs PyTorch {version[0]}.{version[1]} or later, not {torch.__version__}"


# Streams


def stream_handle_reader() -> Callable[[int], int]:
    """Return what reads a device's current stream, far quicker than making the stream's object."""
    # A build for the CPU lacks it, and raises a clear error in the public function.
    read: Callable[[int], int] = getattr(
        torch._C, "_cuda_getCurrentRawStream", torch.cuda.current_stream
    )
    return read


# Modules

# PyTorch gives each hook a new key, and blocks whose keys differ cannot share their compiled code.
_KEY = -1
_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)
_OVERRIDES = ("_call_impl", "_replicate_for_data_parallel")


def add_hooks(module: Module, before: Hook, after: Hook) -> None:
    """Put hooks inside any others. They get keyword arguments, and `after` follows an exception."""
    module._forward_pre_hooks[_KEY] = before
    module._forward_hooks[_KEY] = after
    module._forward_hooks.move_to_end(_KEY, last=False)
    for name in _HOOK_TABLES:
        vars(module)[name].setdefault(_KEY, True)
    # TorchScript compiles the hooks that `values` gives, while a call runs those of `items`.
    for table in (module._forward_pre_hooks, module._forward_hooks):
        table.values = functools.partial(_others_hooks, weakref.ref(table))


def _others_hooks(table: "weakref.ref[Any]") -> list[Hook]:
    hooks: Any = table()
    return [hook for key, hook in hooks.items() if key != _KEY]


def add_shortcut(module: Module, before: Hook, after: Hook) -> None:
    """Let a call skip our hooks, if the module has no others, and `before()` does not give `None`.

    If that result is true, `after` gets it and the output. PyTorch's own way through a module with any hook
    costs over 10 µs. `before` must give `None` unless `has_plain_calls`.
    """
    reference, state = weakref.ref(module), vars(module)
    pre_hooks, hooks = state["_forward_pre_hooks"], state["_forward_hooks"]
    backward_pre_hooks, backward_hooks = state["_backward_pre_hooks"], state["_backward_hooks"]
    is_traced = torch.compiler.is_dynamo_compiling

    def call(*args: object, **kwargs: object) -> object:
        module: Any = reference()
        if (
            is_traced()
            or len(pre_hooks) + len(hooks) != 2
            or backward_pre_hooks
            or backward_hooks
            or (note := before()) is None
        ):
            return type(module)._call_impl(module, *args, **kwargs)
        output = module.forward(*args, **kwargs)
        if note:
            after(note, output)
        return output

    from torch._dynamo.eval_frame import skip_code

    skip_code(call.__code__)
    state.setdefault("_call_impl", call)
    state["_replicate_for_data_parallel"] = functools.partial(_replica_without_shortcut, reference)


def _replica_without_shortcut(reference: "weakref.ref[Any]") -> Module:
    """With the shortcut, a replica would run the original's weights."""
    original: Any = reference()
    replica: Module = type(original)._replicate_for_data_parallel(original)
    for name in _OVERRIDES:
        vars(replica).pop(name, None)
    return replica


def has_plain_calls() -> bool:
    """Return whether a module with no hooks of its own does nothing but call its `forward`."""
    shared = torch.nn.modules.module
    return not (
        shared._global_forward_hooks
        or shared._global_forward_pre_hooks
        or shared._global_backward_hooks
        or shared._global_backward_pre_hooks
        or torch._C._get_tracing_state()
    )


def remove_hooks(module: Module) -> None:
    for name in _HOOK_TABLES:
        vars(module)[name].pop(_KEY, None)
    for table in (module._forward_pre_hooks, module._forward_hooks):
        vars(table).pop("values", None)
    for name in _OVERRIDES:
        vars(module).pop(name, None)


def has_our_hooks(module: Module) -> bool:
    return _KEY in module._forward_hooks


def without_hooks(state: dict[str, Any]) -> dict[str, Any]:
    """Return a module's state with new tables of hooks, which lack ours."""
    return {name: it for name, it in state.items() if name not in _OVERRIDES} | {
        name: type(state[name])(item for item in state[name].items() if item[0] != _KEY)
        for name in _HOOK_TABLES
        if name in state
    }


def wrapped_by(module: Module) -> "Module | None":
    """Return the module inside a wrapper of FSDP or of checkpointing."""
    return _child(module, "_checkpoint_wrapped_module", "_fsdp_wrapped_module")


def compiled_by(module: Module) -> "Module | None":
    """Return the module inside a result of `torch.compile`."""
    return _child(module, "_orig_mod")


def _child(module: Module, *names: str) -> "Module | None":
    # A scripted module's table is no dictionary.
    return next((module._modules[name] for name in names if name in module._modules), None)


def runs_step_hooks(optimizer: object) -> bool:
    """A wrapper may be an `Optimizer` by its class, and yet have none of that class's workings."""
    step = getattr(type(optimizer), "step", None)
    return hasattr(step, "hooked") and "_optimizer_step_pre_hooks" in vars(optimizer)


# Autograd. These run for each block, so they are not wrapped.

# An older PyTorch may lack these, and its streams must still work.
if _VERSION >= _OLDEST:
    next_node_number: Callable[[], int] = torch._C._autograd._get_sequence_nr
    """The number of the next node that this thread makes. Backward runs the highest first."""
    backward_pass_id: Callable[[], int] = torch._C._current_graph_task_id
    """A number for the call of `backward` that this thread is working on, or `NO_PASS`."""
number_of: Callable[[Node], int] = operator.methodcaller("_sequence_nr")
base_of: "Callable[[torch.Tensor], torch.Tensor | None]" = operator.attrgetter("_base")
"""The tensor that this one is a view of."""
NO_PASS = -1


def after_backward(action: Callable[[], None]) -> None:
    """Call `action` at the end of this backward pass. If that raises, `action` is only dropped."""
    torch.autograd.Variable._execution_engine.queue_callback(action)


# The compiler


def run_as_it_is(function: Hook) -> None:
    """Keep the compiler from `function` unless traced code calls it. Its callees need `uncompiled`."""
    from torch._dynamo import eval_frame

    if _VERSION < (2, 7):
        eval_frame.skip_code(function.__code__)
    else:
        from torch._dynamo.types import FrameAction, FrameExecStrategy

        with_callees = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
        eval_frame.set_code_exec_strategy(function.__code__, with_callees)


def uncompiled(function: Hook) -> Hook:
    """Return `function` in a form that the compiler leaves alone, with all that it calls."""
    if _VERSION < (2, 7):
        disabled: Hook = torch.compiler.disable(function)
        return disabled
    run_as_it_is(function)
    return function


def is_dynamo_exporting() -> bool:
    """Call this only while Dynamo traces."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    is_exporting = getattr(torch.compiler, "is_exporting", bool)
    return bool(InstructionTranslator.current_tx().export or is_exporting())


def is_fx_tracing() -> bool:
    return bool(torch.fx._symbolic_trace._is_fx_tracing_flag)


def recompile_with_hooks() -> None:
    """Compiled code does not notice hooks by default, so a model could be given code that was
    compiled for it earlier, or for a copy without them."""
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    torch.compiler.reset()


def variable_int(value: int) -> int:
    """Return a number that the compiler does not treat as a constant."""
    if _VERSION < _OLDEST_FOR_STAMPS:
        return value
    from torch.fx.experimental.sym_node import DynamicInt

    variable: int = DynamicInt(value)
    return variable


# Many ranks


def count_collectives() -> int | None:
    """Return a number that grows with each collective, send or receive that this process has a part
    in, or `None` if it has no process group."""
    if not torch.distributed.is_available():
        return None
    groups = torch.distributed.distributed_c10d._world.pg_map
    return sum(map(_sequence_number, groups)) + _waits()[0] if groups else None


@functools.cache
def _waits() -> list[int]:
    """Count calls of `Work.wait` from now on. NCCL's own count leaves out sends and receives, and
    the wait for a collective may come long after its start."""
    count, wait = [0], torch.distributed.Work.wait

    @functools.wraps(wait)
    def counted(*args: object, **kwargs: object) -> object:
        count[0] += 1
        return wait(*args, **kwargs)

    torch.distributed.Work.wait = counted
    return count


def _sequence_number(group: "torch.distributed.ProcessGroup") -> int:
    try:
        return int(group._get_sequence_number_for_group())
    except RuntimeError:
        # Only NCCL, Gloo and UCC count their collectives.
        return 0
