"""The processor of taps."""
