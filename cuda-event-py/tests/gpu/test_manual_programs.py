"""The manual's programs that use PyTorch or CuPy. These need a GPU."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cuda_event
import manual

ANSWERS = {
    "serve.py": "steps a second",
    "bad_token.py": "bad_token.py:9 in score",
    "slow_batches.py": "slow_batches.py:11 in make_batch: host code",
    "missing_wait.py": "missing_wait.py:11 in <module>",
}


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_python("docs/python.md")
    assert (tmp_path / "trace.json").stat().st_size > 0


def test_the_pytorch_page_runs(capsys):
    manual.run_python("docs/pytorch.md")
    table = capsys.readouterr().out
    assert all(name in table for name in ["make a batch", "forward/", "backward/", "optimizer"])


def test_the_readme_times_a_kernel(capsys):
    manual.run_python("README.md")
    assert re.search(r"µs cold .* warm; .* as a graph", capsys.readouterr().out)


def commands():
    """Return each command in the README, with the output that it shows."""
    text = "".join(manual.blocks("README.md", "console"))
    return [it.split("\n", 1) for it in re.split(r"^\$ ", text, flags=re.M)[1:]]


@pytest.mark.parametrize(("command", "shown"), commands(), ids=[it[0] for it in commands()])
def test_the_readmes_commands_name_the_lines_that_it_shows(command, shown, tmp_path):
    shutil.copytree(manual.ROOT / "cuda-event-py/examples", tmp_path, dirs_exist_ok=True)
    ours = Path(cuda_event.__file__).parents[1] / "bin/cuda-event"
    words = [{"python": sys.executable, "cuda-event": ours}.get(it, it) for it in command.split()]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    said = done.stdout + done.stderr
    own_lines = re.findall(rf"{words[-1]}:\d+ in [\w<>]+", shown)
    assert all(it in said for it in [ANSWERS[words[-1]], *own_lines]), said
