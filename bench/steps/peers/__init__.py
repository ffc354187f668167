"""The peers that are written in Python, and the program that times them beside the library."""
