"""The processor of pings."""
