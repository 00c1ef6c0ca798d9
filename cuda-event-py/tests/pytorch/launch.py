"""Runs slow_rank.py under torchrun."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def launch(folder, backend, ranks, *jobs):
    """Return what rank 0 found in each job."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    # Each pytest worker needs a port of its own, and the host's name may not resolve.
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    path = os.pathsep.join([str(HERE.parent), *sys.path])
    sockets = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*torchrun, *meeting, HERE / "slow_rank.py", backend, folder, *jobs],
        env=os.environ | sockets | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return {job: pickle.loads((folder / job).read_bytes()) for job in jobs}
