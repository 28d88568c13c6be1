"""Riders' taps, the journeys that they pair into, and the network of stations."""
