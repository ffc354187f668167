"""The wheel, installed in a clean environment: its tests, and the pages' Python snippets."""

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from .. import pytests, snippets, wheel
from ..outcomes import Outcome, expect

PACKAGES = wheel.PACKAGES


def check() -> Iterator[Outcome]:
    built = wheel.build()
    with zipfile.ZipFile(built) as archive:
        names = "\n".join(archive.namelist())
    yield expect("the wheel is typed", "py.typed" in names, names)
    stable = f"-{wheel.OLDEST_TAG}-abi3-manylinux" in built.name and ".cpython-" not in names
    yield expect("the wheel is for manylinux and the stable ABI", stable, f"{built}\n{names}")
    licensed = wheel.bundled(built) == {"sleef": True, "hwloc": True}
    yield expect("the wheel bundles SLEEF and hwloc alone, with their licences", licensed, names)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = wheel.clean_environment(folder / "venv", f"{built}[files,plot]", "pytest")
        yield from pytests.run(python, "tests/python", folder)
        yield from snippets.run_python(python, folder, needs_model=False)
