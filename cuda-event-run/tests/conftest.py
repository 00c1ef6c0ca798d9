"""C programs to run under the command."""

import functools
import os
import signal

import pytest
from building import HERE, LINK_DRIVER, build

# A shell starts background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The Python programs import their CUDA library from there.
_paths = [str(HERE / "programs/site-packages"), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _paths))


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return build("program", tmp_path_factory.mktemp("a program") / "program", *LINK_DRIVER)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the executable for a name in `programs`."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(lambda name: build(name, folder / name, *LINK_DRIVER))
