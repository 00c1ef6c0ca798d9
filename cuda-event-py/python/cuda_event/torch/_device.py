"""Everything that is asked of PyTorch's CUDA runtime. Tests without a GPU replace these."""

import torch

from .. import _pytorch
from .._streams import StreamLike


def index_of(tensor: torch.Tensor) -> int | None:
    """Return the number of the GPU that the tensor is on, if it is on one."""
    return tensor.device.index if tensor.is_cuda else None


def current_index() -> int:
    return int(torch.cuda.current_device())


def current_handle(device: int) -> int:
    """Return the current stream's handle, which is far quicker than making its object."""
    return _pytorch.stream_handle_reader()(device)


def current_stream(device: int) -> StreamLike:
    stream: StreamLike = torch.cuda.current_stream(device)
    return stream


def is_capturing() -> bool:
    return bool(torch.cuda.is_current_stream_capturing())
