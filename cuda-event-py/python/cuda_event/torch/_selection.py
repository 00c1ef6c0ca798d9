"""Which of a model's modules get spans, and under what paths."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeAlias

from torch import nn

from .. import _pytorch

Select: TypeAlias = Callable[[str, nn.Module], bool]

_LISTS = (nn.ModuleList, nn.ModuleDict)


def choose(model: nn.Module, depth: int, select: Select | None) -> dict[str, nn.Module]:
    """Return the modules to time by their paths. The model itself has the empty path."""
    chosen = {"": model}
    for path, block in _blocks("", model):
        chosen |= {path: block, **dict(_descendants(path, block, depth))}
    if select is not None:
        chosen |= {path: it for path, it in _descendants("", model, None) if select(path, it)}
    # A shared module keeps the first of its paths.
    paths = {id(_timed(it)): path for path, it in reversed(chosen.items())}
    return {path: _timed(it) for path, it in chosen.items() if paths[id(_timed(it))] == path}


def containers(model: nn.Module, chosen: dict[str, nn.Module]) -> dict[str, nn.Module]:
    """Return the modules on the way from the model to the chosen ones, which a program may call
    in place of the model."""
    outer = {path[:end] for path in chosen for end, letter in enumerate(path) if letter == "."}
    taken = set(chosen.values())
    found = {_timed(it): path for path, it in _descendants("", model, None) if path in outer}
    return {path: it for it, path in found.items() if it not in taken}


def _timed(module: nn.Module) -> nn.Module:
    """Look through wrappers, but not into a compiled module, which is timed from outside."""
    if isinstance(module, nn.parallel.DistributedDataParallel):
        return _timed(module.module)
    inner = _pytorch.wrapped_by(module)
    return module if inner is None else _timed(inner)


def _unwrapped(module: nn.Module) -> nn.Module:
    module = _timed(module)
    inner = _pytorch.compiled_by(module)
    return module if inner is None else _unwrapped(inner)


def _children(path: str, module: nn.Module) -> list[tuple[str, nn.Module]]:
    children = _unwrapped(module).named_children()
    return [(f"{path}.{name}" if path else name, child) for name, child in children]


def has_parameters(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def _repeated(module: nn.Module) -> list[nn.Module]:
    """Return the children of a list or a sequence that have a sibling of the same class."""
    module = _unwrapped(module)
    if not isinstance(module, (*_LISTS, nn.Sequential)):
        return []
    children = [it for it in module.children() if has_parameters(it)]
    counts = Counter(type(_unwrapped(it)).__name__ for it in children)
    return [it for it in children if counts[type(_unwrapped(it)).__name__] > 1]


def _blocks(path: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """Yield the outermost repeated modules, and those with parameters that lie beside them."""
    repeated = set(_repeated(module))
    for name, child in _children(path, module):
        holds_blocks = child not in repeated and any(map(_repeated, child.modules()))
        if isinstance(child, _LISTS) or holds_blocks:
            yield from _blocks(name, child)
        elif has_parameters(child):
            yield name, child


def _descendants(
    path: str, module: nn.Module, depth: int | None
) -> Iterator[tuple[str, nn.Module]]:
    if depth == 0:
        return
    for name, child in _children(path, module):
        # A list is never called, so it is no level of its own.
        if isinstance(child, _LISTS):
            yield from _descendants(name, child, depth)
        else:
            yield name, child
            yield from _descendants(name, child, depth and depth - 1)
