"""The package brings the `cuda-event` command."""

import subprocess
import sys
from pathlib import Path

import cuda_event


def test_it_runs_a_program_that_uses_this_package():
    script = """if True:
        import cuda_event, driver
        driver.start()
        stream = driver.Stream()
        with cuda_event.Timer(stream) as timer:
            stream.spin(0.05)
        print(cuda_event.mark(stream).wait(10), timer.wait_elapsed() >= 0.05)
    """
    command = Path(cuda_event.__file__).parents[1] / "bin/cuda-event"
    words = [command, "run", sys.executable, "-c", script]
    done = subprocess.run(words, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True True\n", "")
