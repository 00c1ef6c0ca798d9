"""Two ranks of DDP on one GPU, whose NCCL kernels wait for each other. It starts the second."""

import os
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    rank, store = (1, sys.argv[1]) if sys.argv[1:] else (0, f"file://{folder}/store")
    # NCCL takes two ranks on one GPU only if they seem to be on two hosts.
    os.environ.update(RANK=str(rank), NCCL_HOSTID=f"host{rank}", NCCL_SOCKET_IFNAME="lo")
    second = subprocess.Popen([sys.executable, __file__, store]) if rank == 0 else None

    import torch

    torch.distributed.init_process_group("nccl", init_method=store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1, device="cuda"))
    for step in range(8):
        model.zero_grad()
        model(torch.full((1, 64), float(step + 2 * rank), device="cuda")).sum().backward()
        assert model.module.weight.grad.mean().item() == step + 1
    torch.distributed.destroy_process_group()
    sys.exit(second.wait() if second else 0)
