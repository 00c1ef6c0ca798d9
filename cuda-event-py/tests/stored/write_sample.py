"""Pickles a profile with the installed release, beside the answers that the release gave for it.

Run it once for each new format, from the tests' folder: python -m stored.write_sample NAME
"""

import json
import pickle
import sys
import tempfile
import threading
from pathlib import Path

import cuda_event
import driver
from helpers import eventually

ODD = 'say "hi"\\\n\x1b[2J\u202e<b>é😀\nbusy  1.0%  x'
PERCENTS = [-1, *range(101), 99.9, 1000]
FIELDS = ["name", "track", "id", "parent", "args", "start", "duration", "is_replayed"]


def answers(profile):
    """Return all that can be asked of a profile, as JSON would give it back."""
    with tempfile.TemporaryDirectory() as folder:
        profile.write_chrome_trace(path := Path(folder, "trace.json"))
        trace = json.loads(path.read_bytes())
    error = profile.error
    return {
        "spans": [[getattr(span, field) for field in FIELDS] for span in profile.spans],
        "summary": [
            [row.name, row.on_device, row.count, row.total, [*map(row.percentile, PERCENTS)]]
            for row in profile.summary
        ],
        "counts": [profile.dropped, profile.pending],
        "error": error and [str(error), error.kind, error.call, error.code],
        "trace": trace,
        "host_bound": [span.host_bound for span in profile.spans],
        "rows": [[it.host_bound, it.host_mean, it.is_sampled, it.missed] for it in profile.summary],
        "missed": [[*key, count] for key, count in profile.missed.items()],
    }


def rich_profile():
    profiler, stream, side = cuda_event.Profiler(capacity=40), driver.Stream(), driver.Stream()
    track, other = profiler.track("compute", stream), profiler.track(ODD, side)
    with stream.capturing() as replay, track.scope("graph"), track.scope("node", size=3):
        stream.spin(0.0002)
    for step in range(30):
        with profiler.host_scope("request", user=ODD), track.scope("step", step=step, name="mine"):
            for layer in range(2):
                with track.scope(f"layer.{layer}") as scope:
                    scope.mark_sampled()
                    stream.spin(0.0001 * (step % 7))
        profiler.wait_for_stream_scopes()
    profiler.count_missed("layer.0", ODD)
    profiler.explain_if_empty(ODD)
    for _ in range(2):
        replay()
    with other.scope(ODD, long="é" * 200), profiler.host_scope("x" * 300):
        side.spin(0.001)
    worker = threading.Thread(target=lambda: profiler.host_scope("elsewhere").__enter__())
    worker.start()
    worker.join()
    with stream.capturing():
        (unended := track.scope("leaves its capture")).__enter__()
    del unended
    cuda_event.mark(stream).wait()
    profiler.wait_for_stream_scopes()
    with track.scope("epoch", number=ODD), track.scope("stuck"), stream.held():
        with track.scope("queued"):
            eventually(lambda: len(profiler.running()) == 2)
        running = profiler.snapshot()
    stream.fault(after=0.2)
    eventually(lambda: profiler.snapshot().error)
    return running, profiler.drain()


if __name__ == "__main__":
    driver.start()
    stem = Path(__file__).with_name(sys.argv[1])
    profiles = rich_profile()
    stem.with_suffix(".pickle").write_bytes(pickle.dumps(profiles))
    last = pickle.loads(pickle.dumps(profiles[-1]))
    parts = last.summary, last.spans, last.error
    stem.with_name(f"{stem.name}-parts.pickle").write_bytes(pickle.dumps(parts))
    given = [answers(it) | {"table": str(it)} for it in profiles]
    stem.with_suffix(".json").write_text(json.dumps(given) + "\n")
