"""The time that `cuda-event explain` takes for a large job, from copies of a real answer."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from lines import verdict

SAMPLE = Path(__file__).parents[2] / "cuda-event-run/tests/samples/reports-format-1/stuck_kernel"
RANKS = 16_384
# PyTorch's stacks are about this deep, which is what makes an answer large.
FRAME = {"path": "/env/lib/python3.12/site-packages/torch/nn/modules/module.py", "line": 1790}
FRAMES = [FRAME | {"function": "_call_impl"}] * 50


def deepened(fields: dict[str, object]) -> dict[str, object]:
    stack = fields.get("stack")
    return fields | {"stack": stack + FRAMES} if isinstance(stack, list) else fields


def explain(command: str, size: int) -> tuple[float, str]:
    texts = [(SAMPLE / f"rank-{rank}.json").read_text() for rank in [0, 2]]
    waiting, stuck = (json.loads(text, object_hook=deepened) for text in texts)
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(size):
            answer = stuck if rank == size // 3 else waiting
            answer["content"] |= {"rank": rank, "size": size}
            Path(folder, f"rank-{rank}.json").write_text(json.dumps(answer, separators=(",", ":")))
        began = time.monotonic()
        text = subprocess.check_output([command, "explain", folder], text=True)
        return time.monotonic() - began, text


def large_job(command: str) -> None:
    (quarter, _), (whole, text) = explain(command, RANKS // 4), explain(command, RANKS)
    is_right = f"\nculprit: rank {RANKS // 3} " in text
    met = is_right and whole < 10 and len(text.encode()) < 8000 and whole < 6 * quarter
    target = f"explain, {RANKS:,} ranks: the culprit in under 10 s and 8 KB, in linear time"
    figure = f"{whole:.2f} s, {len(text.encode())} bytes"
    verdict(met, target, figure, f"{quarter:.2f} s for a quarter of them")
