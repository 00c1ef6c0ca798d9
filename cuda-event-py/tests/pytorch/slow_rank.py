"""One rank of a job in which rank 1 is slow. Rank 0 writes what it gathers to a folder."""

import gc
import json
import sys
from pathlib import Path

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import cuda_event.torch
from models import DEVICE, Model, current_stream, drain, sgd, train


def main(wrapper, folder):
    current_stream()
    torch.distributed.init_process_group("gloo")
    model = Model(0.001)
    if torch.distributed.get_rank() == 1:
        model.layers[2].mlp.seconds = 0.03
    if wrapper == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    else:
        mesh = init_device_mesh(DEVICE, (torch.distributed.get_world_size(),))
        for module in (*model.layers, model):
            fully_shard(module, mesh=mesh)
    optimizer = sgd(model)
    profiler = cuda_event.torch.instrument(model, optimizer)
    train(model, optimizer, steps=7)
    with cuda_event.torch.scope(profiler, "many arguments", **dict.fromkeys("abcdefghi", 1)):
        pass
    ranks = cuda_event.torch.gather(drain(profiler))
    if ranks is not None:
        ranks.write_chrome_trace(folder / "trace.json")
        found = {"straggler": ranks.straggler, "table": str(ranks), "records": ranks.records()}
        (folder / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
    # DDP must not be the last to hold the group. It would keep the GIL while it waits for gloo's
    # threads, which need that to free their tensors.
    gc.collect()
    torch.distributed.destroy_process_group()
