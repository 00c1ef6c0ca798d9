"""The command as the wheel installed it, and a C program to run under it."""

import subprocess
from pathlib import Path

import pytest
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


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "a cache"
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder / "cuda-event"
