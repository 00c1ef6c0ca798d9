"""One rank of a job in which rank 1 is slow. Rank 0 pickles what it gathers.

Usage: torchrun ... slow_rank.py BACKEND FOLDER JOB...
"""

import contextlib
import io
import os
import pickle
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import cuda_event.torch
import manual
from models import DEVICE, WIDTH, Block, Model, current_stream, drain, sgd, train

SLOW = 0.05


def data_parallel(model, steps=7, load=lambda: None):
    optimizer = sgd(model)
    profiler = cuda_event.torch.instrument(model, optimizer)
    for _ in range(steps):
        load()
        train(model, optimizer)
    with cuda_event.torch.scope(profiler, "many arguments", **dict.fromkeys("abcdefghi", 1)):
        pass
    return profiler


def with_a_slow_layer():
    model = Model(0.001)
    if dist.get_rank() == 1:
        model.layers[2].mlp.seconds = SLOW
    return model


def ddp():
    return data_parallel(nn.parallel.DistributedDataParallel(with_a_slow_layer()))


def loader():
    model = nn.parallel.DistributedDataParallel(Model(0.001))
    return data_parallel(model, load=lambda: time.sleep(3 * SLOW * (dist.get_rank() == 1)))


def fsdp():
    model, mesh = with_a_slow_layer(), init_device_mesh(DEVICE, (dist.get_world_size(),))
    for module in (*model.layers, model):
        fully_shard(module, mesh=mesh)
    return data_parallel(model)


class Stage(nn.Module):
    """Its blocks have their numbers in the whole model, and it receives its own input."""

    def __init__(self, rank):
        super().__init__()
        blocks = {str(2 * rank + it): Block(SLOW / 2 if rank == 1 else 0.001) for it in range(2)}
        self.layers, self.rank = nn.ModuleDict(blocks).to(DEVICE), rank

    def forward(self, x):
        if self.rank > 0:
            dist.recv(x.detach(), self.rank - 1)
        for layer in self.layers.values():
            x = layer(x)
        return x


def pipeline():
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    stage = Stage(rank)
    optimizer = sgd(stage)
    profiler = cuda_event.torch.instrument(stage, optimizer)
    for _ in range(5):
        x = torch.ones(WIDTH, device=DEVICE, requires_grad=True)
        y, gradient = stage(x), torch.ones(WIDTH, device=DEVICE)
        if rank < last:
            dist.send(y.detach(), rank + 1)
            dist.recv(gradient, rank + 1)
        y.backward(gradient)
        if rank > 0:
            dist.send(x.grad, rank - 1)
        optimizer.step()
    return profiler


def from_the_manual():
    profiler = ddp()
    profiler.remove()
    profiler.wait_for_stream_scopes()
    compare_ranks = manual.run_python("docs/pytorch.md", defining="compare_ranks")["compare_ranks"]
    os.chdir(folder)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compare_ranks(profiler)
    return printed.getvalue(), os.listdir()


def trainer():
    from jobs import llama, logged, transformers_trainer

    model = llama(seconds=SLOW if dist.get_rank() == 1 else 0.001)
    job = transformers_trainer(model, folder, max_steps=6, logging_steps=6)
    job.train()
    return logged(job.state.log_history, "cuda_event/straggler")


def lightning():
    from jobs import InParts, batches, lightning_trainer, logged

    model = InParts(seconds=SLOW if dist.get_rank() == 1 else 0.001)
    job, logs = lightning_trainer(max_steps=6, log_every_n_steps=6, ranks=dist.get_world_size())
    job.fit(model, batches())
    return logged(logs, "cuda_event/straggler")


if __name__ == "__main__":
    backend, folder, *jobs = sys.argv[1:]
    # All ranks share one GPU, which NCCL allows between hosts.
    os.environ.update(LOCAL_RANK="0", NCCL_HOSTID=f"host{os.environ['RANK']}")
    current_stream()
    dist.init_process_group(backend)
    for job in jobs:
        found = globals()[job]()
        if isinstance(found, cuda_event.Profiler):
            found.remove()
            found = cuda_event.torch.gather(drain(found, missed={}))
        if dist.get_rank() == 0:
            Path(folder, job).write_bytes(pickle.dumps(found))
    dist.barrier()
    current_stream()
    # Destroying a group of gloo's can deadlock: it keeps the GIL while it waits for its threads,
    # which need that to free their tensors.
    os._exit(0)
