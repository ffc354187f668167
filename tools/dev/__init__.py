"""The commands of ./dev and their helpers, on the standard library alone.

A module that defines `main(argv: list[str]) -> int` is a command of the same name, and the
first line of its docstring is its entry in `./dev --help`.
"""
