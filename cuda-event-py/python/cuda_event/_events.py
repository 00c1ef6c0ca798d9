"""What counts as another library's event."""

from typing import Any

from ._errors import Error


def read_event(event: Any) -> tuple[int, object, bool]:  # noqa: ANN401
    """Return the event's handle, its device if it names one, and whether it can be closed."""
    classes = {(it.__module__.partition(".")[0], it.__name__) for it in type(event).__mro__}
    if ("torch", "_CudaEventBase") in classes:
        found = event.cuda_event, event.device, False
    elif ("cupy", "Event") in classes:
        found = event.ptr, None, False
    elif ("cuda", "Event") in classes:
        found = int(event.handle or 0), event.device if event.handle else None, True
    else:
        raise TypeError(
            f"expected a torch.cuda.Event, or an Event of CuPy or cuda.core, not {type(event)}"
        )
    if not found[0]:
        advice = "the event has not been recorded yet, or has been closed; record it first"
        raise Error(f"wrap failed: {advice}", "Unrecorded", "wrap", None)
    return found
