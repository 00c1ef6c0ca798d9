"""C programs to run under the command."""

import functools
import signal

import pytest
from building import LINK_DRIVER, build

# A shell starts background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return build("program", tmp_path_factory.mktemp("a program") / "program", *LINK_DRIVER)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the executable for a name in `programs`."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(lambda name: build(name, folder / name, *LINK_DRIVER))
