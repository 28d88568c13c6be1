"""The worker's lane for taps."""
