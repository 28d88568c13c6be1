"""Predicts anywhere, from how a trip so far compares with remembered trips. See docs/memory.md."""
