"""Many ranks, under torchrun. They use gloo, since NCCL refuses two ranks on one GPU."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import cuda_event
from cuda_event.torch import Ranks

HERE = Path(__file__).parent


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_the_slow_rank_is_named(wrapper, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    # Each pytest worker needs a port of its own, and the host's name may not resolve.
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    path = os.pathsep.join([str(HERE.parent), *sys.path])
    done = subprocess.run(
        [*torchrun, *meeting, HERE / "slow_rank.py", wrapper, tmp_path],
        env=os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["straggler"] == 1, found["table"]
    assert "straggler: rank 1" in found["table"]
    marks = {(row["name"], row["collectives"]) for row in found["records"]}
    assert {("backward", "yes"), ("forward/layers.2", "no"), ("many arguments", "no")} <= marks
    assert ("backward", "no") not in marks
    assert {row["rank"] for row in found["records"]} == {0, 1}
    trace = (tmp_path / "trace.json").read_text()
    assert "rank 0: " in trace and "rank 1: " in trace


def test_ranks_with_nothing_to_judge_name_no_straggler():
    ranks = Ranks({rank: cuda_event.Profiler().drain() for rank in range(2)})
    assert ranks.straggler is None
    assert "no rank can be judged" in str(ranks)
