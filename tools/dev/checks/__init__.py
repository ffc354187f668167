"""The parts of ./dev test, one module each.

A part defines `check() -> Iterable[Outcome]`, and may list the Debian packages that it needs
in `PACKAGES`. The first line of its docstring is its entry in `./dev test --help`. Parts run
side by side in threads, so none may change the process's environment or working directory.
"""
