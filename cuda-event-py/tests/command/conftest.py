"""The command as the wheel installed it, and C programs to run under it."""

import functools
import subprocess
from pathlib import Path

import pytest
from building import LINK_DRIVER, build
from commands import driver_file


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    here = Path(__file__).parent
    built = tmp_path_factory.mktemp("a program") / "program"
    ptx = f'-DPTX_FILE="{here.parent / "kernels.ptx"}"'
    driver = [f"-L{driver_file().parent}", "-l:libcuda.so.1"]
    flags = ["-Wall", "-Werror", "-pthread", ptx]
    subprocess.run(["cc", *flags, here / "program.c", "-o", built, *driver], check=True)
    return built


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Gives the executable for a name in `programs`."""
    folder = tmp_path_factory.mktemp("programs")
    return functools.cache(lambda name: build(name, folder / name, *LINK_DRIVER))
