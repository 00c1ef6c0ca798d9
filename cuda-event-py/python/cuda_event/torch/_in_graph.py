"""Scopes inside compiled code, as an operator that the compiler must keep in its place.

The operator reads a tensor and returns a zero, which is added to that tensor. So it runs after the
work that made the tensor, and before the work that uses the sum.
"""

import contextlib
import itertools
import weakref
from typing import Any

import torch

from .. import _pytorch
from .._errors import Error
from ._calls import Part
from ._recorder import Recorder

FORWARD_START, FORWARD_END, BACKWARD_START, BACKWARD_END, BACKWARD_START_ALONE = range(5)

# The compiler treats a number as a constant if it is 0 or 1, or equals a tensor's size.
_numbers = itertools.count(1 << 40)
_places: "weakref.WeakValueDictionary[int, Place]" = weakref.WeakValueDictionary()


class Place:
    """A timed module, under a number that an operator can take."""

    def __init__(self, recorder: Recorder, part: Part) -> None:
        self.recorder, self.part = recorder, part
        # With a constant, blocks that are compiled singly could not share their code.
        self.number = _pytorch.variable_int(next(_numbers))
        _places[self.number] = self

    def stamp(self, edge: int) -> None:
        if edge == FORWARD_START:
            self.recorder.start_stamped(self.part)
        elif edge == FORWARD_END:
            self.recorder.end_call(self.part)
        elif edge == BACKWARD_END:
            self.recorder.backward.end_stamped(self.part)
        else:
            self.recorder.backward.start_stamped(self.part, has_end=edge == BACKWARD_START)


@torch.library.custom_op("cuda_event::stamp", mutates_args=())
def _stamp(after: torch.Tensor, place: int, edge: int) -> torch.Tensor:
    # The compiler may split a scope between two CUDA graphs. It then counts as dropped.
    with contextlib.suppress(KeyError, Error):
        _places[place].stamp(edge)
    return after.new_zeros(())


@_stamp.register_fake
def _(after: torch.Tensor, _place: int, _edge: int) -> torch.Tensor:
    return after.new_zeros(())


class Stamped(torch.autograd.Function):
    """The identity, with one stamp on the way forward and another on the way back."""

    @staticmethod
    def forward(
        ctx: Any,  # noqa: ANN401
        tensor: torch.Tensor,
        place: int,
        edge: int,
        backward_edge: int,
    ) -> torch.Tensor:
        ctx.place, ctx.edge = place, backward_edge
        return tensor + _stamp(tensor, place, edge)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:  # noqa: ANN401
        return grads[0] + _stamp(grads[0], ctx.place, ctx.edge), None, None, None
