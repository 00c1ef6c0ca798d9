"""Everything that is asked of PyTorch's CUDA runtime. Tests without a GPU replace these."""

from collections.abc import Callable

import torch

from .. import _pytorch
from .._streams import StreamLike


def index_of(tensor: torch.Tensor) -> int | None:
    """Return the number of the GPU that the tensor is on, if it is on one."""
    return tensor.device.index if tensor.is_cuda else None


def current_index() -> int:
    return int(torch.cuda.current_device())


current_handle = _pytorch.stream_handle_reader()


def current_stream(device: int) -> StreamLike:
    stream: StreamLike = torch.cuda.current_stream(device)
    return stream


def is_capturing(device: int) -> bool:
    """Return whether the current stream of that device is being captured."""
    # The default stream cannot be, and this is the quicker question.
    if not current_handle(device):
        return False
    with torch.cuda.device(device):
        return bool(torch.cuda.is_current_stream_capturing())


def before_capture_ends(action: Callable[[], None]) -> None:
    """Call `action` as the last thing in this capture. PyTorch has no hook for that."""
    graphs = torch.cuda.CUDAGraph
    end = graphs.capture_end

    def act_and_end(graph: object) -> None:
        graphs.capture_end = end
        try:
            action()
        finally:
            graphs.capture_end(graph)

    graphs.capture_end = act_and_end
