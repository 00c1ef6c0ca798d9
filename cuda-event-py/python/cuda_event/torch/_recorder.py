"""Turns the calls of a model's modules into forward passes and their scopes."""

import threading
import weakref
from collections.abc import Iterable

import torch

from .. import _pytorch
from .._native import Profiler
from ._backward import Backward
from ._calls import Call, ForwardPass, Part
from ._nodes import made_since, nodes_in
from ._sampler import Sampler
from ._scopes import Streams, Waypoints
from ._steps import BACKWARD, FORWARD, RECOMPUTE, Pace, Steps

_NOT_REACHED = "no gradient reached its output"
_NOT_FOUND = "no tensor that needs a gradient was found in its output"
_NO_BLOCK = "no block was called from Python; if the model is compiled, pass depth=0"
_NOT_CALLED = "it has gradients, but was not called; is it in compiled code, or run by .forward?"
_NO_CALL = "the step called no module from Python; it may be compiled whole, or be a graph's replay"


class ThreadCalls(threading.local):
    def __init__(self) -> None:
        self.calls: dict[Part, Call] = {}
        self.forward: ForwardPass | None = None
        self.untimed: ForwardPass | None = None
        """The same pass, if a `StandIn` can do for the hooks of its inner modules."""


class Recorder:
    def __init__(self, profiler: Profiler, device: int, pace: Pace) -> None:
        self.profiler, self._device = profiler, device
        self._blocks = 0
        self._uncalled: dict[Part, weakref.ref[torch.nn.Module]] = {}
        self._streams = Streams(profiler)
        self.steps = Steps(self._streams, device, pace)
        self.backward = Backward(self._streams, self.steps, self.release_forward, self._after_pass)
        self.passes = 0
        """How many forward passes have begun."""
        self.thread = ThreadCalls()
        self._held: ForwardPass | None = None
        self._open: set[ForwardPass] = set()
        self._in_steps, self._outside_steps = Sampler(), Sampler()
        self._sampler = self._in_steps
        self._step_with_a_pass: int | None = None
        self._has_stamps = self._is_closed = False

    def expect(self, part: Part, module: torch.nn.Module) -> None:
        """Note a block that should get spans. A mere list of parameters cannot be called."""
        if not isinstance(module, (torch.nn.ParameterList, torch.nn.ParameterDict)):
            self._blocks += 1
            self._uncalled[part] = weakref.ref(module)

    def close(self) -> None:
        """Compiled code and autograd's graphs may go on calling, so they are ignored from now."""
        self._is_closed = self.backward.is_closed = True
        for part in reversed(list(self.thread.calls)):
            self.end_call(part)
        self.release_forward()
        self.backward.release()
        self.steps.close()

    def time_next_step(self) -> None:
        self._in_steps.time_next_step()
        self._outside_steps.time_next_step()

    def end_step(self) -> None:
        self.release_forward()
        self.backward.release()
        self.backward.settle()
        steps = self.steps
        if steps.is_open and self._step_with_a_pass != steps.number and not steps.has_been_captured:
            self.profiler.count_missed(FORWARD, _NO_CALL)
        steps.end()

    def start(self, part: Part, inputs: Iterable[object]) -> bool:
        """Return whether a `StandIn` would have done for this call."""
        call = self._start(part)
        if call is None:
            return False
        if call.scope is not None and torch.is_grad_enabled():
            nodes = nodes_in(inputs, in_any_object=False)
            self.backward.watch(nodes)
            call.has_input_nodes = bool(nodes)
            # A view makes its node anew when it is asked for it, if its base has changed.
            call.first_node = _pytorch.next_node_number()
        return self.thread.untimed is not None and len(self.thread.calls) > 1

    def end(self, part: Part, module: torch.nn.Module, inputs: object, output: object) -> None:
        call = self.thread.calls.get(part)
        if call is None:
            return
        # The model's backward scope starts at its output, which a loss may have made.
        is_watched = part.is_block or not part.path or len(self.thread.calls) == 1
        if is_watched and torch.is_grad_enabled():
            self._watch_output(call, module, inputs, output)
        self.end_call(part)

    def start_stamped(self, part: Part) -> None:
        # A graph's stamps run in each replay, so all steps are timed.
        self._has_stamps = True
        self._start(part, may_be_untimed=False)

    def _start(self, part: Part, *, may_be_untimed: bool = True) -> Call | None:
        if self._is_closed:
            return None
        thread = self.thread
        # Ctrl-C leaves calls open.
        while part in thread.calls:
            self.end_call(next(reversed(thread.calls)))
        if not thread.calls:
            if _pytorch.is_fx_tracing():
                return None
            thread.forward = forward = self._join_or_begin(part)
            is_untimed = forward.waypoints is not None and forward.scope is not None
            thread.untimed = forward if is_untimed and _pytorch.has_plain_calls() else None
        assert thread.forward is not None
        forward = thread.forward
        call = thread.calls[part] = Call(part, forward, _pytorch.next_node_number())
        if not part.is_block:
            return call
        forward.has_had_block = True
        self._uncalled.pop(part, None)
        phase = forward.phase if _pytorch.backward_pass_id() == _pytorch.NO_PASS else RECOMPUTE
        if may_be_untimed and self._streams.current(part.device) is forward.waypoints:
            call.waypoints = forward.waypoints
            forward.waypoints[part.name(phase)]()
            return call
        if may_be_untimed and forward.scope is not None:
            self._sampler.before_block(part.device)
        call.scope = self._streams.open_block(part.name(phase), part.device)
        return call

    def end_call(self, part: Part) -> None:
        thread = self.thread
        call = thread.calls.pop(part, None)
        if call is None:
            return
        if call.scope is not None:
            call.scope.end()
        elif call.waypoints is not None and call.forward.phase == RECOMPUTE:
            call.waypoints[part.name(BACKWARD)]()
        if not thread.calls:
            thread.forward = thread.untimed = None
            if call.forward is not self._held:
                self._finish(call.forward)
            elif not part.path:
                self.release_forward()

    def _watch_output(
        self, call: Call, module: torch.nn.Module, inputs: object, output: object
    ) -> None:
        if _pytorch.next_node_number() == call.first_node:
            return
        # A model's output may have a large cache, which is searched only as a last resort.
        nodes = made_since(call.first_node, [output], in_any_object=call.part.is_block)
        # A module that returns nothing new may have changed its inputs, or kept its result.
        nodes = nodes or made_since(call.first_node, [output, inputs, *vars(module).values()])
        if call.waypoints is not None:
            return self.backward.mark_at(nodes, call.part, call.waypoints)
        self.backward.watch(nodes, call)
        if call.scope is None or call.forward.phase != FORWARD:
            return
        if nodes:
            call.forward.expected[call] = _NOT_REACHED
        elif call.has_input_nodes or any(it.requires_grad for it in module.parameters()):
            call.forward.expected[call] = _NOT_FOUND

    def _join_or_begin(self, part: Part) -> ForwardPass:
        if _pytorch.backward_pass_id() != _pytorch.NO_PASS:
            return ForwardPass(RECOMPUTE, None, self._waypoints_if_untimed(part.device))
        if self._held is not None:
            return self._held
        forward = self._begin(part.device)
        # A step that calls the model's parts one by one still has a single forward pass.
        if part.path and self.steps.is_open and torch.is_grad_enabled() and not self._has_stamps:
            self._held = None if self.steps.is_capturing() else forward
        return forward

    def _begin(self, device: int) -> ForwardPass:
        steps = self.steps
        phase = steps.before_forward()
        self.passes += 1
        self._sampler = self._in_steps if steps.is_open else self._outside_steps
        if not steps.is_open or self._step_with_a_pass != steps.number:
            self._sampler.next_step()
        if steps.is_open:
            self._step_with_a_pass = steps.number
        forward = ForwardPass(
            phase, steps.open_phase(phase, device), self._waypoints_if_untimed(device)
        )
        self._open.add(forward)
        return forward

    def _waypoints_if_untimed(self, device: int) -> Waypoints | None:
        if self._sampler.is_timed or self._has_stamps or self.steps.is_capturing():
            return None
        return self._streams.current(device)

    def hold_forward(self) -> None:
        """Begin a forward pass that lasts until backward, the optimiser or the model's return."""
        self.release_forward()
        self._held = self._begin(self._device)

    def release_forward(self) -> None:
        held, self._held = self._held, None
        if held is not None:
            self._finish(held)

    def _finish(self, forward: ForwardPass) -> None:
        if forward.scope is None or forward not in self._open:
            return
        self._open.discard(forward)
        if forward.waypoints is not None:
            forward.waypoints[None]()
        forward.scope.end()
        if forward.waypoints is None:
            self._sampler.after_forward()
            if self._blocks and not forward.has_had_block and not self._has_stamps:
                self.profiler.count_missed(f"{forward.phase}/*", _NO_BLOCK)
        self.backward.expect(forward)
        self._after_pass(forward.phase)

    def _count_uncalled(self) -> None:
        for part, reference in list(self._uncalled.items()):
            module = reference()
            if module is not None and any(it.grad is not None for it in module.parameters()):
                self.profiler.count_missed(part.name(FORWARD), _NOT_CALLED)
                self.profiler.count_missed(part.name(BACKWARD), _NOT_CALLED)

    def _after_pass(self, phase: str) -> None:
        # If no block has been called, the forward pass has said so.
        if phase == BACKWARD and self._sampler.is_timed and len(self._uncalled) < self._blocks:
            self._count_uncalled()
        # Another thread may still be in the model, or the model may itself have called backward.
        if not self._open and not self._is_closed:
            self.steps.after_pass(phase)
