"""Models whose layers take known times, on a GPU or on PyTorch's CPU build and a simulated driver."""

import contextlib
import threading

import torch
from torch import nn

import cuda_event.torch
import driver
from cuda_event.torch import _device

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
# Without a GPU, there is no kernel to generate.
BACKEND = "inductor" if HAS_GPU else "aot_eager"
WIDTH = 8
HAS_STAMPS = torch.__version__ >= "2.10"


class _Simulated(threading.local):
    handle = 0


_simulated = _Simulated()
real_index_of = _device.index_of
if not HAS_GPU:
    _device.index_of = lambda _tensor: 0
    _device.current_index = lambda: 0
    _device.current_handle = lambda _device: _simulated.handle
    _device.current_stream = lambda _device: cuda_event.unchecked_stream(_simulated.handle)
    _device.is_capturing = lambda _device: False


@contextlib.contextmanager
def on_a_new_stream():
    if HAS_GPU:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            yield
    else:
        _simulated.handle = driver.Stream().raw.value
        yield
        _simulated.handle = 0


def current_stream():
    driver.start()
    return driver.Stream(_device.current_handle(0))


@torch.library.custom_op("test::spin", mutates_args=())
def spin(x: torch.Tensor, seconds: float) -> torch.Tensor:
    current_stream().spin(seconds)
    return x.clone()


def _remember(ctx, inputs, output):
    ctx.seconds = inputs[1]


spin.register_fake(lambda x, _seconds: torch.empty_like(x))
# The way back takes twice as long.
spin.register_autograd(
    lambda ctx, grad: (spin(grad, 2 * ctx.seconds), None), setup_context=_remember
)


class Spinning(nn.Linear):
    def __init__(self, seconds):
        super().__init__(WIDTH, WIDTH)
        self.seconds = seconds

    def forward(self, x):
        return super().forward(spin(x, self.seconds))


class Block(nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.attention, self.relu, self.mlp = Spinning(seconds), nn.ReLU(), Spinning(seconds)

    def forward(self, x):
        return x + self.mlp(self.relu(self.attention(x)))


def plainly(layer, x):
    return layer(x)


class Model(nn.Module):
    def __init__(self, seconds=0.0, layers=3, call=plainly):
        super().__init__()
        self.embed = nn.Embedding(10, WIDTH)
        self.layers = nn.ModuleList(Block(seconds) for _ in range(layers))
        self.head = nn.Linear(WIDTH, 10)
        self.call = call
        self.to(DEVICE)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = self.call(layer, x)
        return {"logits": self.head(x)}


PATHS = ["embed", "layers.0", "layers.1", "layers.2", "head"]


def tokens():
    return torch.arange(10, device=DEVICE)


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def train(model, optimizer=None, steps=1):
    for _ in range(steps):
        model(tokens())["logits"].sum().backward()
        if optimizer is not None:
            optimizer.step()
            optimizer.zero_grad()


def decode(model, steps):
    with torch.no_grad():
        for _ in range(steps):
            model(tokens())


def drain(profiler, missed=None):
    assert profiler.wait_for_stream_scopes(driver.PATIENCE)
    assert cuda_event.mark(current_stream(), device=0).wait(driver.PATIENCE)
    profile = profiler.drain()
    assert (profile.dropped, profile.pending, profile.error) == (0, 0, None)
    assert missed is None or profile.missed == missed
    return profile


def tree(profile, gaps=False):
    """Return each span's name and its parent's, in the order that they started."""
    names = {span.id: span.name for span in profile.spans}
    spans = [it for it in profile.spans if gaps or not it.name.startswith("between ")]
    return [(it.name, names.get(it.parent)) for it in sorted(spans, key=lambda it: it.id)]


def phases(profile):
    return [name for name, _ in tree(profile, gaps=True) if "/" not in name]


def counts(profile):
    return {row.name: row.count for row in profile.summary}


def row(profile, name):
    (found,) = [it for it in profile.summary if it.name == name]
    return found


def stalls(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if "] stall: " in line]


def shortest(profile, name):
    return min(span.duration for span in profile.spans if span.name == name)
