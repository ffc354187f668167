"""What every call into the C library needs: checked arguments, pointers, locks and exceptions."""
