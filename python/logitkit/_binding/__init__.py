"""What every call into the C library needs: arrays, locks, callbacks and errors."""
