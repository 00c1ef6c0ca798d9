"""Reads the manual's code blocks."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run_python(page, defining=None):
    """Run the page's blocks in turn, or just the one that defines a function. Return their names."""
    chosen = [it for it in blocks(page, "python") if not defining or f"def {defining}(" in it]
    assert chosen
    names = {}
    exec("\n".join(chosen), names)
    return names
