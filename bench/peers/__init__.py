"""The peers that are written in Python, and the program that times them beside the library.

A module here that defines `CALLS` adds to them. It maps a rival's name, and then a workload's
name, to a function that takes a `host.Case` and returns a `host.Call`.
"""
