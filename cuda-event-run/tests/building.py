"""Builds the C programs in `programs`."""

import subprocess
from pathlib import Path

from commands import driver_file

HERE = Path(__file__).parent
LINK_DRIVER = [f"-L{driver_file().parent}", "-l:libcuda.so.1"]
SHARED = ["-shared", "-fPIC"]


def compiler_words(name, built, *flags):
    ptx = f'-DPTX_FILE="{HERE / "programs/kernels.ptx"}"'
    source = HERE / "programs" / f"{name}.c"
    return ["cc", "-Wall", "-Werror", "-pthread", ptx, source, "-o", built, *flags, "-ldl"]


def build(name, built, *flags):
    subprocess.run(compiler_words(name, built, *flags), check=True)
    return built
