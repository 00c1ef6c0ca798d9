"""Finds the autograd nodes that made the tensors in a module's inputs or output."""

import gc
import types
from collections.abc import Iterable

import torch

from .. import _pytorch

_PLAIN = (type(None), bool, int, float, str, bytes)
# These lead to the rest of the program.
_NOT_DATA = (torch.nn.Module, type, types.ModuleType, types.FunctionType, types.MethodType)
_MAX_OBJECTS = 4096


def made_since(
    first_node: int, values: Iterable[object], *, in_any_object: bool = True
) -> list[_pytorch.Node]:
    """Return the nodes in a call's results that were made in that call."""
    nodes = nodes_in(values, in_any_object=in_any_object)
    made = range(first_node, _pytorch.next_node_number())
    return [node for node in nodes if _pytorch.number_of(node) in made]


def node_of(tensor: torch.Tensor) -> "_pytorch.Node | None":
    """Autograd refuses some views whose base has changed, which a model may return and never use."""
    try:
        return tensor.grad_fn
    except RuntimeError:
        return None


def nodes_in(values: Iterable[object], *, in_any_object: bool) -> list[_pytorch.Node]:
    """Look in tuples, lists and dictionaries, and if asked in dataclasses and all else."""
    nodes = []
    found, seen = list(values), set()
    # The list grows as it is read, so what lies shallowest comes first.
    for value in found:
        if isinstance(value, torch.Tensor):
            if (node := node_of(value)) is not None:
                nodes.append(node)
                # A view loses its node if it is changed in place, but its base's still runs.
                if (base := _pytorch.base_of(value)) is not None:
                    found.append(base)
        elif type(value) not in _PLAIN and len(found) < _MAX_OBJECTS and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, (tuple, list)):
                found += value[:_MAX_OBJECTS]
            elif isinstance(value, dict):
                found += dict.values(value)
            elif in_any_object and not isinstance(value, _NOT_DATA):
                found += gc.get_referents(value)
    return nodes
