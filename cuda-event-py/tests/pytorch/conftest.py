import pytest

import cuda_event
from cuda_event.torch import _sampler
from driver import PATIENCE


@pytest.fixture
def bound_by_the_host(monkeypatch):
    """Have the device keep up with the launches, however busy this machine is."""

    def mark_and_wait(stream, device):
        marker = cuda_event.mark(stream, device=device)
        assert marker.wait(PATIENCE)
        return marker

    monkeypatch.setattr(_sampler, "mark", mark_and_wait)
