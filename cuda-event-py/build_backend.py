"""maturin's build backend, with the `cuda-event` command added to the wheel.

maturin packs a module or a program, but not both. The command is no Python entry point, because the
interpreter would change the signals and the environment that the user's program inherits.
"""

import argparse
import base64
import hashlib
import json
import os
import stat
import subprocess
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import *  # noqa: F403


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    name = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    chosen, _ = parser.parse_known_args(maturin.get_maturin_pep517_args(config_settings))
    flags = [f"--{flag}={value}" for flag, value in vars(chosen).items() if value]
    add_scripts(Path(wheel_directory, name), build_command(flags))
    return name


def build_command(flags: list[str]) -> list[Path]:
    """Return the command, and the library that it needs beside it."""
    cargo = [os.environ.get("CARGO", "cargo"), "build", "--package=cuda-event-run", *flags]
    output = subprocess.check_output([*cargo, "--message-format=json-render-diagnostics"])
    programs = (json.loads(line).get("executable") for line in output.splitlines())
    command = Path(next(filter(None, programs)))
    return [command, command.with_name("libcuda_event_run.so")]


def add_scripts(wheel: Path, files: list[Path]) -> None:
    with zipfile.ZipFile(wheel) as old:
        entries = [(entry, old.read(entry)) for entry in old.infolist()]
    record, listed = next(pair for pair in entries if pair[0].filename.endswith("-info/RECORD"))
    folder = record.filename.replace(".dist-info/RECORD", ".data/scripts")
    with zipfile.ZipFile(wheel, "w") as new:
        for file in files:
            content = file.read_bytes()
            script = zipfile.ZipInfo(f"{folder}/{file.name}")
            script.external_attr = (stat.S_IFREG | 0o755) << 16
            new.writestr(script, content, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            listed += f"{script.filename},sha256={digest.decode()},{len(content)}\n".encode()
        for entry, content in entries:
            new.writestr(entry, listed if entry is record else content)


if __name__ == "__main__":
    add_scripts(Path(sys.argv[1]), [Path(file) for file in sys.argv[2:]])
