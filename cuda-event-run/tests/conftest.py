"""The command as the wheel installed it, and C programs to run under it."""

import functools

import pytest
from building import LINK_DRIVER, build


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return build("program", tmp_path_factory.mktemp("a program") / "program", *LINK_DRIVER)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the executable for a name in `programs`."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(lambda name: build(name, folder / name, *LINK_DRIVER))
