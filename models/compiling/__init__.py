"""Compiles array loops with numba, and keeps the machine code for the next start."""
