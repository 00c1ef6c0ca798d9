"""Runs `programs/troubles.py`, and reads reports."""

import re
import sys

from building import HERE
from commands import run

TROUBLES = HERE / "programs/troubles.py"


def trouble(scenario, *options, **more):
    """The program starts in `programs` unless told otherwise, so its paths are bare names."""
    words = [*options, "--", sys.executable, "-B", TROUBLES, *scenario.split()]
    return run(*words, **{"cwd": TROUBLES.parent, **more})


def marked(mark, program=TROUBLES):
    """Return the start of the frame for the line that ends with this comment."""
    lines = program.read_text().splitlines()
    (number,) = (at for at, line in enumerate(lines, 1) if line.endswith(f"  # {mark}"))
    return f"{program.name}:{number} in "


def launches(report):
    """Return the program's own innermost frame, for each launch that a report names."""
    return re.findall(r"launched from (?:.*/)?(\S+:\d+ in )", report)
