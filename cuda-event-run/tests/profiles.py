"""Runs programs under `cuda-event profile`, and reads what it prints and writes."""

import re
import sys

import reports
from building import HERE
from commands import COMMAND, plainly

GAPS = HERE / "programs/gaps.py"
DEFAULT_FOLDER = "cuda-event-profile"


def gaps(scenario):
    return [sys.executable, "-B", str(GAPS), *scenario.split()]


def marked(mark):
    return reports.marked(mark, GAPS)


def profile(folder, words, *options, status=0):
    """Return the screen. The command starts in `folder`."""
    done = plainly(COMMAND, "profile", *options, "--", *words, cwd=folder)
    assert done.returncode == status, done.stdout + done.stderr
    print(done.stderr)
    return done.stderr


def headline(screen):
    """Return the idle share in percent, and the seconds."""
    return tuple(map(float, re.search(r"idle for (\S+)% of (\S+) s", screen).groups()))


def table(screen, title):
    """Return each row's share and its first line of text."""
    (part,) = (part for part in screen.split("\n\n") if part.startswith(title))
    return [(float(share), text) for share, text in re.findall(r"^ +(\S+)%  (.*)", part, re.M)]


def seconds(folder, root, text=""):
    """Return the time of the folded stacks that start with this root, and hold this text."""
    lines = (folder / "stacks.folded").read_text().splitlines()
    assert lines and all(re.fullmatch(r"(idle|busy);.* \d+", line) for line in lines)
    chosen = (line for line in lines if line.startswith(root) and text in line)
    return sum(int(line.rsplit(" ", 1)[1]) for line in chosen) / 1e6
