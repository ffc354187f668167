"""Meson builds, each in build/<name>/."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import apt, shell
from .paths import BUILD, ROOT


@dataclass(frozen=True)
class Build:
    name: str
    options: Mapping[str, str]  # meson's -D options
    env: shell.Environment = field(default_factory=dict)  # it may name a compiler: {"CC": "clang"}
    cross_files: Sequence[Path] = ()
    base: "Build | None" = None  # it may have compiled some files in the same way

    @property
    def folder(self) -> Path:
        return BUILD / self.name

    def but(
        self, name: str, *cross_files: Path, env: shell.Environment | None = None, **options: str
    ) -> "Build":
        """Another build, with these changes."""
        base = None if env or cross_files else self
        env = {**self.env, **(env or {})}
        return Build(name, {**self.options, **options}, env, cross_files, base)

    def configure(self) -> Path:
        """Sets it up and returns its folder. Other settings than last time start it afresh."""
        arguments = [f"-D{option}={value}" for option, value in self.options.items()]
        arguments += [f"--cross-file={file}" for file in self.cross_files]
        # Meson learns of a new project option or a changed cross file only in a new folder.
        texts = [file.read_text() for file in (ROOT / "meson_options.txt", *self.cross_files)]
        settings = json.dumps([str(ROOT), arguments, dict(self.env), texts])
        record = self.folder / "dev-settings.json"
        with shell.locked(self.folder):
            if not record.exists() or record.read_text() != settings:
                apt.install(*apt.BUILD_TOOLS)
                shutil.rmtree(self.folder, ignore_errors=True)
                shell.output(["meson", "setup", self.folder, *arguments], env=self.env)
                if self.base:
                    _copy_objects(self.base.folder, self.folder)
                record.write_text(settings)
        return self.folder

    def compile(self, *targets: str) -> Path:
        """Compiles these paths within the folder, or else all, and returns the folder."""
        with shell.locked(self.configure()):
            shell.output(["ninja", "-C", self.folder, f"-j{shell.CORES}", *targets], env=self.env)
        return self.folder

    def make(self, target: str) -> Path:
        """Compiles one file, such as "examples/demo", and returns its path."""
        return self.compile(target) / target


def _copy_objects(source: Path, target: Path) -> None:
    """With ninja's records of them, by which it keeps those whose command and inputs are equal."""
    with shell.locked(source):
        for file in (*source.glob(".ninja_[ld]*"), *source.rglob("*.o")):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)


TEST_PACKAGES = (*apt.LIBRARY, "libcmocka-dev", "libhwloc-dev")
NATIVE = Build(
    "native", {"tests": "true", "examples": "true", "werror": "true", "sleef": "enabled"}
)
