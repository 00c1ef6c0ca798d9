"""PyTorch as people use it."""

import itertools
import random
import warnings
from collections.abc import Callable

import serving
import torch
import transformers

warnings.simplefilter("ignore", UserWarning)
serving.set_blocking_flag_if_asked()
torch.manual_seed(0)
torch.set_default_device("cuda")
# These are small enough that the card is not throttled, which would blur the comparison.
weights = torch.randn(4096, 4096) / 64
rows = torch.randn(8, 4096)
square = torch.randn(2048, 2048) / 45


def layers(count: int) -> torch.Tensor:
    hidden = rows
    for _ in range(count):
        hidden = torch.tanh(hidden @ weights)
    return hidden


def replayed(count: int, wait: Callable[[torch.Tensor], object]) -> serving.Step:
    layers(count)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = layers(count).sum()

    def step() -> Callable[[], object]:
        graph.replay()
        return lambda: wait(output)

    return step


def after_new_event(_output: torch.Tensor) -> None:
    event = torch.cuda.Event()
    event.record()
    event.synchronize()


def six_graphs() -> serving.Step:
    graphs = [replayed(count, torch.Tensor.item) for count in [24, 32, 48, 64, 80, 96]]

    def step() -> Callable[[], object]:
        # Every step has the same work, so that speeds can be compared.
        first, *rest = chooser.sample(graphs, len(graphs))
        wait = first()
        return lambda: [wait(), *(graph()() for graph in rest)]

    chooser = random.Random(1)
    return step


def products(matrix: torch.Tensor) -> torch.Tensor:
    for _ in range(8):
        matrix = torch.tanh(matrix @ square) * 2 - 0.1
    return matrix.sum()


def llama(width: int) -> torch.nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=1000,
        hidden_size=width,
        intermediate_size=3 * width,
        num_hidden_layers=2,
        num_attention_heads=8,
    )
    return transformers.LlamaForCausalLM(config)


def training(width: int, batch: int) -> serving.Step:
    model, tokens = llama(width), torch.randint(1000, (batch, 256))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> Callable[[], object]:
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return lambda: loss.item()

    return step


def generating() -> serving.Step:
    model, prompt = llama(512).eval(), torch.randint(1000, (1, 16))
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(prompt, **options).tolist


def reduced() -> Callable[[], object]:
    total = products(square)
    torch.distributed.all_reduce(total)
    return lambda: total.item()


def profiled() -> Callable[[], object]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        products(square).item()
    names = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert names
    return lambda: [(name, len(list(same))) for name, same in itertools.groupby(sorted(names))]


store = torch.distributed.HashStore()
torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
compiled = torch.compile(products, options={"compile_threads": 1})
compiled(square)
# This starts autograd's thread, before the main one is given a single core.
torch.ones(1, requires_grad=True).neg().backward()
serving.serve(
    {
        "a short graph, item()": replayed(24, torch.Tensor.item),
        "a graph, item()": replayed(72, torch.Tensor.item),
        "a graph, cpu()": replayed(72, lambda output: output.cpu().item()),
        "a graph, synchronize()": replayed(72, lambda _: torch.cuda.synchronize()),
        "a graph, a new Event": replayed(72, after_new_event),
        "six graphs in a random order": six_graphs(),
        "eager": lambda: products(square).item,
        "torch.compile": lambda: compiled(square).item,
        "NCCL": reduced,
        "training": training(1024, 16),
        "full queue: eager": lambda: products(square).item,
        "launches: training": training(128, 1),
        "launches: generate": generating(),
        "launches: one tiny operation, item()": lambda: rows[0, 0].neg().item,
        "output: under torch.profiler": profiled,
    }
)
torch.distributed.destroy_process_group()
