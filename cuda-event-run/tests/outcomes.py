"""Reads what the programs in `programs` print."""

import pytest
from commands import IS_SIMULATED, output, plainly

simulated_only = pytest.mark.skipif(not IS_SIMULATED, reason="it needs the simulated driver")


def plain_output(*words, **options):
    """Return what a program printed without the command. It must end cleanly and silently."""
    done = plainly(*words, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def same_output(*words):
    """Return what a program printed, which must not depend on the command."""
    expected = plain_output(*words)
    assert output(*words) == expected
    return expected


def has_spun(usage):
    """A spin sleeps only when it meets a lock, and a cheap wait does so hundreds of times."""
    return int(usage.split()[1]) < 100


def is_cheap(usage):
    """Read a line of `print_usage_since`. A busy host can give a spin a small share too."""
    share, sleeps = usage.split()
    return float(share) < 0.5 and int(sleeps) > 0
