"""The flags that an event is created with."""

import enum


class EventFlags(enum.IntFlag):
    """How an `Event` behaves. The bits are the driver's, the runtime's and OpenCV's."""

    DEFAULT = 0
    """Timed, with prompt waits."""
    BLOCKING_SYNC = 1
    """Waits only sleep, so they use the least CPU and end later."""
    DISABLE_TIMING = 2
    """No timestamp, which makes recording several times cheaper."""
    INTERPROCESS = 4
    """Can be shared with other processes. Needs `DISABLE_TIMING`."""
