"""The scopes of backward passes, from hooks on autograd's nodes.

Autograd numbers its nodes as they are made, and runs the highest first. So a call's backward scope
starts at the first node of its output, and is over when a node from before the call is reached.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterable
from typing import NamedTuple

from .. import _pytorch
from .._native import Waypoint
from . import _device
from ._calls import Call, ForwardPass, Part
from ._scopes import OpenScope, Streams, Waypoints
from ._steps import BACKWARD, Steps

# Forward passes that wait for the end of their step are counted when there are more than this.
_MAX_UNSETTLED = 256


class _Open(NamedTuple):
    part: Part
    first_node: int
    scope: OpenScope


class _Pass:
    """The open scopes of one call of `backward`.

    Only autograd's engine holds it, so its scopes end even if the pass raises an exception.
    """

    def __init__(self) -> None:
        self.phase: OpenScope | None = None
        self.open: list[_Open] = []
        self.reached: set[ForwardPass] = set()
        self.last_waypoints: Waypoints | None = None

    def end_from(self, index: int) -> None:
        while len(self.open) > index:
            self.open.pop().scope.end()

    def end_blocks(self) -> None:
        self.end_from(0)
        waypoints, self.last_waypoints = self.last_waypoints, None
        if waypoints is not None:
            waypoints[None]()


class _NodeHook:
    """A node has only one of these, however many calls take its tensor."""

    __slots__ = ("_backward", "_number", "made_by")

    def __init__(self, backward: "Backward", number: int) -> None:
        self._backward, self._number = backward, number
        self.made_by: list[Call] = []

    def __call__(self, _gradients: object) -> None:
        self._backward.reach(self._number, self.made_by)


class Backward:
    def __init__(
        self,
        streams: Streams,
        steps: Steps,
        end_forward: Callable[[], None],
        after_pass: Callable[[str], None],
    ) -> None:
        self._streams, self._steps = streams, steps
        self._end_forward, self._after_pass = end_forward, after_pass
        # Reentrant checkpointing runs a pass inside another, which has the phase's scope.
        self._passes: weakref.WeakValueDictionary[int, _Pass] = weakref.WeakValueDictionary()
        self._held: OpenScope | None = None
        self._unsettled: list[ForwardPass] = []
        self._marking_hooks: dict[tuple[Part, int], Callable[[object], None]] = {}
        self._last_marked = _pytorch.NO_PASS
        self.is_closed = False

    def watch(self, nodes: Iterable[_pytorch.Node], made_by: Call | None = None) -> None:
        """Hook the nodes of a call's inputs, or those of the output that it made."""
        for node in nodes:
            notes = node.metadata
            hook = notes.get(self)
            if hook is None:
                hook = notes[self] = _NodeHook(self, _pytorch.number_of(node))
                node.register_prehook(hook)
            if made_by is not None and made_by not in hook.made_by:
                hook.made_by.append(made_by)

    def mark_at(self, nodes: Iterable[_pytorch.Node], part: Part, waypoints: Waypoints) -> None:
        """Hook the output of a block that is not timed."""
        key = part, waypoints.handle
        hook = self._marking_hooks.get(key)
        if hook is None:
            waypoint = waypoints[part.name(BACKWARD)]
            hook = self._marking_hooks[key] = functools.partial(
                self._mark, part, waypoints, waypoint
            )
        for node in nodes:
            node.register_prehook(hook)

    def _mark(
        self, part: Part, waypoints: Waypoints, waypoint: Waypoint, _gradients: object
    ) -> None:
        if self.is_closed:
            return
        number = _pytorch.backward_pass_id()
        if number != self._last_marked:
            self._last_marked = number
            (self._passes.get(number) or self._begin(part)).last_waypoints = waypoints
        waypoint()

    def reach(self, number: int, made_by: list[Call]) -> None:
        if self.is_closed:
            return
        current = self._passes.get(_pytorch.backward_pass_id())
        if current is None:
            if not made_by:
                return
            current = self._begin(made_by[-1].part)
        while current.open and current.open[-1].first_node > number:
            current.open.pop().scope.end()
        # A module's inner modules end first, but their scopes must start last.
        for call in reversed(made_by):
            current.reached.add(call.forward)
            if call.part.is_block:
                self._start(current, call)

    def _start(self, current: _Pass, call: Call) -> None:
        part = call.part
        # A module with several outputs is started by each.
        if not any(it.part is part and it.first_node == call.first_node for it in current.open):
            scope = self._streams.open_block(part.name(BACKWARD), part.device)
            current.open.append(_Open(part, call.first_node, scope))
            call.forward.expected.pop(call, None)

    def start_stamped(self, part: Part, *, has_end: bool) -> None:
        """Start a scope in compiled code, which is one node."""
        if self.is_closed:
            return
        current = self._passes.get(_pytorch.backward_pass_id())
        had_phase = current is not None and current.phase is not None
        current = current or self._begin(part)
        if part.is_block and not any(it.part is part for it in current.open):
            current.end_from(sum(it.part.contains(part) for it in current.open))
            scope = self._streams.open_block(part.name(BACKWARD), part.device)
            current.open.append(_Open(part, sys.maxsize, scope))
        if _device.is_capturing(part.device):
            # With no stamp of its own to end it, a scope would outlast the capture.
            if not has_end and part.is_block:
                _device.before_capture_ends(lambda: self._end_part(current, part))
            if not had_phase and current.phase is not None:
                _device.before_capture_ends(lambda: self._end_phase(current))

    def end_stamped(self, part: Part) -> None:
        if (current := self._passes.get(_pytorch.backward_pass_id())) is not None:
            self._end_part(current, part)

    def _end_part(self, current: _Pass, part: Part) -> None:
        indices = (index for index, it in enumerate(current.open) if it.part is part)
        current.end_from(next(indices, len(current.open)))

    def _begin(self, part: Part) -> _Pass:
        current = _Pass()
        if self._held is None and not any(it.phase for it in self._passes.values()):
            current.phase = self._open_phase(part.device)
        self._passes[_pytorch.backward_pass_id()] = current

        def finish() -> None:
            current.end_blocks()
            # DDP and FSDP wait for their collectives in callbacks, and the phase must hold those.
            _pytorch.after_backward(lambda: self._end_phase(current))

        _pytorch.after_backward(finish)
        return current

    def _open_phase(self, device: int | None) -> OpenScope:
        self._end_forward()
        self._steps.before_backward()
        return self._steps.open_phase(BACKWARD, device)

    def _end_phase(self, current: _Pass) -> None:
        current.end_blocks()
        phase, current.phase = current.phase, None
        if phase is None:
            return
        phase.end()
        if not self._steps.is_open:
            self._count_missed(current.reached)
        self._after_pass(BACKWARD)

    def hold(self) -> None:
        """Keep the phase's scope open until `release`, for a framework that knows both ends."""
        self.release()
        self._held = self._open_phase(None)

    def release(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            held.end()
            self._after_pass(BACKWARD)

    def expect(self, forward: ForwardPass) -> None:
        """A step may have several backward passes, so its misses are counted at its end."""
        if forward.expected and self._steps.is_open:
            if len(self._unsettled) == _MAX_UNSETTLED:
                self._count_missed([self._unsettled.pop(0)])
            self._unsettled.append(forward)

    def settle(self) -> None:
        unsettled, self._unsettled = self._unsettled, []
        self._count_missed(unsettled)

    def _count_missed(self, passes: Iterable[ForwardPass]) -> None:
        for forward in passes:
            while forward.expected:
                call, reason = forward.expected.popitem()
                self._streams.profiler.count_missed(call.part.name(BACKWARD), reason)
