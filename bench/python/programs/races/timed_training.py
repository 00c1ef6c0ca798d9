"""Two short training loops. It adds their seconds, without the start, to the file that it is given."""

import sys
import time

import torch


def seconds_for(steps: int, width: int, batch: int) -> float:
    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    inputs = torch.randn(batch, 128, width).pin_memory()
    for step in range(steps + 1):
        # The first step loads the kernels.
        if step == 1:
            began = time.perf_counter()
        loss = model(inputs.cuda(non_blocking=True)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        assert loss.isfinite().item()
    return time.perf_counter() - began


with open(sys.argv[1], "a") as results:
    print(seconds_for(200, 128, 1), seconds_for(50, 1024, 16), file=results)
