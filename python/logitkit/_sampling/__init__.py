"""The C library's objects and functions, wrapped for Python. `logitkit` exports them."""
