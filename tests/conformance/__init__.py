"""Comparisons with the real peers. ./dev conform installs the peers and runs these."""
