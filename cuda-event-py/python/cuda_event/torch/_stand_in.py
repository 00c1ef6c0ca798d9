"""What replaces an inner module's hooks in a pass whose blocks are not timed.

It runs for each block of a model that is bound by the host, so it does as little as it can.
"""

import torch

from .. import _pytorch
from . import _device
from ._calls import Part
from ._nodes import made_since
from ._recorder import Recorder
from ._scopes import Waypoints
from ._steps import EVALUATION, FORWARD


class StandIn:
    __slots__ = ("_backward", "_names", "_part", "_thread")

    def __init__(self, recorder: Recorder, part: Part) -> None:
        self._thread, self._backward, self._part = recorder.thread, recorder.backward, part
        self._names = {phase: part.name(phase) for phase in (FORWARD, EVALUATION)}

    @_pytorch.uncompiled
    def before(self) -> tuple[Waypoints, int] | bool | None:
        """Return `None` if the call needs its hooks, and otherwise what `after` needs, if any."""
        forward, part = self._thread.untimed, self._part
        if forward is None or (waypoints := forward.waypoints) is None:
            return None
        if not part.is_block:
            return False
        if (
            part.device != waypoints.device
            or _device.current_handle(part.device) != waypoints.handle
        ):
            return None
        waypoints[self._names[forward.phase]]()
        return (waypoints, _pytorch.next_node_number()) if torch.is_grad_enabled() else False

    @_pytorch.uncompiled
    def after(self, note: tuple[Waypoints, int], output: object) -> None:
        waypoints, first_node = note
        if isinstance(output, torch.Tensor) and _pytorch.base_of(output) is None:
            node = output.grad_fn
            nodes = [node] if node is not None and _pytorch.number_of(node) >= first_node else []
        else:
            nodes = made_since(first_node, (output,))
        self._backward.mark_at(nodes, self._part, waypoints)
