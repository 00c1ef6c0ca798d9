"""The one exception type."""


class Error(RuntimeError):
    """A call failed. The text gives the cause and, where known, the cure.

    Attributes:
        kind: The category, such as "NoDriver" or "DeviceFault".
        call: The call that failed: the driver's, or ours if we refused first.
        code: The driver's `CUresult`, if the error came from the driver.
    """

    __module__ = "cuda_event"

    def __init__(self, text: str, kind: str, call: str, code: int | None) -> None:
        # Pickling rebuilds an exception from its `args`, so they must all be there.
        super().__init__(text, kind, call, code)
        self.kind = kind
        self.call = call
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])
