"""Keeps the memory of finished trips: each vehicle's own, and the fleet's."""
