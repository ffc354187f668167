"""Meson builds, each in build/<name>/."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import apt, shell
from .paths import BUILD, ROOT


def configure(
    name: str,
    options: Mapping[str, str] | None = None,
    *,
    env: shell.Environment | None = None,
    cross_file: Path | None = None,
) -> Path:
    """Sets up a build and returns its folder. Other settings than last time start it afresh.

    `options` are meson's -D options, and `env` may name a compiler: {"CC": "clang"}.
    """
    apt.install(*apt.BUILD_TOOLS)
    folder = BUILD / name
    arguments = [f"-D{option}={value}" for option, value in (options or {}).items()]
    if cross_file:
        arguments.append(f"--cross-file={cross_file}")
    # Meson learns of a new project option only in a new folder.
    known_options = (ROOT / "meson_options.txt").read_text()
    settings = json.dumps([str(ROOT), arguments, dict(env or {}), known_options])
    record = folder / "dev-settings.json"
    with shell.locked(folder):
        if not record.exists() or record.read_text() != settings:
            shutil.rmtree(folder, ignore_errors=True)
            shell.output(["meson", "setup", folder, *arguments], env=env)
            record.write_text(settings)
    return folder


def build(
    name: str,
    options: Mapping[str, str] | None = None,
    *,
    targets: Sequence[str] = (),
    env: shell.Environment | None = None,
    cross_file: Path | None = None,
) -> Path:
    """Configures and compiles, quietly, and returns the folder.

    `targets` are paths within that folder, such as "examples/demo". The default is all.
    """
    folder = configure(name, options, env=env, cross_file=cross_file)
    with shell.locked(folder):
        shell.output(["ninja", "-C", folder, f"-j{shell.CORES}", *targets], env=env)
    return folder
