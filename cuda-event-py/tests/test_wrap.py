"""Other libraries' events, as stand-ins with their classes' names. gpu/ has the real ones."""

import asyncio
import weakref

import pytest

import driver
from cuda_event import wrap
from driver import PATIENCE
from helpers import eventually, raises


def their_event(module, name, **members):
    return type(name, (), {"__module__": module, "device": 0, **members})()


def test_a_wait_means_the_latest_record_and_keeps_the_event(stream):
    handle = driver.create("cuEventCreate", 2)
    theirs = their_event("cupy.cuda.stream", "Event", ptr=handle.value)
    kept, ours = weakref.ref(theirs), wrap(theirs)
    del theirs

    async def finish(work):
        await work

    for _ in range(2):
        with stream.held():
            driver.call("cuEventRecord", handle, stream.raw)
            assert not ours.wait(0.01)
        asyncio.run(asyncio.wait_for(finish(ours), PATIENCE))
    assert kept() is not None
    del ours
    eventually(lambda: kept() is None)
    driver.call("cuEventDestroy_v2", handle)


def test_an_event_that_can_be_closed_is_not_used_after_the_call(stream):
    handle, stale = driver.create("cuEventCreate", 2), driver.stale_handles()
    with stream.held():
        driver.call("cuEventRecord", handle, stream.raw)
        ours = wrap(their_event("cuda.core._event", "Event", handle=handle.value))
        driver.call("cuEventDestroy_v2", handle)
        assert not ours.wait(0.01)
    assert ours.wait(PATIENCE) and driver.stale_handles() == stale


def test_anything_else_is_refused(stream):
    with raises("Unrecorded", "record it first"):
        wrap(their_event("torch._C", "_CudaEventBase", cuda_event=0))
    for other in [stream, 7, their_event("threading", "Event", ptr=7)]:
        with pytest.raises(TypeError, match="torch.cuda.Event"):
            wrap(other)
