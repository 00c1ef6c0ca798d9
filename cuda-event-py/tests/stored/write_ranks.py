"""Pickles the ranks of a small job, beside what they print.

Run it once for each new format, from the tests' folder, with PyTorch:
PYTHONPATH=pytorch python -m stored.write_ranks NAME
"""

import pickle
import sys
import tempfile
from pathlib import Path

from launch import launch

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        ranks = launch(Path(folder), "gloo", 2, "pipeline")["pipeline"]
    here, name = Path(__file__).parent, sys.argv[1]
    (here / f"{name}.pickle").write_bytes(pickle.dumps(ranks))
    (here / f"{name}.txt").write_text(f"{ranks}\n{len(ranks.records())} records\n")
