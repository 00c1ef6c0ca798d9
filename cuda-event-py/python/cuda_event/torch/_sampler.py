"""Which steps have their blocks timed.

Timing a block takes the host about 70 µs. That is hidden while the device has work queued, and
otherwise it is added to the step.
"""

from .._native import Marker, mark
from . import _device

ALWAYS_TIMED = 10
PERIOD = 31
"""It is prime, so that what recurs every few steps is not always missed."""


class Sampler:
    def __init__(self) -> None:
        self.is_timed = True
        """Whether this step's blocks get spans."""
        self._steps = 0
        self._is_host_bound = self._times_next = False
        self._blocks = self._blocks_before = 0
        self._late_block: Marker | None = None

    def next_step(self) -> None:
        self._steps += 1
        self.is_timed = not self._is_host_bound or self._is_judged() or self._times_next
        self._times_next = False

    def time_next_step(self) -> None:
        self._times_next = True

    def before_block(self, device: int) -> None:
        """Call this for each timed block of a forward pass."""
        self._blocks += 1
        is_late = self._blocks == 1 + self._blocks_before * 3 // 4
        if is_late and self._is_judged() and not _device.is_capturing(device):
            self._late_block = mark(_device.current_stream(device), device=device)

    def after_forward(self) -> None:
        """The host is the limit if the device has reached the last quarter of the blocks."""
        marker, self._late_block = self._late_block, None
        if marker is not None:
            self._is_host_bound = marker.is_complete()
        if self._blocks:
            self._blocks_before, self._blocks = self._blocks, 0

    def _is_judged(self) -> bool:
        return self._steps >= ALWAYS_TIMED and (self._steps - ALWAYS_TIMED) % PERIOD == 0
