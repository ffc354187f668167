"""The library's objects and functions as Python's. `logitkit` exports them."""
