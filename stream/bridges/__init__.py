"""Bridges from other protocols to gps.pings."""
