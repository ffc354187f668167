"""The parts of ./dev harden, one module each, written as those of ./dev test are."""
