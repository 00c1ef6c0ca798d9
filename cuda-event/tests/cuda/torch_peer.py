"""Waits for our event on the device, and exports one of its own behind that wait."""

import json
import sys

import torch

stream = torch.cuda.Stream()
ours = torch.cuda.Event.from_ipc_handle(0, bytes(json.loads(input())))
print("says complete:", ours.query())
theirs = torch.cuda.Event(interprocess=True)
handle = theirs.ipc_handle()
stream.wait_event(ours)
theirs.record(stream)
print("says", list(handle))
for _ in sys.stdin:
    print("says complete:", ours.query())
