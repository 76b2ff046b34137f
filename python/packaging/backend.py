"""The build backend: maturin's, after the `mcpool` command has been put where the wheel takes it.

MCPOOL_PROFILE names the Cargo profile (default: release). MCPOOL_COMMAND names a command that is
already built, as for another platform.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable", "build_sdist", "build_wheel", "get_requires_for_build_editable",
    "get_requires_for_build_sdist", "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable", "prepare_metadata_for_build_wheel",
]  # fmt: skip

SCRIPTS = Path(__file__).parent / "wheel/scripts"


def _build_command(profile: str) -> Path:
    # The module's crate is selected too, so that maturin can reuse the libraries as they are built.
    build = ["cargo", "build", "--locked", "--profile", profile, "--bin", "mcpool"]
    build += ["-p", "mcpool-cli", "-p", "mcpool-python", "--message-format=json-render-diagnostics"]
    try:
        output = subprocess.run(build, check=True, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError:
        raise SystemExit(
            "Building mcpool from source needs Rust: install it with rustup."
        ) from None
    programs = (json.loads(line).get("executable") for line in output.splitlines())
    return Path(next(filter(None, programs)))


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    profile = os.environ.get("MCPOOL_PROFILE", "release")
    command = Path(os.environ.get("MCPOOL_COMMAND") or _build_command(profile))
    arguments = [*maturin.get_maturin_pep517_args(config_settings), "--profile", profile]
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    copy = Path(shutil.copy(command, SCRIPTS))
    try:
        settings = {"maturin.build-args": arguments}
        return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
    finally:
        copy.unlink()
