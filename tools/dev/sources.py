"""The project's own source files."""

import os
from pathlib import Path

from .paths import ROOT


def find(*suffixes: str) -> list[Path]:
    """The files with these suffixes, relative to the root, outside builds and dot folders."""
    found: list[Path] = []
    for parent, folders, files in os.walk(ROOT):
        folders[:] = [name for name in folders if _holds_sources(Path(parent, name))]
        found += [Path(parent, name).relative_to(ROOT) for name in files if name.endswith(suffixes)]
    return sorted(found)


def _holds_sources(folder: Path) -> bool:
    return not folder.name.startswith((".", "build")) and not (folder / "pyvenv.cfg").exists()
