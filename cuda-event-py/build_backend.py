"""maturin's build backend, with the `cuda-event` command among the wheel's scripts.

maturin builds a module or a program, but not both. The command is no Python entry point, because
the interpreter would change the signals and the environment that the user's program inherits.
"""

import argparse
import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import *  # noqa: F403

# maturin packs the folder of this name, if there is one.
DATA = Path("cuda_event._native.data")


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    command = build_command(maturin.get_maturin_pep517_args(config_settings))
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(command, DATA / "scripts")
        return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    finally:
        shutil.rmtree(DATA)


def build_command(maturin_arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    chosen, _ = parser.parse_known_args(maturin_arguments)
    flags = [f"--{flag}={value}" for flag, value in vars(chosen).items() if value]
    cargo = [os.environ.get("CARGO", "cargo"), "build", "--package=cuda-event-run", *flags]
    output = subprocess.check_output([*cargo, "--message-format=json-render-diagnostics"])
    programs = (json.loads(line).get("executable") for line in output.splitlines())
    return str(next(filter(None, programs)))
