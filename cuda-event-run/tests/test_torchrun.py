"""Verdicts under torchrun, where the ranks wait for each other on the host, through gloo."""

import importlib.util
import os
import sys

import pytest
from building import HERE
from commands import run
from jobs import culprits
from outcomes import simulated_only
from reports import marked

PROGRAM = HERE / "programs/pytorch_rank.py"
pytestmark = [
    simulated_only,
    pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch"),
]


def test_each_way_of_waiting_for_peers_is_told_from_a_stuck_loader():
    torchrun = [sys.executable, "-B", "-m", "torch.distributed.run", "--nproc-per-node=5"]
    # The host's name may not resolve.
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    words = ["--silence=5", "--abort", "--", *torchrun, *meeting, PROGRAM, "host", 2]
    text = run(*words, env=os.environ | {"OMP_NUM_THREADS": "1"}).stderr
    assert culprits(text) == [2] and marked("loader", PROGRAM) in text, text
    assert text.count("waiting for other ranks on the host") == 4, text
