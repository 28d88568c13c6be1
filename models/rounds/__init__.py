"""Arrival times for every stop of a plan, from remembered trips."""
