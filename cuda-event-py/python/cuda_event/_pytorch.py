"""All that the package uses of PyTorch's private parts, and what differs between its versions.

Nothing imports this until PyTorch is in use.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch

Module: TypeAlias = "torch.nn.Module"
Hook: TypeAlias = Callable[..., object]


# Streams


def stream_handle_reader() -> Callable[[int], int]:
    """Return what reads a device's current stream, far quicker than making the stream's object."""
    read: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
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


def add_hooks(module: Module, before: Hook, after: Hook) -> None:
    """Put hooks inside any others. They get keyword arguments, and `after` follows an exception."""
    module._forward_pre_hooks[_KEY] = before
    module._forward_hooks[_KEY] = after
    module._forward_hooks.move_to_end(_KEY, last=False)
    for name in _HOOK_TABLES:
        vars(module)[name].setdefault(_KEY, True)


def remove_hooks(module: Module) -> None:
    for name in _HOOK_TABLES:
        vars(module)[name].pop(_KEY, None)


def has_our_hooks(module: Module) -> bool:
    return _KEY in module._forward_hooks


def without_hooks(state: dict[str, Any]) -> dict[str, Any]:
    """Return a module's state with new tables of hooks, which lack ours."""
    return state | {
        name: type(state[name])(item for item in state[name].items() if item[0] != _KEY)
        for name in _HOOK_TABLES
    }


def wrapped_by(module: Module) -> "Module | None":
    """Return the module inside a wrapper of FSDP or of checkpointing."""
    children = module._modules
    return children.get("_checkpoint_wrapped_module", children.get("_fsdp_wrapped_module"))


def compiled_by(module: Module) -> "Module | None":
    """Return the module inside a result of `torch.compile`."""
    return module._modules.get("_orig_mod")


# Autograd


def backward_pass_id() -> int | None:
    """Return a number for the call of `backward` that this thread is working on."""
    task: int = torch._C._current_graph_task_id()
    return None if task < 0 else task


def after_backward(action: Callable[[], None]) -> None:
    """Call `action` at the end of this backward pass. If that raises, `action` is only dropped."""
    torch.autograd.Variable._execution_engine.queue_callback(action)


# The compiler


def untraced(function: Hook) -> None:
    """Let `function`, and what it calls, run as it is when compiled code does not inline it."""
    from torch._dynamo.eval_frame import set_code_exec_strategy
    from torch._dynamo.types import FrameAction, FrameExecStrategy

    set_code_exec_strategy(function.__code__, FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP))


def recompile_with_hooks() -> None:
    """Compiled code does not notice hooks by default, so a model could be given code that was
    compiled for it earlier, or for a copy without them."""
    torch._dynamo.config.skip_nnmodule_hook_guards = False
    torch.compiler.reset()


def variable_int(value: int) -> int:
    """Return a number that the compiler does not treat as a constant."""
    from torch.fx.experimental.sym_node import DynamicInt

    variable: int = DynamicInt(value)
    return variable


# Many ranks


def count_collectives() -> int | None:
    """Return how many collectives this process has begun, or `None` if it has no process group."""
    if not torch.distributed.is_available():
        return None
    groups = torch.distributed.distributed_c10d._world.pg_map
    return sum(map(_sequence_number, groups)) if groups else None


def _sequence_number(group: "torch.distributed.ProcessGroup") -> int:
    try:
        return int(group._get_sequence_number_for_group())
    except RuntimeError:
        # Only NCCL, Gloo and UCC count their collectives.
        return 0
